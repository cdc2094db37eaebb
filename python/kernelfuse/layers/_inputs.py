"""What several layers do to their arguments."""

from collections.abc import Callable
from typing import Any

import kernelfuse as kf


def has_kind(x: Any, *kinds: str) -> bool:
    """Whether it is "float" or "complex". Every framework names its types so."""
    return any(kind in str(x.dtype) for kind in kinds)


def require_shapes(**arguments: tuple[Any, str]) -> None:
    """Each has a value, and names for its dimensions. None, a scalar and a size of 1 suit any."""
    sizes: dict[str, tuple[Any, str]] = {}
    for argument, (x, dimensions) in arguments.items():
        if not getattr(x, "ndim", 0):
            continue
        names = dimensions.split(", ")
        problem = f"{argument} has the shape {tuple(x.shape)}, but must be ({dimensions})"
        if x.ndim != len(names):
            raise kf.TraceError(f"{problem}; reshape it")
        for name, size in zip(names, x.shape, strict=True):
            if size != 1 and size != (known := sizes.setdefault(name, (size, argument)))[0]:
                raise kf.TraceError(
                    f"{problem}, and {known[1]} has {known[0]} for {name}; transpose one of them"
                )


def widen(x: Any) -> Any:
    """To float32, unless it is a float at least as wide. None stays None."""
    if x is None or (has_kind(x, "float", "complex") and x.itemsize >= 4):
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
