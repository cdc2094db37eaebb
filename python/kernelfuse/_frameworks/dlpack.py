"""The arrays of any other library, of which DLPack tells all that is known."""

import functools
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._ir.dtypes import DTYPES, DType
from .._ir.errors import Error, TraceError
from .base import HOST, Allocator, Exporter, Launching, Shape
from .devices import STREAM, open_device

#: DLPack's numbers, for kinds of memory and of types, and for streams.
_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_NO_STREAM, _DEFAULT_STREAM = -1, 1


def _encode(dtype: DType) -> tuple[int, int]:
    return 4 if dtype.name == "bfloat16" else _CODES[dtype.kind], 8 * dtype.itemsize


TYPES = {_encode(dtype): dtype for dtype in DTYPES.values()}


@dataclass(frozen=True, eq=False, slots=True)
class DeviceArray:
    """A result on a GPU, for arguments whose library Kernelfuse knows only through DLPack.

    DLPack cannot allocate an array in that library. So a result is a `DeviceArray` on a GPU, and a
    NumPy array on the CPU. Any library's `from_dlpack` takes it without a copy. Keep it for as long
    as a CUDA graph that you captured may run.

    Attributes:
        dtype: The element type, as a `kf.DType`.
        shape: The size of each dimension.
        strides: The stride of each dimension, in elements.
        address: The address of the first element.
        ordinal: The number of the GPU.

    Example:
        >>> class Foreign:
        ...     def __init__(self, x):
        ...         self.x = x
        ...
        ...     def __dlpack__(self, **options):
        ...         return self.x.__dlpack__(**options)
        ...
        ...     def __dlpack_device__(self):
        ...         return self.x.__dlpack_device__()
        >>> device = "cuda" if torch.cuda.is_available() else "cpu"
        >>> y = kf.jit(kf.cumsum)(Foreign(torch.arange(4, device=device)))
        >>> isinstance(y, kf.DeviceArray if device == "cuda" else np.ndarray)
        True
        >>> torch.from_dlpack(y).tolist()
        [0, 1, 3, 6]
    """

    __module__ = "kernelfuse"

    dtype: DType
    shape: Shape
    #: In elements.
    strides: Shape = field(repr=False)
    address: int = field(repr=False)
    #: The GPU, or -1 for the host.
    ordinal: int
    #: What keeps the memory.
    _owner: object = field(repr=False)
    #: The array that it describes, if it is another library's. Or else the stream that wrote it.
    _source: Any = field(default=None, repr=False)
    _stream: int = field(default=0, repr=False)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU, 0) if self.ordinal == HOST else (_CUDA, self.ordinal)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if self.ordinal != HOST and stream != _NO_STREAM:
            if self._source is not None:
                self._source.__dlpack__(stream=stream)
            elif (stream or _DEFAULT_STREAM) != (self._stream or _DEFAULT_STREAM):
                open_device("CUDA", self.ordinal).synchronize(self._stream)
        kinds = *_encode(self.dtype), *self.__dlpack_device__()
        view = _native.view(self._owner, kinds, self.address, self.shape, self.strides)
        return view.__dlpack__(**options)


def adopt(x: Any) -> DeviceArray:
    """Describes another library's array."""
    kind, ordinal = x.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
        raise BufferError("it is on a device that is neither the CPU nor an NVIDIA GPU")
    on_host = kind in (_CPU, _CUDA_HOST)
    options = {} if on_host else {"stream": _NO_STREAM}
    try:
        # The protocol's own way to agree on a version.
        capsule = x.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = x.__dlpack__(**options)
    (code, bits, *_), address, shape, strides, owner = _native.describe(capsule)
    if not (dtype := TYPES.get((code, bits))):
        raise BufferError(f"its elements have {bits} bits and DLPack's code {code}")
    adopted = WarpArray if type(x).__module__.startswith("warp.") else DeviceArray
    place = HOST if on_host else int(ordinal)
    return adopted(dtype, tuple(shape), tuple(strides), address, place, owner, x)


