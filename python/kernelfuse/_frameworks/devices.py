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
    """Returns a context manager that runs the GPU's kernels on a simulator.

    It applies to jitted calls on arrays in host memory, which would otherwise run as CPU code. It
    needs no GPU.

    >>> with kf.simulate():
    ...     kf.jit(kf.cumsum)(np.array([1, 2, 3]))
    array([1, 3, 6])
    """
    return _setting(HOST_KIND, "SIM")


def reference() -> contextlib.AbstractContextManager[None]:
    """Returns a context manager that runs programs one operation at a time, in plain loops.

    It applies to jitted calls on arrays in host memory. It is slow, and is meant for checking the
    results of the compiled kernels.

    >>> with kf.reference():
    ...     kf.jit(kf.cumsum)(np.array([1, 2, 3]))
    array([1, 3, 6])
    """
    return _setting(HOST_KIND, "REFERENCE")


def use_stream(stream: Any) -> contextlib.AbstractContextManager[None]:
    """Returns a context manager that runs calls on plain DLPack arrays on a CUDA stream.

    Without it, such calls run on the default stream. Arrays of PyTorch, JAX, CuPy and Warp always
    use their own library's stream, and arrays in host memory need none.

    Args:
        stream: A `CUstream` as an integer, or an object with a `__cuda_stream__` method.

    Example:
        >>> stream = 0  # The default stream. On a GPU, pass one of your own.
        >>> with kf.use_stream(stream):
        ...     kf.jit(kf.cumsum)(np.array([1, 2, 3]))
        array([1, 3, 6])
    """
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if type(stream) is not int or stream < 0:
        raise Error(f"{stream!r} is no stream; give its address, or what has __cuda_stream__")
    return _setting(STREAM, stream)


@functools.cache
def _open(kind: _native.DeviceKind, ordinal: int) -> _native.Device:
    return _native.Device(kind, ordinal)


def choose_kind(ordinal: int, host_kind: str) -> str:
    """For tensors on that GPU, or on the host if the ordinal is negative."""
    return host_kind if ordinal < 0 else "CUDA"


def open_device(kind: str, ordinal: int = 0) -> _native.Device:
    return _open(_native.DeviceKind[kind], max(ordinal, 0))
