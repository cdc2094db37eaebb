"""The runtime's devices, and the caller's settings for them."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from .. import _native
from .._ir.errors import Error

#: The kind of device, by name, that runs calls on tensors in host memory.
HOST_KIND = ContextVar("kernelfuse.host_kind", default="CPU")
STREAM: ContextVar[int | None] = ContextVar("kernelfuse.stream", default=None)

_T = TypeVar("_T")


@contextlib.contextmanager
def _setting(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def simulate() -> contextlib.AbstractContextManager[None]:
    """Meanwhile, calls on tensors in host memory run the GPU's kernels on a simulator."""
    return _setting(HOST_KIND, "SIM")


def reference() -> contextlib.AbstractContextManager[None]:
    """Meanwhile, calls on tensors in host memory run op by op, in plain loops. That is slow."""
    return _setting(HOST_KIND, "REFERENCE")


def use_stream(stream: Any) -> contextlib.AbstractContextManager[None]:
    """Meanwhile, calls on plain DLPack arrays run on this stream, and not on the default one.

    It is a `CUstream` as an integer, or has `__cuda_stream__`.
    """
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if type(stream) is not int or stream < 0:
        raise Error(f"{stream!r} is no stream; give its address, or what has __cuda_stream__")
    return _setting(STREAM, stream)


@functools.cache
def _open(kind: _native.DeviceKind, ordinal: int) -> _native.Device:
    return _native.Device(kind, ordinal)


def choose_kind(ordinal: int) -> str:
    """For tensors on that GPU, or on the host if the ordinal is negative."""
    return HOST_KIND.get() if ordinal < 0 else "CUDA"


def open_device(kind: str, ordinal: int = 0) -> _native.Device:
    return _open(_native.DeviceKind[kind], max(ordinal, 0))
