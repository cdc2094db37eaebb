"""h = a h + b, with PyTorch's conventions for shapes and types."""

from typing import Any

from torch import Tensor

import kernelfuse as kf

from .._ops.combining import align_heads
from .._ops.views import with_size


def _require_fit(name: str, given: Any, x: Any, shape: tuple[Any, ...], remedy: str) -> None:
    sizes = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.ndim > len(shape) or not all(own == size or own == 1 for own, size in sizes):
        raise kf.TraceError(f"{name} has the shape {given.shape}; give {remedy} {shape}")


@kf.jit(static="dim")
def _solve(a: Any, b: Any, initial: Any, heads: Any, dim: int, reverse: bool) -> Any:
    shape, dtype = (a * b).shape, (a * b).dtype
    if not -len(shape) <= dim < len(shape):
        raise kf.TraceError(f"the shape {shape} has no dimension {dim}; name one of its own")
    dim, first = dim % len(shape), 0 if initial is None else initial
    if isinstance(first, kf.Array) and first.ndim:
        if first.ndim < len(shape):
            first = kf.expand_dims(first[(None,) * (len(shape) - 1 - first.ndim)], dim)
        _require_fit("initial", initial, first, with_size(shape, dim, 1), "one step,")
    dtype = (kf.zeros(1, dtype) + first).dtype
    if heads is not None:
        given, heads = heads, align_heads(heads, len(shape), dim)
        _require_fit("heads", given, heads, shape, "booleans along dim, or that broadcast to")

    def widen(x: Any, shape: tuple[Any, ...]) -> Any:
        """A decay near 1 would not survive rounding to 16 bits."""
        is_complex = (x.dtype.kind == "c") if isinstance(x, kf.Array) else isinstance(x, complex)
        return kf.broadcast_to(kf.astype(x, dtype.wide if is_complex else dtype.wide.part), shape)

    def step(h: Any, slices: Any) -> tuple[Any, Any]:
        h = slices[0] * h + slices[1]
        return h, h

    start = kf.astype(kf.squeeze(widen(first, with_size(shape, dim, 1)), dim), dtype.wide)
    steps = widen(a, shape), widen(b, shape)
    return kf.astype(kf.recur(step, start, steps, dim, reverse, heads)[1], dtype)


def linear_recurrence(
    a: Tensor | complex,
    b: Tensor,
    dim: int = -1,
    *,
    initial: Tensor | complex | None = None,
    reverse: bool = False,
    heads: Tensor | None = None,
) -> Tensor:
    """Solves `h[t] = a[t] * h[t - 1] + b[t]` along a dimension.

    Autograd differentiates it by `a`, `b` and `initial`.

    Args:
        a: The factors: a real or complex tensor, or a number.
        b: The terms: a real or complex tensor that broadcasts with `a`.
        dim: The dimension to step along.
        initial: The value of `h` before the first step, by default 0. A tensor has size 1 on `dim`,
            or lacks that dimension.
        reverse: Whether to run from the highest index down, with `h[t + 1]` in place of `h[t - 1]`.
        heads: Booleans that are true at the lowest index of each segment. Every segment starts from
            `initial`. They lie along `dim` if they have one dimension, and otherwise broadcast.

    Returns:
        `h`, with the broadcast shape of `a` and `b`.

    Example:
        >>> from kernelfuse.torch import linear_recurrence
        >>> linear_recurrence(0.5, torch.ones(3), initial=4.0)
        tensor([3.0000, 2.5000, 2.2500])
    """
    h: Tensor = _solve(a, b, initial, heads, dim, reverse)
    return h
