"""What several layers do to their arguments."""

from collections.abc import Callable
from typing import Any

import kernelfuse as kf


def widen(x: Any) -> Any:
    """To float32, unless it is a wider float already. None stays None."""
    if x is None or x.dtype in (kf.float64, kf.complex64, kf.complex128):
        return x
    return x.astype(kf.float32)


def fast_if_narrow(function: Callable[..., Any], x: Any) -> Callable[..., Any]:
    """The function with `fastmath`, if `x` has too few bits for that to show."""
    return kf.jit(function, fastmath=x.itemsize <= 2)


def find_heads(seq_idx: Any) -> Any:
    """Flags the steps, along the last axis, at which one packed sequence follows another."""
    return kf.pad(seq_idx[..., 1:] != seq_idx[..., :-1], [(0, 0), (1, 0)])


def silu(x: Any) -> Any:
    return x * kf.sigmoid(x)
