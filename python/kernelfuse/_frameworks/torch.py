"""PyTorch's tensors: plain ones, and those of its tracers and transforms."""

import contextlib
import functools
import importlib
import itertools
import operator
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ir.dtypes import DType, as_dtype, int64
from .._ir.errors import Error, TraceError
from .base import HOST, NOWHERE, Allocator, Exporter, Launching, Shape
from .rules import Rules, TorchRules


class Torch(Launching):
    name = "PyTorch"
    integration = "kernelfuse.torch._integration"

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._tracks, self._get_default = torch.is_grad_enabled, torch.get_default_dtype
        self._forward = torch.autograd.forward_ad
        self._is_tracing = torch._C._is_tracing
        self._is_transforming = torch._C._are_functorch_transforms_active
        self._count_modes = torch._C._len_torch_dispatch_stack
        self._count_function_modes = torch._C._len_torch_function_stack
        self.find_empty = functools.cache(self._find_empty)

    def get_rules(self, *, on_gpu: bool) -> Rules:
        return TorchRules(int64, as_dtype(self._get_default()), on_gpu)

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.device, x.requires_grad

    def get_mode(self) -> Hashable:
        if self._is_tracing():
            raise TraceError("torch.jit.trace cannot record this call; use torch.export")
        return self._tracks(), self._get_default(), self.is_intercepted()

    def get_device(self, x: Any) -> Any:
        return x.device

    def get_ordinal(self, device: Any) -> int:
        if device.type == "cuda":
            return int(device.index or 0)
        if device.type not in ("cpu", "meta"):
            raise Error(f"a tensor is on {device}; move it to cpu or cuda")
        return HOST if device.type == "cpu" else NOWHERE

    def is_tracking(self) -> bool:
        return bool(self._tracks())

    def is_intercepted(self) -> bool:
        if self._count_modes() or self._is_transforming() or self._forward._current_level >= 0:
            return True
        # Export records ops before they are dispatched, which only a function mode shows.
        return bool(
            self._count_function_modes()
            and importlib.import_module("torch.fx.experimental.proxy_tensor").get_proxy_mode()
        )

    def is_abstract(self, x: Any) -> bool:
        """Whether it is a meta tensor, or one of a tracer's."""
        return x.is_meta or type(x).__module__.startswith("torch._subclasses")

    def is_carried(self, x: Any) -> bool:
        return bool((x.requires_grad and self._tracks()) or self.is_abstract(x))

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        torch = self._torch
        with contextlib.ExitStack() as stack:
            if self.is_intercepted():
                stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
                transforms = importlib.import_module("torch._functorch.pyfunctorch")
                stack.enter_context(transforms.temporarily_clear_interpreter_stack())
                for _ in range(self._count_function_modes()):
                    stack.enter_context(torch.overrides._pop_mode_temporarily())
            stack.enter_context(torch._C._DisableAutocast())
            yield

    def check(self, x: Any, *, written: bool) -> str | None:
        tensor = self._torch.Tensor
        if x.layout != self._torch.strided:
            return f"has the layout {x.layout}; pass a dense tensor"
        if type(x) is tensor or self.is_abstract(x):
            return None
        if type(x).__torch_dispatch__ is not tensor.__torch_dispatch__:
            return f"is a {type(x).__name__}, which wraps other tensors; pass a plain one"
        if self._torch.overrides.has_torch_function_unary(x) and not self._count_function_modes():
            return f"is a {type(x).__name__}, with operators of its own; pass a plain tensor"
        return None

    def spell(self, dtype: DType) -> Any:
        return getattr(self._torch, dtype.name)

    def to_numpy(self, x: Any) -> NDArray[Any]:
        if self.is_carried(x):
            raise TraceError(
                "a tensor that requires a gradient, or has no data, would become a constant here; "
                "pass it as an argument, on the device of the others, and use it outside combiners"
            )
        return np.asarray((x.float() if x.dtype == self._torch.bfloat16 else x).numpy(force=True))

    def fingerprint(self, x: Any) -> Hashable:
        return x.requires_grad, self.can_copy(x), x.device, super().fingerprint(x.detach())

    def can_copy(self, x: Any) -> bool:
        if self.is_abstract(x) or self._torch._C._functorch.is_functorch_wrapped_tensor(x):
            return False
        is_dual = self._forward.unpack_dual(x).tangent is not None
        return not (vars(x) or is_dual) and (not x.is_leaf or x.grad is None)

    def copy(self, x: Any) -> Any:
        made = x.detach().clone().requires_grad_(x.requires_grad)
        return (
            self._torch.nn.Parameter(made, x.requires_grad)
            if isinstance(x, self._torch.nn.Parameter)
            else made
        )

    def get_strides(self, x: Any) -> Sequence[int]:
        return list(x.stride())

    def get_address(self, x: Any) -> int:
        return int(x.data_ptr())

    def span(self, x: Any, count: int) -> Any:
        return x.as_strided((count,), (1,))

    def make_allocator(self, device: Any, dtype: DType, shape: Shape) -> Allocator:
        sizes = tuple(map(int, shape))
        steps = itertools.accumulate([max(n, 1) for n in sizes[::-1]], operator.mul, initial=1)
        strides = tuple(steps)[-2::-1]
        return functools.partial(self.find_empty(device), sizes, strides, self.spell(dtype))

    def _find_empty(self, device: Any) -> Callable[[Shape, Shape, Any], Any]:
        """From sizes, strides and a type. Inductor's are far quicker than torch.empty."""
        torch, index = self._torch, self.get_ordinal(device)
        quick: Callable[..., Any] = getattr(
            torch._C._dynamo.guards, "_empty_strided_cpu" if index < 0 else "_empty_strided_cuda"
        )

        def make(shape: Shape, strides: Shape, dtype: Any) -> Any:
            if index >= 0 and torch._C._cuda_getDevice() == index:
                return quick(shape, strides, dtype)
            return torch.empty_strided(shape, strides, dtype=dtype, device=device)

        return quick if index == HOST or (index == 0 and torch.cuda.device_count() == 1) else make

    def export(self, x: Any) -> object:
        """The native module reads a tensor itself, through DLPack's exchange table."""
        try:
            # Where the storage has been freed, the address is only the offset.
            if x.data_ptr() > x.storage_offset() * x.itemsize or not x.numel():
                # DLPack cannot say that a sign is yet to be applied.
                return x.resolve_conj().resolve_neg() if x.is_conj() or x.is_neg() else x
        except RuntimeError:
            pass
        raise Error("a tensor has no dense memory, as when it is sparse or freed; pass a plain one")

    def make_exporter(self, get_stream: Callable[[], int]) -> Exporter:
        return self.export

    def get_result_exporter(self) -> Exporter:
        return lambda x: x

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        return functools.partial(self._torch._C._cuda_getCurrentRawStream, ordinal)

    def note_written(self, tensors: Sequence[Any]) -> None:
        own = [x for x in tensors if isinstance(x, self._torch.Tensor)]
        if any(x.is_conj() or x.is_neg() for x in own):
            raise Error("a conjugate or negative view is changed in place; resolve it first")
        self._torch.autograd.graph.increment_version(own)
