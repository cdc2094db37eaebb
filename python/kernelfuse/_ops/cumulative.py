"""The scans that have names of their own."""

from __future__ import annotations

from typing import Any

from .._frameworks.rules import Rules
from .._tracing.array import Array, Operand
from .combining import scan
from .reductions import ask, cast_for, own_type
from .views import broadcast_to, ravel


def _scan(
    combiner: str, x: Array, axis: int | None, heads: Operand | None, **options: Any
) -> Array:
    if axis is None:
        heads = None if heads is None else ravel(broadcast_to(heads, x.shape))
        x, axis = ravel(x), 0
    scanned: Array = scan(combiner, x, axis, heads=heads, **options)
    return scanned


def cumsum(
    x: Operand,
    axis: int | None = None,
    dtype: object = None,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Operand | None = None,
    heads: Operand | None = None,
) -> Array:
    """Returns the running sum along `axis`, or by default over the flattened array.

    Args:
        x: The array.
        axis: The axis to scan, or None to flatten `x` first.
        dtype: The type of the result, to which `x` is converted first. By default it is the type
            that the caller's library would choose. 16-bit floats accumulate in 32 bits.
        reverse: Whether to run from the highest index down.
        exclusive: Whether each result leaves out its own element.
        init: A value that comes before the first element, as in `kf.scan`.
        heads: Booleans that are true at the lowest index of each segment, as in `kf.scan`.

    Example:
        >>> x = np.array([1, 2, 3, 4])
        >>> kf.jit(kf.cumsum)(x)
        array([ 1,  3,  6, 10])
        >>> kf.jit(kf.cumsum)(x, exclusive=True)
        array([0, 1, 3, 6])
        >>> kf.jit(kf.cumsum)(x, heads=np.array([True, False, True, False]))
        array([1, 3, 3, 7])
    """
    x = cast_for(ask("cumsum"), x, dtype)
    return _scan("add", x, axis, heads, reverse=reverse, exclusive=exclusive, init=init)


def cumprod(
    x: Operand,
    axis: int | None = None,
    dtype: object = None,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Operand | None = None,
    heads: Operand | None = None,
) -> Array:
    """Returns the running product. The arguments are those of `kf.cumsum`.

    >>> kf.jit(kf.cumprod)(np.array([1, 2, 3, 4]))
    array([ 1,  2,  6, 24])
    """
    x = cast_for(ask("cumprod"), x, dtype)
    return _scan("mul", x, axis, heads, reverse=reverse, exclusive=exclusive, init=init)


def cummax(
    x: Operand,
    axis: int | None = None,
    dtype: object = None,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Operand | None = None,
    heads: Operand | None = None,
) -> Array:
    """Returns the running maximum, without indices. The arguments are those of `kf.cumsum`.

    >>> kf.jit(kf.cummax)(np.array([3, 1, 4, 2]))
    array([3, 3, 4, 4])
    """
    x = cast_for(own_type, x, dtype)
    return _scan("max", x, axis, heads, reverse=reverse, exclusive=exclusive, init=init)


def cummin(
    x: Operand,
    axis: int | None = None,
    dtype: object = None,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Operand | None = None,
    heads: Operand | None = None,
) -> Array:
    """Returns the running minimum, without indices. The arguments are those of `kf.cumsum`.

    >>> kf.jit(kf.cummin)(np.array([3, 4, 1, 2]))
    array([3, 3, 1, 1])
    """
    x = cast_for(own_type, x, dtype)
    return _scan("min", x, axis, heads, reverse=reverse, exclusive=exclusive, init=init)


def logcumsumexp(
    x: Operand,
    axis: int | None = None,
    dtype: object = None,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Operand | None = None,
    heads: Operand | None = None,
) -> Array:
    """Returns `log(cumsum(exp(x)))`, even where the exponentials would overflow.

    The arguments are those of `kf.cumsum`. Integers are converted to floats.

    >>> np.exp(kf.jit(kf.logcumsumexp)(np.log([1, 2, 3])))
    array([1., 3., 6.])
    """
    x = cast_for(Rules.inexact, x, dtype)
    return _scan("logaddexp", x, axis, heads, reverse=reverse, exclusive=exclusive, init=init)
