"""A program as a node of autograd's graph. Its derivatives are programs too, and so such nodes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .._runtime.program import Numbers, Program
from ._launch import TORCH, Launcher

Run = Callable[[Program, Sequence[Any], torch.device], Sequence[Tensor]]
_is_batched = torch._C._functorch.is_legacy_batchedtensor


def _has_tangent(x: Any) -> bool:
    return isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None


def is_transformed() -> bool:
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


class _Shaped(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


class _Layout(NamedTuple):
    """The values of a forward pass: its operands, and then all that it makes."""

    #: None for a number.
    shaped: list[_Shaped | None]
    #: The places of the tensors that the backward pass reads, and of the numbers.
    saved: list[int]
    numbers: list[int]


class Job:
    """It serves all calls whose operands have the same shapes, and the same derivatives.

    `first` runs the forward pass, and `call` runs any program as an op.
    """

    def __init__(
        self, program: Program, operands: Sequence[Any], device: torch.device, first: Run, call: Run
    ) -> None:
        self.program, self.device, self.first, self.call = program, device, first, call
        self.by = active = list_tracked(operands)
        if forward_ad._current_level >= 0:
            active = tuple(at for at, x in enumerate(operands) if at in active or _has_tangent(x))
        #: The results that have any derivative, and those that have a gradient.
        self.varying, self.seeded = program.list_varying(active), program.list_varying(self.by)
        #: None where the backward pass is likely to be differentiated, and so computes all again.
        self.split = program.split(self.by) if self.varying and not is_transformed() else None
        self.operands, self.results = len(operands), len(program.signature.results)
        self.launch = Launcher()
        self.layout: _Layout | None = None
        self._stand_ins: list[Any] = []

    def __call__(self, operands: Sequence[Any]) -> Sequence[Tensor]:
        if not self.varying:
            return self.first(self.program, operands, self.device)
        results: Sequence[Tensor] = Kernelfuse.apply(self, *operands)  # type: ignore[attr-defined]
        return results

    def lay_out(self, values: Sequence[Any]) -> _Layout:
        reads = [*self.split.reads] if self.split else [False] * len(values)
        if not (self.split and self.split.is_linear):
            # A second derivative needs the arguments.
            reads[: self.operands] = [True] * self.operands
        shaped = [
            _Shaped(tuple(x.shape), x.dtype) if isinstance(x, Tensor) else None for x in values
        ]
        self.layout = _Layout(
            shaped,
            [at for at, x in enumerate(shaped) if x and reads[at]],
            [at for at, x in enumerate(shaped) if not x],
        )
        return self.layout

    def get_stand_ins(self) -> list[Any]:
        """For each value that is not saved, a plain tensor of its shape, which is never read."""
        if not self._stand_ins and self.layout:
            make, saved = TORCH.find_empty(self.device), self.layout.saved
            self._stand_ins = [
                make(x.shape, (0,) * len(x.shape), x.dtype) if x and at not in saved else None
                for at, x in enumerate(self.layout.shaped)
            ]
        return self._stand_ins


def _restore(context: Any, unsaved: list[Any]) -> list[Any]:
    """The values of the forward pass. Those that are not saved come from `unsaved`."""
    _, saved, numbers = context.job.layout
    values = unsaved.copy()
    for at, x in zip(saved + numbers, context.saved_tensors + context.numbers, strict=True):
        values[at] = x
    return values


def _expand(x: Any, like: Tensor) -> Any:
    return like.new_empty((), dtype=x.dtype).expand(x.shape) if type(x) is _Shaped else x


class Kernelfuse(_SingleLevelFunction):
    """Users see its name in `grad_fn`."""

    _compiled_autograd_key = torch.autograd.Function._compiled_autograd_key

    @staticmethod
    def forward(context: Any, job: Job, *operands: Any) -> tuple[Tensor, ...]:
        made = job.first(job.split.primal if job.split else job.program, operands, job.device)
        values, results = [*operands, *made], made[: job.results]
        _, saved, numbers = job.layout or job.lay_out(values)
        context.job, context.numbers = job, tuple(map(values.__getitem__, numbers))
        context.save_for_backward(*map(values.__getitem__, saved))
        if not job.split:
            context.save_for_forward(*map(values.__getitem__, saved))
        context.set_materialize_grads(False)
        if len(job.varying) < job.results:
            context.mark_non_differentiable(
                *(y for at, y in enumerate(results) if at not in job.varying)
            )
        return tuple(results)

    @staticmethod
    def backward(context: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(Kernelfuse.backward)(context, *cotangents)  # type: ignore[no-any-return]
        job = context.job
        program, split, count = job.program, job.split, job.operands
        given = {at: x for at in job.seeded if (x := cotangents[at]) is not None}
        gradients: list[Tensor | None] = [None] * (count + 1)
        if not given:
            return tuple(gradients)
        seeds = [*given.values()]
        is_recorded = torch.is_grad_enabled() or is_transformed()
        is_plain = not (is_recorded or TORCH.is_intercepted() or TORCH.is_abstract(seeds[0]))
        is_plain = is_plain and not any(map(_is_batched, seeds))
        if is_plain:
            values = _restore(context, job.get_stand_ins())
        else:
            values = [_expand(x, seeds[0]) for x in _restore(context, job.layout.shaped)]
        is_whole = len(seeds) == len(job.seeded)
        is_split = split and (split.is_linear or not is_recorded)
        if is_split and (is_whole or program.takes_zeros(job.by, given)):
            derived, shaped = split.backward, job.layout.shaped[count:]
            if not is_whole:
                for at in set(job.seeded) - given.keys():
                    shape, dtype = shaped[at]
                    given[at] = seeds[0].new_zeros((), dtype=dtype).expand(shape)
                seeds = [given[at] for at in job.seeded]
        else:
            derived, values = program.pull(job.by, tuple(given)), values[:count]
        found = (job.launch if is_plain else job.call)(derived, values + seeds, job.device)
        for at, gradient in zip(job.by, found, strict=True):
            gradients[at + 1] = gradient
        return tuple(gradients)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        job = context.job
        given = {at: x for at, x in enumerate(tangents) if x is not None}
        of = job.program.list_varying(tuple(given))
        # Outer transforms differentiate the tangents in turn.
        with forward_ad._set_fwd_grad_enabled(True):
            operands = [
                forward_ad.unpack_dual(x).primal if isinstance(x, Tensor) else x
                for x in _restore(context, job.layout.shaped)[: job.operands]
            ]
            pushed = job.program.push(tuple(given), of) if of else None
            made = job.call(pushed, [*operands, *given.values()], job.device) if pushed else ()
        found = dict(zip(of, made, strict=True))
        for at in set(job.varying) - set(of):
            shape, dtype = job.layout.shaped[job.operands + at]
            found[at] = torch.zeros(shape, dtype=dtype, device=job.device)
        return tuple(map(found.get, range(job.results)))


def list_tracked(operands: Sequence[Any]) -> Numbers:
    if not torch.is_grad_enabled():
        return ()
    return tuple([at for at, x in enumerate(operands) if isinstance(x, Tensor) and x.requires_grad])
