"""The backward passes of eight workloads: their inputs, and their results in float64."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from suites.workloads import WORKLOADS, Shape, Workload, recurrence
from timing.bridge import Binding, Gradient, Program


@dataclass(frozen=True, kw_only=True)
class Backward(Workload):
    """Its inputs are those of the workload, and then a cotangent for each result."""

    cotangents: int
    # The other inputs that a pass by hand reads. A cotangent's number stands for its result.
    reads: Sequence[int]
    gradient: Gradient = Gradient.BACKWARD

    def split(self, inputs: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        return inputs[: -self.cotangents], inputs[-self.cotangents :]

    def get_operands(self, inputs: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        arguments, cotangents = self.split(inputs)
        forward = Binding(Program(self.get_source(), gradient=Gradient.PRIMAL), arguments)
        forward()
        torch.cuda.synchronize()
        return [*arguments, *forward.results, *cotangents], ()

    def list_read(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return [*(inputs[at] for at in self.reads), *self.split(inputs)[1]]


def _pull_back(a: Tensor, b: Tensor, dh: Tensor, dim: int) -> Sequence[Tensor]:
    """Through h = a h + b."""
    total = recurrence(a.flip(dim).roll(1, dim), dh.flip(dim), dim).flip(dim)
    before = recurrence(a, b, dim).roll(1, dim)
    before.select(dim, 0).zero_()
    return total * before, total


def _mingru(g: Tensor, c: Tensor, dh: Tensor) -> Sequence[Tensor]:
    z = g.sigmoid()
    da, db = _pull_back(1 - z, z * c, dh, 1)
    return (db * c - da) * z * (1 - z), db * z


def _gae(*inputs: Tensor) -> Sequence[Tensor]:
    done, d_advantage, d_returns = inputs[3:]
    k = (~done).double()
    total = recurrence(0.9405 * k.roll(1, 0), d_advantage + d_returns, 0)
    return total, d_returns - total, 0.99 * k * total


def _by_autograd(workload: Workload, *inputs: Tensor) -> Sequence[Tensor]:
    leaves = [x.detach().requires_grad_() for x in inputs[:-1]]
    return torch.autograd.grad(workload.reference(*leaves), leaves, inputs[-1:])


def _derive(
    name: str,
    reads: Sequence[int],
    reference: Callable[..., Sequence[Tensor]] | None = None,
    cotangents: int = 1,
) -> Backward:
    (workload,) = (each for each in WORKLOADS if each.name == name)

    def draw(shape: Shape) -> Sequence[Tensor]:
        inputs = workload.draw(shape)
        return [*inputs, *(torch.randn_like(inputs[0]) for _ in range(cotangents))]

    reference = reference or functools.partial(_by_autograd, workload)
    return Backward(
        name,
        workload.shape,
        draw,
        reference,
        workload.tolerance,
        cotangents=cotangents,
        reads=reads,
    )


BACKWARD = (
    _derive("cumsum_rows", ()),
    _derive("linrec_inner", (0, 2), functools.partial(_pull_back, dim=2)),
    _derive("mingru", (0, 1, 2), _mingru),
    _derive("gae", (3,), _gae, cotangents=2),
    _derive("transmittance", (0, 1)),
    _derive("logcumsumexp", (0, 1)),
    _derive("softmax", (1,)),
    _derive("bias_gelu", (0, 1)),
)
