"""Exponentials, powers, signs and tests of floats, with NumPy's names where it has one."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable

import numpy as np

from .._frameworks.rules import JaxRules, TorchRules
from .._ir.dtypes import bool_, uint8
from .._ir.errors import TraceError
from .._ir.sizes import get_hint
from .._tracing.array import Array, Operand
from .._tracing.mapping import apply, apply_to_floats, elementwise, own_types
from .._tracing.operands import as_array
from .._tracing.scalars import cast, join_complex, primitive, result_type, split_complex, unify
from .._tracing.trace import current
from .faults import report
from .selection import maximum, where
from .trigonometry import angle, cos, sin
from .views import as_dim

_Unary = Callable[[Operand], Array]


# Where one of the functions below is smooth, no step of it may have a kink, as maximum has at a tie
# and abs at 0. Its derivatives would be wrong there.


def _exp_complex(z: Array) -> Array:
    # In two factors, as the length may overflow where its products do not.
    is_large = z.real > math.log(z.dtype.part.largest) - 1
    first, second = (
        exp(where(is_large, z.real * 0.5, z.real)),
        where(is_large, exp(z.real * 0.5), 1),
    )
    real, imaginary = (first * part(z.imag) * second for part in (cos, sin))
    is_zero, is_lost = z.real == -math.inf, ~isfinite(z.imag)
    real = where(is_lost & is_zero, 0, where(is_lost & (z.real == math.inf), math.inf, real))
    imaginary = where(is_lost & is_zero, 0, imaginary)
    return join_complex(real, where((z.imag == 0) & isnan(imaginary), z.imag, imaginary))


def _sqrt_complex(z: Array) -> Array:
    """The larger part comes from a sum that cannot cancel, and the other by a division."""
    is_left = z.real < 0
    x, y = where(is_left, -z.real, z.real), z.imag
    scale = cast(where(maximum(x, abs(y)) > 1, 0.5, 2.0), x.dtype, weak=x.weak)
    square = scale * scale
    large = sqrt((x * square + hypot(x * square, y * square)) * 0.5) / scale
    large = where(isinf(y), math.inf, large)
    small = where(isinf(y) | (large == 0), y, y / large * 0.5)
    side = copysign(1, y)
    return join_complex(where(is_left, small * side, large), where(is_left, large * side, small))


def _log_complex(z: Array) -> Array:
    return join_complex(log(builtins.abs(z)), angle(z))


def exp(x: Operand, /) -> Array:
    """Returns e to the power of each element, which may be complex.

    >>> kf.jit(kf.exp)(np.array([0.0, np.log(5)]))
    array([1., 5.])
    """
    return apply_to_floats("exp", "math.exp", x, of_complex=_exp_complex)


def exp2(x: Operand, /) -> Array:
    """Returns 2 to the power of each element. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.exp2)(np.array([-1.0, 3.0]))
    array([0.5, 8. ])
    """
    return apply_to_floats("exp2", "math.exp2", x)


def expm1(x: Operand, /) -> Array:
    """Returns `exp(x) - 1`, accurately near 0. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.expm1)(np.array([1e-20]))
    array([1.e-20])
    """
    return apply_to_floats("expm1", "math.expm1", x)


def log(x: Operand, /) -> Array:
    """Returns the natural logarithm of each element, which may be complex.

    >>> kf.jit(kf.log)(np.array([1.0, np.e]))
    array([0., 1.])
    """
    return apply_to_floats("log", "math.log", x, of_complex=_log_complex)


def log2(x: Operand, /) -> Array:
    """Returns the base-2 logarithm of each element. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.log2)(np.array([0.5, 8.0]))
    array([-1.,  3.])
    """
    return apply_to_floats("log2", "math.log2", x)


def log10(x: Operand, /) -> Array:
    """Returns the base-10 logarithm of each element. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.log10)(np.array([1.0, 1000.0]))
    array([0., 3.])
    """
    return apply_to_floats("log10", "math.log10", x)


def log1p(x: Operand, /) -> Array:
    """Returns `log(1 + x)`, accurately near 0. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.log1p)(np.array([1e-20]))
    array([1.e-20])
    """
    return apply_to_floats("log1p", "math.log1p", x)


def sqrt(x: Operand, /) -> Array:
    """Returns the square root of each element, which may be complex.

    >>> kf.jit(kf.sqrt)(np.array([4.0, 2.25]))
    array([2. , 1.5])
    """
    return apply_to_floats("sqrt", "math.sqrt", x, of_complex=_sqrt_complex)


def rsqrt(x: Operand, /) -> Array:
    """Returns `1 / sqrt(x)` for each real element.

    >>> kf.jit(kf.rsqrt)(np.array([4.0, 0.25]))
    array([0.5, 2. ])
    """
    return apply_to_floats("rsqrt", "math.rsqrt", x)


def cbrt(x: Operand, /) -> Array:
    """Returns the cube root of each real element.

    >>> kf.jit(kf.cbrt)(np.array([-8.0, 27.0]))
    array([-2.,  3.])
    """
    return apply_to_floats("cbrt", "math.cbrt", x)


def erf(x: Operand, /) -> Array:
    """Returns the error function of each real element.

    >>> kf.jit(kf.erf)(np.array([0.0, 1.0])).round(4)
    array([0.    , 0.8427])
    """
    return apply_to_floats("erf", "math.erf", x)


def erfc(x: Operand, /) -> Array:
    """Returns `1 - erf(x)` for each real element, accurately even where `erf(x)` is near 1.

    >>> kf.jit(kf.erfc)(np.array([0.0, 1.0])).round(4)
    array([1.    , 0.1573])
    """
    return apply_to_floats("erfc", "math.erfc", x)


def _hypot(a: Array, b: Array) -> Array:
    is_first = abs(a) > abs(b)
    large, small = where(is_first, a, b), where(is_first, b, a)
    ratio = where(large == 0, small, small / large)
    return where(isinf(a) | isinf(b), math.inf, abs(large) * sqrt(1 + ratio * ratio))


def _logaddexp(a: Array, b: Array) -> Array:
    high, low = where(a > b, a, b), where(a > b, b, a)
    # Two equal infinities have no difference.
    return high + log1p(exp(where(isinf(high) & (a == b), 0, low - high)))


def copysign(a: Operand, b: Operand, /) -> Array:
    """Returns the magnitude of `a` with the sign of `b`, elementwise.

    >>> kf.jit(kf.copysign)(np.array([2.0, -3.0]), np.array([-1.0, 1.0]))
    array([-2.,  3.])
    """
    return apply_to_floats("copysign", "math.copysign", a, b)


def hypot(a: Operand, b: Operand, /) -> Array:
    """Returns `sqrt(a**2 + b**2)` elementwise, even where the squares would overflow.

    >>> kf.jit(kf.hypot)(np.array([3.0, 5.0]), np.array([4.0, 12.0]))
    array([ 5., 13.])
    """
    return apply_to_floats("hypot", _hypot, a, b)


def logaddexp(a: Operand, b: Operand, /) -> Array:
    """Returns `log(exp(a) + exp(b))` elementwise, even where the exponentials would overflow.

    >>> np.exp(kf.jit(kf.logaddexp)(np.log([1.0, 2.0]), np.log([3.0, 4.0])))
    array([4., 6.])
    """
    return apply_to_floats("logaddexp", _logaddexp, a, b)


def sigmoid(x: Operand, /) -> Array:
    """Returns `1 / (1 + exp(-x))` for each real element.

    >>> kf.jit(kf.sigmoid)(np.array([0.0, np.log(3)]))
    array([0.5 , 0.75])
    """
    return apply_to_floats("sigmoid", lambda each: 1 / (1 + exp(-each)), x)


def softplus(x: Operand, /) -> Array:
    """Returns `log(1 + exp(x))` for each real element, even where `exp(x)` would overflow.

    >>> kf.jit(kf.softplus)(np.array([0.0, 1000.0])).round(3).tolist()
    [0.693, 1000.0]
    """
    return apply_to_floats("softplus", lambda each: _logaddexp(each, as_array(0.0)), x)


@elementwise
def square(x: Array, /) -> Array:
    """Returns `x * x` for each element.

    >>> kf.jit(kf.square)(np.array([-3, 4]))
    array([ 9, 16])
    """
    return x * x


def reciprocal(x: Operand, /) -> Array:
    """Returns `1 / x` for each element. Unlike NumPy's, it converts integers to floats first.

    >>> kf.jit(kf.reciprocal)(np.array([2, 4]))
    array([0.5 , 0.25])
    """
    return apply(lambda each: 1 / each, [x], "kernelfuse.reciprocal", inexact=True)


@elementwise
def abs(x: Array, /) -> Array:
    """Returns the absolute value of each element. For a complex number, that is its magnitude.

    >>> kf.jit(kf.abs)(np.array([-2.0, 3 + 4j]))
    array([2., 5.])
    """
    if x.dtype.kind == "c":
        return hypot(*split_complex(x))
    return primitive(f"math.abs{x.dtype.kind}", x) if x.dtype.kind in "fi" else x


@elementwise
def sign(x: Array, /) -> Array:
    """Returns -1, 0 or 1 for each real element, and `x / abs(x)` for a nonzero complex one.

    >>> kf.jit(kf.sign)(np.array([-7, 0, 3]))
    array([-1,  0,  1])
    """
    if x.dtype.kind in "bu":
        return cast(x != 0, x.dtype)
    if x.dtype.kind == "c":
        return where(x == 0, 0, x / abs(x))
    return where(x > 0, 1, where(x < 0, -1, where(x == 0, 0, x)))


@own_types
def isnan(x: Array, /) -> Array:
    """Returns whether each element is NaN.

    >>> kf.jit(kf.isnan)(np.array([1.0, np.inf, np.nan]))
    array([False, False,  True])
    """
    return x != x


@own_types
def isinf(x: Array, /) -> Array:
    """Returns whether each element is an infinity of either sign.

    >>> kf.jit(kf.isinf)(np.array([1.0, -np.inf, np.nan]))
    array([False,  True, False])
    """
    if x.dtype.kind == "c":
        return isinf(x.real) | isinf(x.imag)
    return abs(x) == math.inf if x.dtype.kind == "f" else cast(as_array(False), bool_)


@own_types
def isfinite(x: Array, /) -> Array:
    """Returns whether each element is neither an infinity nor NaN.

    >>> kf.jit(kf.isfinite)(np.array([1.0, np.inf, np.nan]))
    array([ True, False, False])
    """
    return ~(isinf(x) | isnan(x))


def nan_to_num(
    x: Operand, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """Returns `x` with NaN replaced by `nan`, infinity by `posinf` and -infinity by `neginf`.

    By default, an infinity becomes the finite number of the same type that is nearest to it.

    >>> kf.jit(kf.nan_to_num)(np.array([1.0, np.nan, np.inf]), posinf=9.0)
    array([1., 0., 9.])
    """

    def replace(x: Array) -> Array:
        if x.dtype.kind == "c":
            return join_complex(*map(replace, split_complex(x)))
        if x.dtype.kind != "f":
            return x
        dtype, largest = x.dtype, x.dtype.largest
        x = where(x == math.inf, largest if posinf is None else posinf, x)
        x = where(x == -math.inf, -largest if neginf is None else neginf, x)
        return cast(where(isnan(x), nan, x), dtype)

    return elementwise(replace)(x)


@own_types
def signbit(x: Array, /) -> Array:
    """Returns whether each element has its sign bit set, as negative numbers and -0.0 do.

    >>> kf.jit(kf.signbit)(np.array([-2.0, -0.0, 0.0]))
    array([ True,  True, False])
    """
    return (copysign(1, x) if x.dtype.kind == "f" else x) < 0


@own_types
def bitwise_count(x: Array, /) -> Array:
    """Returns the number of bits that are set in the absolute value of each integer, as uint8.

    >>> kf.jit(kf.bitwise_count)(np.array([0b1011, -4]))
    array([3, 1], dtype=uint8)
    """
    if x.dtype.rank > 1:
        raise TraceError(f"bitwise_count does not take {x.dtype}; give it integers")
    return cast(x if x.dtype is bool_ else primitive("math.ctpop", abs(x)), uint8)


def _multiply_out(x: Array, exponent: int) -> Array:
    if exponent == 1:
        return x
    half = _multiply_out(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power_complex(a: Array, b: Array) -> Array:
    return where((a == 0) & ((b == 0) | (b.real > 0)), cast(b == 0, a.dtype), exp(b * log(a)))


def _power(base: Array, exponent: Array) -> Array:
    dtype, known = result_type(base, exponent), exponent.constant
    x, y = unify(base, exponent)
    # Each multiplication of floats rounds, so only a few are as accurate as the function.
    if known is not None and known in range(1, 4 if dtype.kind == "f" else 65):
        wide = cast(x, dtype.wide, weak=x.weak)
        return cast(_multiply_out(wide, int(known.real)), dtype, weak=x.weak)
    if dtype.rank >= 2:
        shortcuts: dict[complex | None, _Unary] = {-1: reciprocal}
        # These differ at -inf and -0, and so each library's own shortcuts show.
        if not isinstance(current().rules, JaxRules):
            shortcuts[0.5] = sqrt
        if isinstance(current().rules, TorchRules) and dtype.kind == "f":
            shortcuts[-0.5] = rsqrt
        if known in shortcuts:
            return shortcuts[known](x)
        return apply_to_floats("power", "math.powf", x, y, of_complex=_power_complex)
    if dtype is bool_:
        return x | ~y
    # By squaring, over the bits that the exponent may have.
    result = where(y & 1, x, 1)
    for bit in range(1, dtype.bits - (dtype.kind == "i")):
        x = x * x
        result = where(y & (1 << bit), result * x, result)
    return where((y < 0) & (abs(cast(base, dtype)) != 1), 0, result)


def power(base: Operand, exponent: Operand) -> Array:
    """Returns `base ** exponent`, elementwise.

    Raising an integer to a negative integer is an error, unless the exponent is a PyTorch tensor.

    >>> kf.jit(kf.power)(np.array([2, 3]), np.array([5, 2]))
    array([32,  9])
    """
    if isinstance(current().rules, JaxRules) and isinstance(get_hint(exponent), np.integer):
        exponent = as_dim(exponent)
    result, trace = apply(_power, [base, exponent], "power"), current()
    if trace.is_lifting or trace.in_body or result.dtype.rank != 1:
        return result
    y, text = as_array(exponent), "an integer is raised to the power {}; cast it to a float first"
    if y.number is not None and y.number < 0:
        raise TraceError(text.format(y.number))
    if y.number is None and y.dtype.kind == "i" and not isinstance(trace.rules, TorchRules):
        report(y, lambda each: each < 0, TraceError, text)
    return result
