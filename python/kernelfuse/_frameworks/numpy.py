"""NumPy's arrays, and CuPy's."""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ir.dtypes import DType
from .base import HOST, Allocator, Exporter, Launching, Shape


class _Strided(Launching):
    def copy(self, x: Any) -> Any:
        return x.copy("K")

    def get_strides(self, x: Any) -> Sequence[int]:
        return [stride // x.itemsize for stride in x.strides]

    def span(self, x: Any, count: int) -> Any:
        forwards = x[(..., *(slice(None, None, -1 if step < 0 else 1) for step in x.strides))]
        tricks = sys.modules[self.name.lower()].lib.stride_tricks
        return tricks.as_strided(forwards, (count,), (x.itemsize,))


def _is_plain(x: Any) -> bool:
    steps = (stride for size, stride in zip(x.shape, x.strides, strict=True) if size > 1)
    whole = all(step % max(x.itemsize, 1) == 0 for step in steps)
    return bool(whole and x.dtype.isnative and x.flags.aligned)


def make_plain(x: Any) -> Any:
    """A copy, if it is byte-swapped or misaligned."""
    return x if _is_plain(x) else x.astype(x.dtype.newbyteorder("="))


class NumPy(_Strided):
    name = "NumPy"

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.flags.num, _is_plain(x)

    def get_device(self, x: Any) -> Any:
        return "cpu"

    def get_ordinal(self, device: Any) -> int:
        return HOST

    def make_allocator(self, device: Any, dtype: DType, shape: Shape) -> Allocator:
        return functools.partial(np.empty, shape, dtype.name)

    def fingerprint(self, x: Any) -> Hashable:
        return x.flags.writeable, super().fingerprint(x)

    def copy(self, x: Any) -> Any:
        made = super().copy(x)
        made.flags.writeable = x.flags.writeable
        return made

    def make_exporter(self, get_stream: Callable[[], int]) -> Exporter:
        return make_plain

    def get_address(self, x: Any) -> int:
        return int(x.__array_interface__["data"][0])

    def check(self, x: Any, *, written: bool) -> str | None:
        if written and not (x.flags.writeable and _is_plain(x)):
            return "is read-only, misaligned or byte-swapped, and is changed in place; pass a copy"
        if x.dtype.kind == "V":
            return f"has the type {x.dtype}, which NumPy cannot export; cast it to float32"
        if isinstance(x, np.ma.MaskedArray):
            return "is masked; pass its data and its mask apart"
        if type(x) not in (np.ndarray, np.memmap):
            return f"is a {type(x).__name__}, with operators of its own; pass numpy.asarray of it"
        return None


class CuPy(_Strided):
    name = "CuPy"

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def describe(self, x: Any) -> Hashable:
        return x.dtype, x.shape, x.device.id

    def get_device(self, x: Any) -> Any:
        return x.device.id

    def get_ordinal(self, device: Any) -> int:
        return int(device)

    def make_allocator(self, device: Any, dtype: DType, shape: Shape) -> Allocator:
        def allocate() -> Any:
            with self._cupy.cuda.Device(device):
                return self._cupy.empty(shape, dtype.name)

        return allocate

    def make_exporter(self, get_stream: Callable[[], int]) -> Exporter:
        return lambda x: x.__dlpack__(stream=-1)

    def make_stream_getter(self, ordinal: int) -> Callable[[], int]:
        return lambda: self._cupy.cuda.get_current_stream(ordinal).ptr

    def to_numpy(self, x: Any) -> NDArray[Any]:
        return np.asarray(x.get())

    def get_address(self, x: Any) -> int:
        return int(x.data.ptr)