def get_original(leaf: Any) -> Any:
    """What the caller has passed for it."""
    return leaf._source if isinstance(leaf, DeviceArray) and leaf._source is not None else leaf


class DLPack(Launching):
    name = "DLPack"
    takes_any_stream = True
    lends_memory = False

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.ordinal

    def get_device(self, x: Any) -> Any:
        return "cpu" if x.ordinal == HOST else f"cuda:{x.ordinal}"

    def get_ordinal(self, device: Any) -> int:
        return HOST if device == "cpu" else int(device.removeprefix("cuda:"))

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        return lambda: STREAM.get() or 0

    def make_allocator(self, device: Any, dtype: DType, shape: Shape) -> Allocator:
        if (ordinal := self.get_ordinal(device)) == HOST:
            return functools.partial(np.empty, shape, dtype.name)
        strides = tuple(math.prod(shape[at + 1 :]) for at in range(len(shape)))
        count = max(math.prod(shape), 1) * dtype.itemsize

        def allocate() -> DeviceArray:
            memory, stream = (
                _native.Allocation(open_device("CUDA", ordinal), count),
                STREAM.get() or 0,
            )
            return DeviceArray(dtype, shape, strides, memory.address, ordinal, memory, None, stream)

        return allocate

    def make_exporter(self, get_stream: Callable[[], int]) -> Exporter:
        return lambda x: x.__dlpack__(stream=get_stream() or _DEFAULT_STREAM)

    def get_result_exporter(self) -> Exporter:
        return lambda x: x if type(x) is np.ndarray else x.__dlpack__(stream=_NO_STREAM)

    def note_written(self, tensors: Sequence[Any]) -> None:
        for x in tensors:
            if isinstance(x, DeviceArray) and x._source is not None:
                try:
                    # The first version cannot say that memory is read-only, so that is refused.
                    x._source.__dlpack__(**({} if x.ordinal == HOST else {"stream": _NO_STREAM}))
                except BufferError:
                    raise Error("a read-only array is changed in place; pass a copy") from None

    def to_numpy(self, x: Any) -> NDArray[Any]:
        if x.ordinal != HOST:
            raise TraceError("an array on a GPU would become a constant; pass it as an argument")
        return np.from_dlpack(x)

    def can_copy(self, x: Any) -> bool:
        return False

    def copy(self, x: Any) -> Any:
        return self.to_numpy(x).copy()

    def get_strides(self, x: Any) -> Sequence[int]:
        return list(x.strides)

    def get_address(self, x: Any) -> int:
        return int(x.address)

    def span(self, x: Any, count: int) -> Any:
        below = sum(min((n - 1) * step, 0) for n, step in zip(x.shape, x.strides, strict=True))
        return replace(x, shape=(count,), strides=(1,), address=x.address + below * x.itemsize)


class WarpArray(DeviceArray):
    """Its results are Warp's own, and it runs on Warp's current stream."""

    __slots__ = ()


class Warp(DLPack):
    name = "Warp"
    takes_any_stream = False

    def __init__(self) -> None:
        self._warp = sys.modules["warp"]

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        device = self._warp.get_device(f"cuda:{ordinal}")
        return lambda: device.stream.cuda_stream or 0

    def make_allocator(self, device: Any, dtype: DType, shape: Shape) -> Allocator:
        if dtype.kind == "c" or len(shape) > 4 or not hasattr(self._warp, dtype.name):
            raise Error(
                f"a result is {dtype} with {len(shape)} dimensions, which Warp has no array for; "
                "give real numbers in at most 4"
            )
        # Nor has it any with no dimensions.
        own = getattr(self._warp, dtype.name)
        empty = functools.partial(self._warp.empty, shape or 1, own, device=device)
        if shape:
            return empty
        return lambda: replace(adopt(empty()), shape=(), strides=())

    def get_result_exporter(self) -> Exporter:
        return lambda x: (x if isinstance(x, DeviceArray) else adopt(x)).__dlpack__(
            stream=_NO_STREAM
        )
