"""Runs a traced program on the caller's tensors as PyTorch's op, which takes real numbers alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.utils.dlpack import from_dlpack

from .._frameworks.dlpack import DeviceArray
from .._frameworks.places import Place
from .._ir.errors import TraceError
from .._ir.sizes import is_symbolic
from .._runtime.assembly import TracedProgram
from .._tracing.overlap import may_overlap
from ._autograd import Job, list_tracked
from ._launch import TORCH, Launcher
from ._op import call


def _take(x: Any, device: torch.device) -> Any:
    if not isinstance(x, Tensor):
        if isinstance(x, int | float) or is_symbolic(x):
            return x
        if isinstance(x, DeviceArray):
            x = from_dlpack(x)
        else:
            x = torch.from_numpy(x.astype(x.dtype.newbyteorder("="), order="C"))
    x = x if x.device == device else x.to(device)
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def _give(result: Tensor, dtype: torch.dtype) -> Tensor:
    if result.dtype == dtype:
        return result
    return torch.view_as_complex(result) if dtype.is_complex else result.view(dtype)


def _identify_memory(x: Tensor) -> object:
    while torch._C._functorch.is_functorch_wrapped_tensor(x):
        x = torch._C._functorch.get_unwrapped(x)
    x = x.elem if isinstance(x, FunctionalTensor) else x
    return x.untyped_storage()._cdata


class TorchOp:
    def __init__(self, traced: TracedProgram, device: torch.device, is_plain: bool) -> None:
        """`is_plain` says that only autograd needs to see it, which is quicker to tell directly."""
        self._traced, self._device, self._is_plain = traced, device, is_plain
        self._dtypes = [TORCH.spell(each.dtype) for each in traced.results]
        self._written = [(traced.arguments.index(x), tracked) for x, tracked in traced.written]
        self.program = traced.pure
        self._job: Job | None = None

    def _refuse_shared_memory(self, arguments: Sequence[Any]) -> None:
        """The op reads all its arguments before any is changed."""
        tensors = {at: x for at, x in enumerate(arguments) if isinstance(x, Tensor)}
        users: dict[object, list[int]] = {}
        for at, x in tensors.items():
            users.setdefault(_identify_memory(x), []).append(at)
        for at in (at for at, _ in self._written if at in tensors):
            others = (tensors[i] for i in users[_identify_memory(tensors[at])] if i != at)
            if any(not self._is_plain or may_overlap(tensors[at], x) for x in others):
                raise TraceError(
                    "an argument is changed in place, and another is a view of the same tensor, "
                    "which PyTorch's tracers and gradients cannot follow; pass the tensor once, "
                    "and take the views inside the function"
                )

    def __call__(self, arguments: list[Any], /) -> Sequence[Any]:
        device, program = self._device, self._traced.pure
        if self._written:
            self._refuse_shared_memory(arguments)
        operands = [_take(x, device) for x in arguments]
        if self._written and list_tracked(operands):
            # The backward pass needs what they held.
            for at, _ in self._written:
                operands[at] = operands[at].clone()
        if self._is_plain:
            self._job = self._job or Job(program, operands, device, Launcher(), call)
            made = self._job(operands)
        else:
            made = call(program, operands, device)
        for number, (at, is_tracked) in enumerate(self._written, len(self._dtypes)):
            x, new = arguments[at], made[number]
            x = x if isinstance(x, Tensor) else from_dlpack(x)
            if is_tracked:
                x.copy_(_give(new, x.dtype))
            else:
                x.detach().copy_(_give(new.detach(), x.dtype))
        return list(map(_give, made, self._dtypes))


def prepare(traced: TracedProgram, place: Place, arguments: Sequence[Any]) -> TorchOp | None:
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    is_plain = not (TORCH.is_intercepted() or any(map(TORCH.is_abstract, tensors)))
    is_plain = is_plain and place.device.type != "meta"
    op = TorchOp(traced, place.device, is_plain)
    if is_plain:
        by = list_tracked(arguments)
        varying, count = traced.pure.list_varying(by), len(traced.results)
        changes_graph = any(
            is_tracked and (at in varying or traced.arguments.index(x) in by)
            for at, (x, is_tracked) in enumerate(traced.written, count)
        )
        is_moved = any(x.device != place.device for x in tensors)
        if not (changes_graph or is_moved or any(at < count for at in varying)):
            return None
        op.program = traced.pure.split(by).primal if varying else traced.pure
    return op


def trace_own(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Traces one of PyTorch's own functions. Few programs need all that this imports."""
    from ._spellings import trace_call

    return trace_call(function, arguments, options)


def tell_of_device(device: torch.device, name: str) -> Any:
    """An attribute that is the same for all dense tensors there."""
    return {"device": device, "layout": torch.strided}.get(name, name == f"is_{device.type}")
