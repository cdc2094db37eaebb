"""A program as a node of autograd's graph. Its derivatives are programs too, and so such nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .._runtime.program import Numbers, Program, Split
from ._launch import TORCH, launch

Run = Callable[[Program, Sequence[Any], torch.device], Sequence[Tensor]]
_is_batched = torch._C._functorch.is_legacy_batchedtensor


@dataclass(slots=True)
class _Job:
    program: Program
    device: torch.device
    #: The arguments that require a gradient, and the results that have any derivative.
    by: Numbers
    varying: Numbers
    #: None where the backward pass is likely to be differentiated, and so computes all again.
    split: Split | None
    #: What runs the forward pass, and what runs a program as an op.
    first: Run
    call: Run


def _has_tangent(x: Any) -> bool:
    return isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None


def _is_transformed() -> bool:
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


class Kernelfuse(_SingleLevelFunction):
    """Users see its name in `grad_fn`."""

    _compiled_autograd_key = torch.autograd.Function._compiled_autograd_key

    @staticmethod
    def forward(context: Any, job: _Job, *operands: Any) -> tuple[Tensor, ...]:
        split, count = job.split, len(job.program.signature.results)
        made = job.first(split.primal if split else job.program, operands, job.device)
        values, results = [*operands, *made], made[:count]
        if not split:
            is_saved: Sequence[bool] = [True] * len(operands) + [False] * count
            context.save_for_forward(*(x for x in operands if isinstance(x, Tensor)))
        elif split.is_linear:
            is_saved = split.reads
        else:
            # A second derivative needs the arguments.
            is_saved = [True] * len(operands) + [*split.reads[len(operands) :]]
        context.job, context.count, context.values = job, len(operands), []
        saved = []
        for x, saves in zip(values, is_saved, strict=True):
            if not isinstance(x, Tensor):
                context.values.append(x)
            elif saves:
                context.values.append(None)
                saved.append(x)
            else:
                context.values.append((tuple(x.shape), x.dtype))
        context.outputs = [(y.shape, y.dtype) for y in results]
        context.save_for_backward(*saved)
        context.set_materialize_grads(False)
        if len(job.varying) < count:
            context.mark_non_differentiable(
                *(y for at, y in enumerate(results) if at not in job.varying)
            )
        return tuple(results)

    @staticmethod
    def backward(context: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(Kernelfuse.backward)(context, *cotangents)  # type: ignore[no-any-return]
        job, count = context.job, context.count
        program, split, by = job.program, job.split, job.by
        given = {at: x for at in program.list_varying(by) if (x := cotangents[at]) is not None}
        gradients: list[Tensor | None] = [None] * (count + 1)
        if not given:
            return tuple(gradients)
        like, saved = next(iter(given.values())), iter(context.saved_tensors)
        values = [next(saved) if x is None else x for x in context.values]
        is_recorded = torch.is_grad_enabled() or _is_transformed()
        is_plain = not (is_recorded or TORCH.is_intercepted() or TORCH.is_abstract(like))
        is_plain = is_plain and not any(map(_is_batched, given.values()))
        run = launch if is_plain else job.call

        def fill(x: Any) -> Any:
            """For what gives only its shape."""
            if type(x) is not tuple:
                return x
            if is_plain:
                return TORCH.find_empty(job.device)(x[0], (0,) * len(x[0]), x[1])
            return like.new_empty((), dtype=x[1]).expand(x[0])

        if split and (split.is_linear or not is_recorded) and program.takes_zeros(by, given):
            for at in program.list_varying(by):
                if at not in given:
                    shape, dtype = context.outputs[at]
                    given[at] = like.new_zeros((), dtype=dtype).expand(shape)
            seeds = [given[at] for at in sorted(given)]
            found = run(split.backward, [*map(fill, values), *seeds], job.device)
        else:
            operands = [*map(fill, values[:count]), *given.values()]
            found = run(program.pull(by, tuple(given)), operands, job.device)
        for at, gradient in zip(by, found, strict=True):
            gradients[at + 1] = gradient
        return tuple(gradients)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        job, saved = context.job, iter(context.saved_tensors)
        given = {at: x for at, x in enumerate(tangents) if x is not None}
        of = job.program.list_varying(tuple(given))
        # Outer transforms differentiate the tangents in turn.
        with forward_ad._set_fwd_grad_enabled(True):
            operands = [
                forward_ad.unpack_dual(next(saved)).primal if x is None else x
                for x in context.values[: context.count]
            ]
            pushed = job.program.push(tuple(given), of) if of else None
            made = job.call(pushed, [*operands, *given.values()], job.device) if pushed else ()
        found = dict(zip(of, made, strict=True))
        for at in set(job.varying) - set(of):
            shape, dtype = context.outputs[at]
            found[at] = torch.zeros(shape, dtype=dtype, device=job.device)
        return tuple(map(found.get, range(len(context.outputs))))


def list_tracked(operands: Sequence[Any]) -> Numbers:
    if not torch.is_grad_enabled():
        return ()
    return tuple([at for at, x in enumerate(operands) if isinstance(x, Tensor) and x.requires_grad])


def differentiate(
    program: Program, operands: Sequence[Any], device: torch.device, first: Run, call: Run
) -> Sequence[Tensor]:
    """Runs the program through `first`, and records it if any of its results has a derivative."""
    active = by = list_tracked(operands)
    if forward_ad._current_level >= 0:
        active = tuple(at for at, x in enumerate(operands) if at in by or _has_tangent(x))
    if not (active and (varying := program.list_varying(active))):
        return first(program, operands, device)
    split = None if _is_transformed() else program.split(by)
    job = _Job(program, device, by, varying, split, first, call)
    results: Sequence[Tensor] = Kernelfuse.apply(job, *operands)  # type: ignore[attr-defined]
    return results
