"""Runs programs on PyTorch's GPU tensors, through Bridge.cpp."""

import ctypes
import functools
import os
import weakref
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
# In the order of ElementType.
TYPES = (
    torch.bool, torch.int8, torch.int16, torch.int32, torch.int64,
    torch.float16, torch.bfloat16, torch.float32, torch.float64,
)  # fmt: skip


@dataclass(frozen=True)
class Tiles:
    """Overrides of the rules that choose tiles, as in TileOptions."""

    threads: int = 0
    elements: int = 0
    prefetch_bytes: int = -1
    busy_threads: int = 0


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    prefix = Path(os.environ.get("KERNELFUSE_BUILD_DIR", ROOT / "build"))
    library = ctypes.CDLL(str(prefix / "lib" / "libkernelfuse-bridge.so"))
    library.bridgeBind.restype = library.bridgeLaunch.restype = ctypes.c_char_p
    return library


def _integers(values: Sequence[int]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(values))(*values)


def _check(error: bytes | None) -> None:
    if error:
        raise RuntimeError(error.decode())


class Binding:
    """A program, compiled and bound to its operands. Calling it launches on the current stream."""

    def __init__(
        self,
        source: str,
        arguments: Sequence[torch.Tensor],
        results: Sequence[torch.Tensor],
        tiles: Tiles | None = None,
    ) -> None:
        self._operands = [*arguments, *results]
        views = [
            _Tensor(
                t.data_ptr(),
                TYPES.index(t.dtype),
                t.dim(),
                _integers(t.shape),
                _integers(t.stride()),
            )
            for t in self._operands
        ]
        self._handle = ctypes.c_void_p()
        launches = ctypes.c_int64()
        _check(
            _library().bridgeBind(
                source.encode(),
                _integers(astuple(tiles or Tiles())),
                (_Tensor * len(views))(*views),
                ctypes.c_int64(len(arguments)),
                ctypes.c_int64(len(results)),
                ctypes.byref(self._handle),
                ctypes.byref(launches),
            )
        )
        self.launches = launches.value
        weakref.finalize(self, _library().bridgeDestroy, self._handle)

    def __call__(self) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _check(_library().bridgeLaunch(self._handle, stream))
