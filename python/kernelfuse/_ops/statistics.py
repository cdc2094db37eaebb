"""Means and variances."""

from __future__ import annotations

import builtins
import functools
import math
from typing import Any

import numpy as np

from .._frameworks.rules import JaxRules, Rules, TorchRules
from .._ir.dtypes import float64
from .._ir.sizes import get_hint
from .._tracing.array import Array, Operand
from .._tracing.mapping import apply
from .._tracing.scalars import join_complex, split_complex
from .._tracing.trace import current
from .arithmetic import add, divide
from .casts import astype
from .math import isfinite, sqrt, square
from .reductions import cast_for, max, sum
from .selection import clip, maximum, where
from .views import Axes, as_axes, count_elements, squeeze


def _divide(total: Array, count: Any) -> Array:
    """Any count will do, and any type, even one that the library lacks."""
    return apply(divide, [total, count])


def mean(
    x: Operand, axis: Axes | None = None, dtype: object = None, *, keepdims: bool = False
) -> Array:
    """Returns the average over `axis`, or by default over all elements. Integers become floats.

    >>> kf.jit(lambda x: kf.mean(x, axis=1))(np.array([[1, 2], [3, 6]]))
    array([1.5, 4.5])
    """
    x = cast_for(Rules.inexact, x, dtype)
    return astype(
        _divide(sum(x, axis, x.dtype.wide, keepdims=keepdims), count_elements(x, axis)), x.dtype
    )


def _guess_mean(x: Array, axis: Axes | None, innermost: int) -> Array | None:
    """For lines that cannot stay on chip, a guess reads only their start. The mean of a 32nd of
    some values is within 6 standard deviations of the mean of all."""
    axes = as_axes(axis, x.ndim)
    if not axes or x.dtype.kind == "c":
        return None
    # Lines that lie across memory share a tile, and a batch is usually split among few.
    most = 2**11 if innermost % x.ndim not in axes else 2**15 if 0 in axes else 2**18
    if count_elements(x, axis) < most:
        return None
    first = builtins.min(axes)
    start = x[(slice(None),) * first + (slice((x.shape[first] + 31) // 32),)]
    # Digits below those of the values would round all differences in one direction.
    size = max(abs(start), axis, keepdims=True)
    guess = (mean(start, axis, keepdims=True) + size) - size
    return where(isfinite(guess), guess, 0)


def find_moments(
    x: Array, axis: Axes | None, ddof: Any, keepdims: bool, *, in_double: bool, innermost: int = -1
) -> tuple[Array, Array]:
    """The variance, unrounded, and the mean. The second pass also finds the error of the first.

    `innermost` is the dimension along which memory is contiguous.
    """
    x, count = astype(x, x.dtype.wide), count_elements(x, axis)
    guess = _guess_mean(x, axis, innermost)
    rough = mean(x, axis, keepdims=True) if guess is None else guess
    wide = float64 if in_double else x.dtype.part
    # Squares around a guess may sum to 33 times as much, which must not overflow.
    shrink = 1 if guess is None or wide is float64 else 0.125
    spreads, errors = [], []
    for part in split_complex(x - rough):
        total = sum(part, axis, keepdims=True)
        # An infinity that the guess missed shows only here.
        counts = isfinite(total) | (guess is not None)
        errors.append(where(counts, _divide(total, count), 0))
        squares = sum(square(astype(part, wide) * shrink), axis, keepdims=True)
        excess = astype(errors[-1], wide) * shrink**2 * astype(total, wide)
        corrects = isfinite(excess) | ~isfinite(errors[-1])
        spreads.append(where(corrects, clip(squares - excess, 0), squares))
    freedom = count - (ddof.item() if isinstance(get_hint(ddof), np.generic) else ddof)
    freedom = maximum(freedom, 0) if isinstance(freedom, Array) else builtins.max(freedom, 0)
    if isinstance(current().rules, JaxRules) and not isinstance(freedom, Array) and freedom == 0:
        freedom = math.nan
    spread = _divide(functools.reduce(add, spreads), freedom) / shrink**2
    centre = rough + (join_complex(*errors) if len(errors) > 1 else errors[0])
    axes = () if keepdims else as_axes(axis, x.ndim)
    return squeeze(spread, axes).snapshot(), squeeze(centre, axes).snapshot()


def _find_variance(x: Array, axis: Axes | None, ddof: Any, keepdims: bool) -> Array:
    """PyTorch squares in 64 bits, so that nothing leaves the range before the root is taken."""
    in_double = isinstance(current().rules, TorchRules)
    return find_moments(x, axis, ddof, keepdims, in_double=in_double)[0]


def var(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    """Returns the variance over `axis`, or by default over all elements.

    The sum of squared deviations is divided by the number of elements minus `ddof`. Unlike NumPy's,
    it has no `dtype`, and takes `ddof` only as a keyword.

    >>> kf.jit(lambda x: kf.var(x, axis=1))(np.array([[1, 3], [2, 8]]))
    array([1., 9.])
    """
    x = cast_for(Rules.inexact, x, None)
    return astype(_find_variance(x, axis, ddof, keepdims), x.dtype.part)


def std(x: Operand, axis: Axes | None = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    """Returns the standard deviation: the square root of `kf.var` with the same arguments.

    >>> kf.jit(lambda x: kf.std(x, axis=1))(np.array([[1, 3], [2, 8]]))
    array([1., 3.])
    """
    x = cast_for(Rules.inexact, x, None)
    variance = _find_variance(x, axis, ddof, keepdims)
    # As in PyTorch, equal values have the slope 0.
    return astype(where(variance == 0, 0, sqrt(variance)), x.dtype.part)
