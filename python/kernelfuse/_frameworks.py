"""What differs between the libraries whose tensors are taken: memory, streams and types."""

import functools
import importlib
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import DTYPES, DType, as_dtype, float64, int64
from ._errors import Error, TraceError
from ._rules import JaxRules, NumPyRules, Rules, TorchRules

HOST = -1
Shape = tuple[int, ...]
Allocator = Callable[[], Any]


class Framework(ABC):
    name: str
    #: Whether a run must have finished before its results are handed back.
    waits = False
    is_mutable = True

    def get_rules(self, *, on_gpu: bool) -> Rules:
        return NumPyRules(int64, float64, on_gpu)

    @abstractmethod
    def describe(self, x: Any) -> Hashable:
        """All about a tensor that decides its program and its results' shapes. It must be quick."""

    @abstractmethod
    def get_device(self, x: Any) -> Any: ...

    @abstractmethod
    def get_ordinal(self, device: Any) -> int:
        """The GPU, or HOST."""

    @abstractmethod
    def make_allocator(
        self, device: Any, dtype: DType, shape: Shape, *, is_weak: bool = False
    ) -> Allocator: ...

    @abstractmethod
    def export(self, x: Any) -> object:
        """A DLPack capsule or a buffer over the same memory, ready for work on the stream."""

    def get_result_exporter(self) -> Callable[[Any], object]:
        """Does what `export` does, for a tensor that has just been allocated."""
        return self.export

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        return int

    def check_gradient(self, x: Any) -> str | None:
        return None

    def check(self, x: Any, *, written: bool) -> str | None:
        """Why an argument cannot be taken."""
        return None

    def note_written(self, tensors: Sequence[Any]) -> None:
        return None

    def before_run(self) -> None:
        return None

    def is_tracking(self) -> bool:
        """Whether the library is recording gradients."""
        return False

    def can_copy(self, x: Any) -> bool:
        """Whether `copy` keeps all that a function may learn from it."""
        return True

    def locate(self, x: Any) -> int:
        return self.get_ordinal(self.get_device(x))

    def is_weak(self, x: Any) -> bool:
        return False

    def spell(self, dtype: DType) -> Any:
        """The library's own type."""
        return np.dtype(dtype.name)

    def to_numpy(self, x: Any) -> NDArray[Any]:
        """Its elements, in a type that holds them exactly. It waits for them."""
        return np.asarray(x)

    def fingerprint(self, x: Any) -> Hashable:
        return x.dtype, x.shape, self.to_numpy(x).tobytes()

    def copy(self, x: Any) -> Any:
        made = x.copy("K")
        if isinstance(x, np.ndarray):
            made.flags.writeable = x.flags.writeable
        return made

    def get_strides(self, x: Any) -> Sequence[int]:
        """In elements."""
        return [stride // x.itemsize for stride in x.strides]

    def get_address(self, x: Any) -> int:
        return int(x.__array_interface__["data"][0])

    def span(self, x: Any, count: int) -> Any:
        """A vector of that many elements, from the lowest one of `x` on."""
        forwards = x[(..., *(slice(None, None, -1 if step < 0 else 1) for step in x.strides))]
        tricks = sys.modules[self.name.lower()].lib.stride_tricks
        return tricks.as_strided(forwards, (count,), (x.itemsize,))


class NumPy(Framework):
    name = "NumPy"

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.flags.num, self._is_plain(x)

    def get_device(self, x: Any) -> Any:
        return "cpu"

    def get_ordinal(self, device: Any) -> int:
        return HOST

    def make_allocator(
        self, device: Any, dtype: DType, shape: Shape, *, is_weak: bool = False
    ) -> Allocator:
        return functools.partial(np.empty, shape, dtype.name)

    def fingerprint(self, x: Any) -> Hashable:
        return x.flags.writeable, super().fingerprint(x)

    def _is_plain(self, x: Any) -> bool:
        steps = (stride for size, stride in zip(x.shape, x.strides, strict=True) if size > 1)
        whole = all(step % max(x.itemsize, 1) == 0 for step in steps)
        return bool(whole and x.dtype.isnative and x.flags.aligned)

    def export(self, x: Any) -> object:
        return x if self._is_plain(x) else x.astype(x.dtype.newbyteorder("="))

    def check(self, x: Any, *, written: bool) -> str | None:
        if written and not (x.flags.writeable and self._is_plain(x)):
            return "is read-only, misaligned or byte-swapped, and is changed in place; pass a copy"
        if x.dtype.kind == "V":
            return f"has the type {x.dtype}, which NumPy cannot export; cast it to float32"
        if isinstance(x, np.ma.MaskedArray):
            return "is masked; pass its data and its mask apart"
        if type(x) not in (np.ndarray, np.memmap):
            return f"is a {type(x).__name__}, with operators of its own; pass numpy.asarray of it"
        return None


class CuPy(Framework):
    name = "CuPy"

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.device.id

    def get_device(self, x: Any) -> Any:
        return x.device.id

    def get_ordinal(self, device: Any) -> int:
        return int(device)

    def make_allocator(
        self, device: Any, dtype: DType, shape: Shape, *, is_weak: bool = False
    ) -> Allocator:
        def allocate() -> Any:
            with self._cupy.cuda.Device(device):
                return self._cupy.empty(shape, dtype.name)

        return allocate

    def export(self, x: Any) -> object:
        return x.__dlpack__(stream=-1)

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        return lambda: self._cupy.cuda.get_current_stream(ordinal).ptr

    def to_numpy(self, x: Any) -> NDArray[Any]:
        return np.asarray(x.get())

    def get_address(self, x: Any) -> int:
        return int(x.data.ptr)


class Jax(Framework):
    """JAX does not show its streams. So it finishes first, and then waits for the run."""

    name = "JAX"
    waits = True
    is_mutable = False

    def __init__(self) -> None:
        self._jax = sys.modules["jax"]

    def get_rules(self, *, on_gpu: bool) -> Rules:
        bits = 64 if self._jax.config.jax_enable_x64 else 32
        return JaxRules(DTYPES[f"int{bits}"], DTYPES[f"float{bits}"], on_gpu)

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.weak_type, x.sharding, self._jax.config.jax_enable_x64

    def is_weak(self, x: Any) -> bool:
        return bool(x.weak_type)

    def copy(self, x: Any) -> Any:
        return x

    def fingerprint(self, x: Any) -> Hashable:
        is_key = self._jax.dtypes.issubdtype(x.dtype, self._jax.dtypes.prng_key)
        return x.weak_type, super().fingerprint(self._jax.random.key_data(x) if is_key else x)

    def get_strides(self, x: Any) -> Sequence[int]:
        return [math.prod(x.shape[at + 1 :]) for at in range(x.ndim)]

    def get_device(self, x: Any) -> Any:
        return next(iter(x.devices()))

    def get_ordinal(self, device: Any) -> int:
        return HOST if device.platform == "cpu" else int(device.local_hardware_id)

    def make_allocator(
        self, device: Any, dtype: DType, shape: Shape, *, is_weak: bool = False
    ) -> Allocator:
        if self._jax.dtypes.canonicalize_dtype(dtype.name).name != dtype.name:
            raise Error(f"a result is of type {dtype}; cast it, or set jax_enable_x64")

        def allocate() -> Any:
            # Inside jax.jit, the arguments can only be constants, and so is the result.
            with self._jax.core.eval_context():
                if is_weak:
                    zero = self._jax.device_put((False, 0, 0.0, 0j)[dtype.rank], device)
                    return self._jax.numpy.broadcast_to(zero, shape).copy()
                return self._jax.numpy.zeros(shape, dtype.name, device=device)

        return allocate

    def export(self, x: Any) -> object:
        return x.block_until_ready().__dlpack__()

    def check(self, x: Any, *, written: bool) -> str | None:
        if len(x.devices()) > 1:
            return "is sharded; pass one of its addressable_shards"
        return None


class Torch(Framework):
    name = "PyTorch"

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._to_dlpack = torch.utils.dlpack.to_dlpack
        self._tracks, self._get_default = torch.is_grad_enabled, torch.get_default_dtype
        self._forward = torch.autograd.forward_ad
        self._is_tracing = torch._C._is_tracing
        self._count_modes = torch._C._len_torch_dispatch_stack
        self._count_function_modes = torch._C._len_torch_function_stack

    def get_rules(self, *, on_gpu: bool) -> Rules:
        return TorchRules(int64, as_dtype(self._get_default()), on_gpu)

    def before_run(self) -> None:
        if self._is_tracing() or self._count_modes() or self._count_function_modes():
            proxies = importlib.import_module("torch.fx.experimental.proxy_tensor")
            if self._is_tracing() or proxies.get_proxy_mode():
                raise TraceError(
                    "make_fx, torch.export and torch.jit.trace cannot record this call; call it "
                    'outside them, or use torch.compile(backend="kernelfuse")'
                )

    def spell(self, dtype: DType) -> Any:
        return getattr(self._torch, dtype.name)

    def to_numpy(self, x: Any) -> NDArray[Any]:
        if x.requires_grad and self._tracks():
            raise TraceError(f"a tensor that the function uses {self.check_gradient(x)}")
        return np.asarray((x.float() if x.dtype == self._torch.bfloat16 else x).numpy(force=True))

    def fingerprint(self, x: Any) -> Hashable:
        return x.requires_grad, self.can_copy(x), x.device, super().fingerprint(x.detach())

    def is_tracking(self) -> bool:
        return bool(self._tracks())

    def can_copy(self, x: Any) -> bool:
        return not vars(x) and (not x.is_leaf or x.grad is None)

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

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.device, x.requires_grad and self._tracks(), self._get_default()

    def get_device(self, x: Any) -> Any:
        return x.device

    def get_ordinal(self, device: Any) -> int:
        if device.type not in ("cpu", "cuda"):
            raise Error(f"a tensor is on {device}; move it to cpu or cuda")
        return HOST if device.type == "cpu" else int(device.index)

    def make_allocator(
        self, device: Any, dtype: DType, shape: Shape, *, is_weak: bool = False
    ) -> Allocator:
        # torch.empty takes three times as long over a tuple as over separate sizes.
        sizes = shape or [shape]
        return functools.partial(self._torch.empty, *sizes, dtype=self.spell(dtype), device=device)

    def export(self, x: Any) -> object:
        if self._forward._current_level >= 0 and self._forward.unpack_dual(x).tangent is not None:
            raise Error("a tensor has a tangent, which jit does not compute; pass its primal")
        try:
            # With no offset, the runtime sees the null address.
            if not x.storage_offset() or x.untyped_storage().data_ptr() or not x.numel():
                # DLPack cannot say that a sign is yet to be applied.
                return self._to_dlpack(
                    x.resolve_conj().resolve_neg() if x.is_conj() or x.is_neg() else x
                )
        except (RuntimeError, BufferError):
            pass
        raise Error(
            "a tensor has no dense memory of its own, as when it is sparse, freed or under vmap; "
            "pass a plain one"
        )

    def get_result_exporter(self) -> Callable[[Any], object]:
        return self._to_dlpack  # type: ignore[no-any-return]

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        return functools.partial(self._torch._C._cuda_getCurrentRawStream, ordinal)

    def check_gradient(self, x: Any) -> str | None:
        if x.requires_grad and self._tracks():
            return (
                "requires a gradient, which jit does not compute; detach it, call under "
                'torch.no_grad(), or use torch.compile(backend="kernelfuse")'
            )
        return None

    def check(self, x: Any, *, written: bool) -> str | None:
        if type(x).__torch_dispatch__ is not self._torch.Tensor.__torch_dispatch__:
            return f"is a {type(x).__name__}, which wraps other tensors; pass a plain one"
        if (
            type(x) is not self._torch.Tensor
            and self._torch.overrides.has_torch_function_unary(x)
            and not self._count_function_modes()
        ):
            return f"is a {type(x).__name__}, with operators of its own; pass a plain tensor"
        if x.layout != self._torch.strided:
            return f"has the layout {x.layout}; pass a dense tensor"
        return None

    def note_written(self, tensors: Sequence[Any]) -> None:
        if any(x.is_conj() or x.is_neg() for x in tensors):
            raise Error("a conjugate or negative view is changed in place; resolve it first")
        self._torch.autograd.graph.increment_version(tensors)


_KNOWN: tuple[tuple[str, str, type[Framework]], ...] = (
    ("numpy", "ndarray", NumPy),
    ("torch", "Tensor", Torch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
)


@functools.cache
def get_framework(kind: Callable[[], Framework]) -> Framework:
    return kind()


#: For each type that has been an argument. None if it is no tensor.
FRAMEWORKS: dict[type, Framework | None] = {}


def find_framework(value: object) -> Framework | None:
    """No framework is imported for this: a value of its own shows that it is there."""
    if type(value) not in FRAMEWORKS:
        jax = sys.modules.get("jax")
        if jax and isinstance(value, jax.core.Tracer):
            raise Error("a JAX tracer has no memory; call this outside jax.jit, grad and vmap")
        owners = (
            get_framework(kind)
            for module, name, kind in _KNOWN
            if isinstance(value, getattr(sys.modules.get(module), name, ()))
        )
        FRAMEWORKS[type(value)] = next(owners, None)
    return FRAMEWORKS[type(value)]
