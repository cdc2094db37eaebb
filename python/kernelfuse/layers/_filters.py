"""IIR filters in direct form II transposed, with the arguments of scipy.signal."""

from typing import Any

import kernelfuse as kf

from ._inputs import has_kind


def _section(b: list[Any], a: list[Any], delays: list[Any], x: Any) -> tuple[list[Any], Any]:
    y = b[0] * x + delays[0] if delays else b[0] * x
    later = [*delays[1:], None]
    inputs = [
        b[k + 1] * x if z is None else b[k + 1] * x + z for k, z in enumerate(later[: len(delays)])
    ]
    return [each - a[k + 1] * y for k, each in enumerate(inputs)], y


def _promote(x: Any, *others: Any) -> Any:
    """To the type of all together, as NumPy finds it."""
    for other in others:
        x = x if other is None else x.astype((x[..., :0].ravel() + other.ravel()[:0]).dtype)
    return x if has_kind(x, "float", "complex") else x.astype(kf.float64)


def _list_delays(zi: Any, x: Any, count: int, axis: int) -> list[Any]:
    zeros = kf.zeros(kf.moveaxis(x, axis, 0).shape[1:], x.dtype)
    if zi is None:
        return [zeros] * count
    if zi.ndim != x.ndim or zi.shape[axis] != count:
        raise kf.TraceError(
            f"zi is {zi.shape} for each section; give it x's shape, with {count} along the axis"
        )
    return [zeros + each for each in kf.moveaxis(zi, axis, 0)]


@kf.jit(static="axis")
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """Applies an IIR or FIR filter along an axis, like `scipy.signal.lfilter`.

    The output `y` solves::

        a[0] * y[t] + a[1] * y[t - 1] + ... = b[0] * x[t] + b[1] * x[t - 1] + ...

    Args:
        b: The coefficients of the inputs, in one dimension.
        a: The coefficients of the outputs, in one dimension.
        x: The signal.
        axis: The time axis of `x`.
        zi: The filter's delay values before the first sample, in direct form II transposed. It has
            the shape of `x`, with the size `max(len(a), len(b)) - 1` along `axis`. By default
            zeros.

    Returns:
        `y`, with the shape of `x`. With `zi`, a pair of `y` and the delays after the last sample.

    Example:
        >>> layers.lfilter([1.0], [1.0, -0.5], np.array([8.0, 0.0, 0.0, 1.0]))
        array([8., 4., 2., 2.])
    """
    b, a = kf.asarray(b).ravel(), kf.asarray(a).ravel()
    x, order = _promote(kf.asarray(x), b, a, zi), max(len(a), len(b)) - 1
    b, a = (
        [c.astype(x.dtype) / a[0] for c in kf.pad(each, (0, order + 1 - len(each)))]
        for each in (b, a)
    )
    last, y = kf.recur(lambda z, x: _section(b, a, z, x), _list_delays(zi, x, order, axis), x, axis)
    return y if zi is None else (y, kf.stack(last, axis) if last else zi.astype(x.dtype))


@kf.jit(static="axis")
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """Applies a cascade of second-order filters along an axis, like `scipy.signal.sosfilt`.

    Args:
        sos: The coefficients, (sections, 6). Each row is b0, b1, b2, 1, a1 and a2.
        x: The signal.
        axis: The time axis of `x`.
        zi: Each section's two delay values before the first sample. `zi[k]` has the shape of `x`,
            with size 2 along `axis`. By default zeros.

    Returns:
        The output, with the shape of `x`. With `zi`, a pair of that and the delays after the last
        sample.

    Example:
        >>> sos = np.array([[1.0, 1.0, 0.0, 1.0, -0.5, 0.0]])
        >>> layers.sosfilt(sos, np.array([4.0, 0.0, 0.0]))
        array([4., 6., 3.])
    """
    sos = kf.asarray(sos).reshape(-1, 6)
    x = _promote(kf.asarray(x), sos, zi)
    rows = [list(row) for row in sos.astype(x.dtype)]

    def step(delays: list[Any], x: Any) -> tuple[list[Any], Any]:
        after = []
        for row, own in zip(rows, delays, strict=True):
            own, x = _section(row[:3], row[3:], own, x)
            after.append(own)
        return after, x

    first = [_list_delays(None if zi is None else zi[k], x, 2, axis) for k in range(len(rows))]
    last, y = kf.recur(step, first, x, axis)
    return y if zi is None else (y, kf.stack([kf.stack(own, axis) for own in last]))
