"""Moving statistics, as in pandas. A NaN or an infinity is a missing value."""

import math
from typing import Any

import kernelfuse as kf

from ._inputs import has_kind, widen


def _as_float(x: Any) -> Any:
    return x if has_kind(x, "float") else x.astype(kf.float64)


def _ewm(x: Any, alpha: float, axis: int, adjust: bool, ignore_na: bool, least: int) -> list[Any]:
    """The mean, and the variance without bias."""
    if not 0 < alpha <= 1:
        raise kf.TraceError("alpha must be above 0, and 1 at most")
    x = _as_float(x)

    def step(state: Any, x: Any) -> tuple[Any, Any]:
        # `pairs` is the chance that two draws by weight differ, which corrects the bias.
        weight, mean, spread, pairs, count = state
        seen, new = kf.isfinite(x), 1 if adjust else alpha
        old = kf.where(seen | (not ignore_na), (1 - alpha) * weight, weight)
        gain, gap = kf.where(seen, new / (old + new), 0), kf.where(seen, x, 0) - mean
        weight = kf.where(seen, old + 1 if adjust else 1, old)
        mean, spread = mean + gain * gap, (1 - gain) * (spread + gain * gap * gap)
        pairs, count = (1 - gain) * ((1 - gain) * pairs + 2 * gain), count + seen
        return (weight, mean, spread, pairs, count), (mean, spread, pairs, count)

    zeros = kf.zeros(kf.moveaxis(x, axis, 0).shape[1:], widen(x).dtype)
    first = zeros, zeros, zeros, zeros, zeros.astype(kf.int64)
    mean, spread, pairs, count = kf.recur(step, first, widen(x), axis)[1]
    variance = kf.where(pairs > 0, spread / kf.where(pairs > 0, pairs, 1), math.nan)
    return [
        kf.where((count >= least) & (count > 0), y, math.nan).astype(x.dtype)
        for y in (mean, variance)
    ]


@kf.jit(static="axis")
def ewm_mean(
    x: Any,
    alpha: float,
    axis: int = 0,
    adjust: bool = True,
    ignore_na: bool = False,
    min_periods: int = 0,
) -> Any:
    """Returns the exponentially weighted moving mean, like `ewm(alpha=alpha).mean()` in pandas.

    Args:
        x: The observations. A NaN or an infinity counts as missing. Integers become float64.
        alpha: The smoothing factor, above 0 and at most 1.
        axis: The time axis.
        adjust: If true, the observation i steps back has the weight `(1 - alpha) ** i`, and the
            weights are normalised. If false, `y[t] = (1 - alpha) * y[t - 1] + alpha * x[t]`,
            starting from the first observation.
        ignore_na: Whether missing values are left out when counting steps back.
        min_periods: The result is NaN until there have been this many observations, and at least
            one.

    Returns:
        The means, with the shape of `x`.

    Example:
        >>> layers.ewm_mean(np.array([3.0, 6.0, 12.0]), alpha=0.5)
        array([3., 5., 9.])
    """
    return _ewm(x, alpha, axis, adjust, ignore_na, min_periods)[0]


@kf.jit(static="axis")
def ewm_var(
    x: Any,
    alpha: float,
    axis: int = 0,
    adjust: bool = True,
    ignore_na: bool = False,
    min_periods: int = 0,
) -> Any:
    """Returns the exponentially weighted moving variance, like `ewm(alpha=alpha).var()` in pandas.

    The arguments are those of `layers.ewm_mean`. The result has the shape of `x`. It is corrected
    for bias, so it is NaN until there have been two observations.

    >>> layers.ewm_var(np.array([3.0, 6.0]), alpha=0.5)
    array([nan, 4.5])
    """
    return _ewm(x, alpha, axis, adjust, ignore_na, min_periods)[1]


def _join_moments(one: Any, other: Any) -> Any:
    """Of a count, a mean and a sum of squared deviations."""
    count, gap = one[0] + other[0], other[1] - one[1]
    share = other[0] / kf.maximum(count, 1)
    return count, one[1] + share * gap, one[2] + other[2] + one[0] * share * gap * gap


#: How two stretches join, and what an empty one has beside its count.
_JOINS: dict[str, tuple[Any, tuple[float, ...]]] = {
    "sum": (lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,)),
    "var": (_join_moments, (0, 0)),
    "min": (lambda a, b: (a[0] + b[0], kf.minimum(a[1], b[1])), (math.inf,)),
    "max": (lambda a, b: (a[0] + b[0], kf.maximum(a[1], b[1])), (-math.inf,)),
}
_JOINS["mean"] = _JOINS["sum"]


@kf.jit(static="axis")
def rolling(x: Any, window: int, op: str, axis: int = 0, min_periods: int | None = None) -> Any:
    """Returns a statistic of a moving window, like `rolling(window)` in pandas.

    Each window is put together from the end of one block of `window` elements and the start of the
    next. Nothing is subtracted from a running total, so a value that has left the window causes no
    rounding error in later results.

    Args:
        x: The observations. A NaN or an infinity counts as missing. Integers become float64.
        window: The length of the window, which holds each element and the `window - 1` before it.
        op: "sum", "mean", "var", "min" or "max". The variance divides by the count minus 1.
        axis: The time axis.
        min_periods: A window with fewer observations has the result NaN. By default it is `window`.

    Returns:
        The statistics, with the shape of `x`.

    Example:
        >>> layers.rolling(np.array([1.0, 2.0, np.nan, 4.0, 5.0]), 2, "sum")
        array([nan,  3., nan, nan,  9.])
    """
    least = window if min_periods is None else min_periods
    if op not in _JOINS or window < 1 or not 0 <= least <= window:
        raise kf.TraceError(
            "op must be sum, mean, var, min or max, and window at least 1 and at least min_periods"
        )
    join, empty = _JOINS[op]
    x = kf.moveaxis(_as_float(x), axis, -1)
    seen, wide, places = kf.isfinite(x), widen(x), kf.arange(x.shape[-1])
    parts = (
        seen.astype(wide.dtype),
        kf.where(seen, wide, empty[0]),
        *(kf.zeros_like(wide) for _ in empty[1:]),
    )
    heads = places % window == 0
    starts = kf.scan(join, parts, -1, heads=heads, associative=True)
    ends = kf.scan(
        join,
        parts,
        -1,
        heads=heads,
        associative=True,
        reverse=True,
        exclusive=True,
        init=(0, *empty),
    )
    back = kf.maximum(places - window, 0)
    ends = [
        kf.where(places >= window, kf.take(end, back, -1), none)
        for end, none in zip(ends, (0, *empty), strict=True)
    ]
    count, y, *squares = join(ends, starts)
    if op in ("mean", "var"):
        y = squares[0] / kf.maximum(count - 1, 1) if squares else y / kf.maximum(count, 1)
    is_enough = (count >= least) & (count >= {"sum": 0, "var": 2}.get(op, 1))
    return kf.moveaxis(kf.where(is_enough, y, math.nan).astype(x.dtype), -1, axis).copy()
