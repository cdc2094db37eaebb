"""Rounding to whole numbers and to decimals."""

from __future__ import annotations

import sys

from .._frameworks.rules import NumPyRules
from .._ir.errors import TraceError
from .._tracing.array import Array, Operand
from .._tracing.mapping import apply, apply_to_floats
from .._tracing.scalars import cast
from .._tracing.trace import current
from .views import as_dim


def _round_by(name: str, op: str, x: Operand) -> Array:
    """Integers and booleans stay as they are."""

    def function(element: Array) -> Array:
        return apply_to_floats(name, op, element) if element.dtype.rank >= 2 else element

    return apply(function, [x], f"kernelfuse.{name}")


def floor(x: Operand, /) -> Array:
    """Rounds each element down to a whole number, and keeps its type.

    >>> kf.jit(kf.floor)(np.array([-1.5, 2.7]))
    array([-2.,  2.])
    """
    return _round_by("floor", "math.floor", x)


def ceil(x: Operand, /) -> Array:
    """Rounds each element up to a whole number, and keeps its type.

    >>> kf.jit(kf.ceil)(np.array([-1.5, 2.2]))
    array([-1.,  3.])
    """
    return _round_by("ceil", "math.ceil", x)


def trunc(x: Operand, /) -> Array:
    """Rounds each element towards zero to a whole number, and keeps its type.

    >>> kf.jit(kf.trunc)(np.array([-1.5, 2.7]))
    array([-1.,  2.])
    """
    return _round_by("trunc", "math.trunc", x)


def rint(x: Operand, /) -> Array:
    """Rounds each element to the nearest whole number, and a tie to the even one.

    Unlike NumPy's, it leaves integers as integers, and rejects complex numbers.

    >>> kf.jit(kf.rint)(np.array([0.5, 1.5, 2.7]))
    array([0., 2., 3.])
    """
    return _round_by("rint", "math.roundeven", x)


def round(x: Operand, decimals: int = 0) -> Array:
    """Rounds each element to `decimals` decimal places, and a tie to the even neighbour.

    A negative `decimals` rounds to tens, hundreds and so on. Unlike NumPy's, it rejects complex
    numbers.

    >>> kf.jit(kf.round)(np.array([0.25, 1.28]), 1)
    array([0.2, 1.3])
    """
    decimals = int(as_dim(decimals))
    if abs(decimals) > sys.float_info.max_10_exp:
        raise TraceError(f"no float has {decimals} decimals; give fewer")
    scale = 10.0 ** abs(decimals)

    def scaled(element: Array) -> Array:
        if element.dtype.rank < 2 and decimals >= 0:
            return element
        # Only NumPy scales 16-bit floats in 16 bits.
        is_numpy = isinstance(current().rules, NumPyRules)
        x = element if is_numpy else cast(element, element.dtype.wide, weak=element.weak)
        value = rint(x * scale) / scale if decimals >= 0 else rint(x / scale) * scale
        return cast(value, element.dtype, weak=element.weak)

    return apply(scaled, [x], "kernelfuse.round") if decimals else rint(x)
