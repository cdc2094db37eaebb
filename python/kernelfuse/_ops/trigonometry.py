"""Trigonometric and hyperbolic functions."""

from __future__ import annotations

from .._tracing.array import Array, Operand
from .._tracing.mapping import apply, apply_to_floats


def sin(x: Operand, /) -> Array:
    """Returns the sine of each angle in radians. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.sin)(np.radians([30, 90]))
    array([0.5, 1. ])
    """
    return apply_to_floats("sin", "math.sin", x)


def cos(x: Operand, /) -> Array:
    """Returns the cosine of each angle in radians. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.cos)(np.radians([0, 60]))
    array([1. , 0.5])
    """
    return apply_to_floats("cos", "math.cos", x)


def tan(x: Operand, /) -> Array:
    """Returns the tangent of each angle in radians. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.tan)(np.radians([0, 45]))
    array([0., 1.])
    """
    return apply_to_floats("tan", "math.tan", x)


def arcsin(x: Operand, /) -> Array:
    """Returns the inverse sine, in radians. Unlike NumPy's, it rejects complex numbers.

    >>> np.degrees(kf.jit(kf.arcsin)(np.array([0.5, 1.0])))
    array([30., 90.])
    """
    return apply_to_floats("arcsin", "math.asin", x)


def arccos(x: Operand, /) -> Array:
    """Returns the inverse cosine, in radians. Unlike NumPy's, it rejects complex numbers.

    >>> np.degrees(kf.jit(kf.arccos)(np.array([0.5, 0.0])))
    array([60., 90.])
    """
    return apply_to_floats("arccos", "math.acos", x)


def arctan(x: Operand, /) -> Array:
    """Returns the inverse tangent, in radians. Unlike NumPy's, it rejects complex numbers.

    >>> np.degrees(kf.jit(kf.arctan)(np.array([-1.0, np.inf])))
    array([-45.,  90.])
    """
    return apply_to_floats("arctan", "math.atan", x)


def arctan2(y: Operand, x: Operand, /) -> Array:
    """Returns the angle of each point (`x`, `y`) from the positive x axis, between -pi and pi.

    >>> np.degrees(kf.jit(kf.arctan2)(np.array([1.0, 1.0]), np.array([1.0, -1.0])))
    array([ 45., 135.])
    """
    return apply_to_floats("arctan2", "math.atan2", y, x)


def angle(z: Operand, /) -> Array:
    """Returns the phase of each complex number, in radians. Unlike NumPy's, it has no `deg`.

    >>> np.degrees(kf.jit(kf.angle)(np.array([1 + 1j, 2j])))
    array([45., 90.])
    """
    return apply(lambda each: arctan2(each.imag, each.real), [z])


def sinh(x: Operand, /) -> Array:
    """Returns the hyperbolic sine of each element. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.sinh)(np.array([0.0, np.log(2)]))
    array([0.  , 0.75])
    """
    return apply_to_floats("sinh", "math.sinh", x)


def cosh(x: Operand, /) -> Array:
    """Returns the hyperbolic cosine of each element. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.cosh)(np.array([0.0, np.log(2)]))
    array([1.  , 1.25])
    """
    return apply_to_floats("cosh", "math.cosh", x)


def tanh(x: Operand, /) -> Array:
    """Returns the hyperbolic tangent of each element. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.tanh)(np.array([0.0, np.log(2)]))
    array([0. , 0.6])
    """
    return apply_to_floats("tanh", "math.tanh", x)


def arcsinh(x: Operand, /) -> Array:
    """Returns the inverse hyperbolic sine. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.arcsinh)(np.sinh([-1.0, 2.0]))
    array([-1.,  2.])
    """
    return apply_to_floats("arcsinh", "math.asinh", x)


def arccosh(x: Operand, /) -> Array:
    """Returns the inverse hyperbolic cosine. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.arccosh)(np.cosh([1.0, 2.0]))
    array([1., 2.])
    """
    return apply_to_floats("arccosh", "math.acosh", x)


def arctanh(x: Operand, /) -> Array:
    """Returns the inverse hyperbolic tangent. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.arctanh)(np.tanh([-1.0, 2.0]))
    array([-1.,  2.])
    """
    return apply_to_floats("arctanh", "math.atanh", x)
