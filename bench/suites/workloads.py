"""The workloads: each one's program and inputs, and its results in float64 by plain PyTorch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from suites.programs import ROOT, adamw, fix_shapes, spread_sizes
from timing.bridge import Gradient

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    name: str
    shape: Shape
    # Draws the inputs for a shape, on the default device.
    draw: Callable[[Shape], Sequence[Tensor]]
    # Takes floats as float64. A NaN says that any value is right there.
    reference: Callable[..., Sequence[Tensor]]
    # The most relative error, in the 2-norm, that a result may have, whatever the peers' is.
    tolerance: float = 1e-5
    # The derivative that is compiled in the source's place.
    gradient: Gradient = field(default=Gradient.NONE, kw_only=True)

    def get_source(self, dynamic: bool = False) -> str:
        source = (ROOT / "examples" / f"{self.name}.mlir").read_text()
        return source if dynamic else fix_shapes(source, self.shape)

    def get_operands(self, inputs: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """The program's arguments, and its results if they are in place."""
        return inputs, ()

    def collect(self, results: Sequence[Tensor]) -> Sequence[Tensor]:
        """Results, as the reference gives them."""
        return results

    def list_read(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """What any implementation must read."""
        return inputs


LR, BETA1, BETA2, EPS, DECAY, STEP = 0.1, 0.9, 0.99, 1e-8, 0.1, 4


class AdamW(Workload):
    """Its shape is the number of tensors, and its inputs are p, g, m and v for each."""

    def get_source(self, dynamic: bool = False) -> str:
        return adamw(["?"] * self.shape[0] if dynamic else spread_sizes(self.shape[0]))

    def get_operands(self, inputs: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        scalars = LR, BETA1, BETA2, EPS, DECAY, 1 - BETA1**STEP, 1 - BETA2**STEP
        arguments = [*(torch.tensor(x, device="cpu") for x in scalars), *inputs]
        return arguments, [x for i, x in enumerate(inputs) if i % 4 != 1]

    def collect(self, results: Sequence[Tensor]) -> Sequence[Tensor]:
        return [torch.cat([*results[i::3]]) for i in range(3)]


def _draw_adamw(shape: Shape) -> Sequence[Tensor]:
    draws = torch.randn, torch.randn, torch.randn, torch.rand
    return [draw(size) for size in spread_sizes(shape[0]) for draw in draws]


def _adamw(*inputs: Tensor) -> Sequence[Tensor]:
    p, g, m, v = (torch.cat(inputs[i::4]) for i in range(4))
    m, v = BETA1 * m + (1 - BETA1) * g, BETA2 * v + (1 - BETA2) * g * g
    step = m / (1 - BETA1**STEP) / ((v / (1 - BETA2**STEP)).sqrt() + EPS)
    return (1 - LR * DECAY) * p - LR * step, m, v


def recurrence(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """h = a h + b from h = 0, by doubling."""
    a, b = (t.movedim(dim, 0).clone() for t in torch.broadcast_tensors(a, b))
    distance = 1
    while distance < len(b):
        b[distance:] = b[:-distance] * a[distance:] + b[distance:]
        a[distance:] = a[:-distance] * a[distance:]
        distance *= 2
    return b.movedim(0, dim)


def _gae(r: Tensor, v: Tensor, following: Tensor, done: Tensor) -> Sequence[Tensor]:
    k = (~done).double()
    advantage = recurrence(0.9405 * k.flip(0), (r + 0.99 * k * following - v).flip(0), 0).flip(0)
    return advantage, advantage + v


def _top_p(x: Tensor) -> Sequence[Tensor]:
    p = x.softmax(1)
    before = p.cumsum(1) - p
    # Within rounding of the threshold either answer is right.
    return [
        torch.where(before > 0.9, -torch.inf, x).masked_fill((before - 0.9).abs() < 1e-5, torch.nan)
    ]


def _drawdown(r: Tensor) -> Sequence[Tensor]:
    wealth = (1 + r).cumprod(1)
    return [wealth / wealth.cummax(1).values - 1]


def _compact(x: Tensor) -> Sequence[Tensor]:
    kept = x[x > 0]
    return torch.cat([kept, x[len(kept) :] * torch.nan]), (x > 0).sum()


def _add_rmsnorm(x: Tensor, r: Tensor, w: Tensor) -> Sequence[Tensor]:
    s = (x + r).bfloat16().double()
    return s, s * (s.square().mean(1, keepdim=True) + 1e-6).rsqrt() * w


normal, uniform = torch.randn, torch.rand
half = functools.partial(torch.randn, dtype=torch.bfloat16)
# Rounding to bf16 alone costs about 2e-3.
HALF_TOLERANCE = 2.5e-3

WORKLOADS = (
    Workload(
        "cumsum_i32",
        (2**28,),
        lambda s: [(100 * normal(s)).int()],
        lambda x: [x.cumsum(0).int()],
        0,
    ),
    Workload("cumsum_f32", (2**28,), lambda s: [normal(s)], lambda x: [x.cumsum(0)]),
    Workload("cumsum_rows", (32768, 4096), lambda s: [normal(s)], lambda x: [x.cumsum(1)]),
    Workload(
        "cumsum_cols", (2**20, 128), lambda s: [normal(s)], lambda x: [x.T.contiguous().cumsum(1).T]
    ),
    Workload(
        "segmented",
        (2**27,),
        lambda s: [normal(s), uniform(s) < 1e-3],
        lambda x, flags: [recurrence((~flags).double(), x, 0)],
    ),
    Workload(
        "ema",
        (2**27,),
        lambda s: [normal(s)],
        lambda x: [recurrence(torch.full_like(x, 0.99), 0.01 * x, 0)],
    ),
    Workload(
        "linrec_inner",
        (8, 1536, 8192),
        lambda s: [uniform(s), normal(s)],
        lambda a, b: [recurrence(a, b, 2)],
    ),
    Workload(
        "mingru",
        (8, 8192, 1536),
        lambda s: [half(s), half(s)],
        lambda g, c: [recurrence(1 - g.sigmoid(), g.sigmoid() * c, 1)],
        HALF_TOLERANCE,
    ),
    Workload(
        "gae", (2048, 16384), lambda s: [normal(s), normal(s), normal(s), uniform(s) < 0.01], _gae
    ),
    Workload(
        "top_p", (512, 128256), lambda s: [(3 * normal(s)).sort(descending=True).values], _top_p, 0
    ),
    Workload(
        "transmittance",
        (524288, 192),
        lambda s: [uniform(s), 0.1 * uniform(s)],
        lambda s, d: [(1 - (-s * d).exp()) * (s * d - (s * d).cumsum(1)).exp()],
    ),
    Workload("logcumsumexp", (16384, 8192), lambda s: [normal(s)], lambda x: [x.logcumsumexp(1)]),
    Workload("drawdown", (8192, 8192), lambda s: [0.01 * normal(s)], _drawdown),
    Workload("compact", (2**28,), lambda s: [normal(s)], _compact, 0),
    Workload(
        "bias_gelu",
        (32768, 4096),
        lambda s: [half(s), half(s[1:])],
        lambda x, b: [torch.nn.functional.gelu(x + b, approximate="tanh")],
        HALF_TOLERANCE,
    ),
    Workload(
        "add_rmsnorm",
        (32768, 4096),
        lambda s: [half(s), half(s), half(s[1:])],
        _add_rmsnorm,
        HALF_TOLERANCE,
    ),
    Workload("softmax", (32768, 4096), lambda s: [normal(s)], lambda x: [x.softmax(1)]),
    AdamW("adamw", (1022,), _draw_adamw, _adamw),
)
