"""Kinds of program that need several axes or several modes of access, as workloads."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from suites.programs import ROOT, fix_shapes
from suites.workloads import HALF_TOLERANCE, Shape, Workload, half, normal, uniform


@dataclass(frozen=True)
class Pattern(Workload):
    """Its program is named by the part of its name before a colon."""

    # Pairs of old and new text.
    edits: tuple[tuple[str, str], ...] = ()
    folder: str = "bench/suites/patterns"

    def get_source(self, dynamic: bool = False) -> str:
        source = (ROOT / self.folder / f"{self.name.partition(':')[0]}.mlir").read_text()
        source = functools.reduce(lambda text, edit: text.replace(*edit), self.edits, source)
        return source if dynamic else fix_shapes(source, self.shape)


def _rmsnorm_backward(dy: Tensor, x: Tensor, w: Tensor) -> Sequence[Tensor]:
    x, w = x.clone().requires_grad_(), w[None].clone().requires_grad_()
    y = x * (x.square().mean(1, keepdim=True) + 1e-6).rsqrt() * w
    return torch.autograd.grad(y, (x, w), dy)


def _scan_difference(x: Tensor) -> Sequence[Tensor]:
    return [x.cummax(1).values.diff(dim=1, prepend=torch.zeros_like(x[:, :1]))]


def _draw_selective_scan(shape: Shape) -> Sequence[Tensor]:
    batch, channels, states, length = shape
    signal, shared = (batch, channels, 1, length), (batch, 1, states, length)
    rates = -0.5 - uniform(channels, states, 1)
    return normal(signal), 0.1 * uniform(signal), rates, normal(shared), normal(shared)


def _selective_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Sequence[Tensor]:
    h, y = torch.zeros_like(u[..., :1]), torch.empty_like(u)
    for t in range(u.shape[-1]):
        u_t, delta_t, b_t, c_t, y_t = (x.narrow(-1, t, 1) for x in (u, delta, b, c, y))
        h = (delta_t * a).exp() * h + delta_t * u_t * b_t
        torch.sum(h * c_t, 2, keepdim=True, out=y_t)
    return y, h


def _with_last_state(states: int) -> Pattern:
    last = """%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %batch = tensor.dim %u, %c0 : !Signal
  %channels = tensor.dim %u, %c1 : !Signal
  %length = tensor.dim %u, %c3 : !Signal
  %end = arith.subi %length, %c1 : index
  %any = tensor.cast %h : !State to !Any
  %slice = tensor.extract_slice %any[0, 0, 0, %end] [%batch, %channels, 16, 1] [1, 1, 1, 1]
      : !Any to !AnyLast
  %last = tensor.cast %slice : !AnyLast to !Last
  return %y, %last : !Signal, !Last"""
    # A space keeps a type dynamic.
    types = """!Any = tensor< ?x?x16x?xf32>
!AnyLast = tensor< ?x?x16x1xf32>
!Last = tensor<?x?x16x1xf32>"""
    edits = (
        ("return %y : !Signal", last),
        ("!Shared) -> !Signal {", "!Shared) -> (!Signal, !Last) {"),
        ("func.func", f"{types}\nfunc.func"),
        ("16", str(states)),
    )
    shape = 8, 1536, states, 8192
    name = f"selective_scan:{states}"
    return Pattern(name, shape, _draw_selective_scan, _selective_scan, 1e-5, edits, "examples")


PATTERNS = (
    *(
        Pattern(
            f"add_transposed:{name}",
            (6000, 9000),
            lambda s, draw=draw: [draw(s), draw(s[::-1])],  # type: ignore[misc]
            lambda a, b: [a + b.T],
            tolerance,
            (("f32", name),),
        )
        for name, draw, tolerance in (("f32", normal, 1e-5), ("bf16", half, HALF_TOLERANCE))
    ),
    Pattern(
        "swap_halves",
        (2**20, 96),
        lambda s: [half(s), half(s[1:])],
        lambda x, k: [torch.cat([-x[:, 48:], x[:, :48]], 1) * k],
        HALF_TOLERANCE,
    ),
    Pattern(
        "softmax_odd", (4096, 32003), lambda s: [half(s)], lambda x: [x.softmax(1)], HALF_TOLERANCE
    ),
    Pattern(
        "rmsnorm_backward",
        (16384, 4096),
        lambda s: [half(s), half(s), half(s[1:])],
        _rmsnorm_backward,
        HALF_TOLERANCE,
    ),
    *(
        Pattern(
            f"margins:{shape[1]}",
            shape,
            lambda s: [normal(s)],
            lambda x: [x.sum(1, keepdim=True), x.sum(0, keepdim=True)],
        )
        for shape in ((32768, 4096), (12000, 9000), (4096, 32768), (2**19, 256))
    ),
    *(
        Pattern(
            f"scan_difference:{rows}",
            (rows, length),
            lambda s: [normal(s)],
            _scan_difference,
            edits=(
                ("8192x8192", "?x?"),
                ("8192x8191", f"?x{length - 1}"),
                ("8192, 8191", f"{rows}, {length - 1}"),
            ),
        )
        for rows, length in ((16384, 8192), (1, 2**27))
    ),
    *map(_with_last_state, (16, 64, 128)),
)  # fmt: skip
