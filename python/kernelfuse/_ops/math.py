"""Mathematical functions, with NumPy's names where it has one."""

import builtins
import math
import sys
from collections.abc import Callable

import numpy as np

from .._frameworks.rules import JaxRules, NumPyRules, TorchRules
from .._ir.dtypes import bool_, uint8
from .._ir.errors import TraceError
from .._ir.sizes import get_hint
from .._tracing.array import Array, Operand
from .._tracing.mapping import apply, elementwise, lift, own_types
from .._tracing.operands import as_array
from .._tracing.scalars import cast, join_complex, primitive, result_type, split_complex, unify
from .._tracing.trace import current
from .arithmetic import maximum, where
from .faults import report
from .views import as_dim

_Unary = Callable[[Operand], Array]
_Binary = Callable[[Operand, Operand], Array]


def _inexact(
    name: str, of_real: Callable[..., Array], of_complex: Callable[..., Array] | None = None
) -> Callable[..., Array]:
    """Integers become floats, and 16-bit floats are rounded only once."""

    def function(*operands: Array) -> Array:
        values = unify(*operands, inexact=True)
        dtype, weak = values[0].dtype, values[0].weak
        if dtype.kind != "c":
            wide = (cast(each, dtype.wide, weak=weak) for each in values)
            return cast(of_real(*wide), dtype, weak=weak)
        if of_complex:
            return of_complex(*values)
        raise TraceError(f"{name} does not take complex numbers; write it in their .real and .imag")

    function.__name__ = function.__qualname__ = name
    return lift(function, f"kernelfuse.{name}", inexact=True)


def _op(name: str, of_complex: Callable[[Array], Array] | None = None) -> _Unary:
    return _inexact(name, lambda x: primitive("math." + name, x), of_complex)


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


exp: _Unary = _op("exp", _exp_complex)
log: _Unary = _op("log", lambda z: join_complex(log(builtins.abs(z)), angle(z)))
sqrt: _Unary = _op("sqrt", _sqrt_complex)
exp2, expm1, log2, log10, log1p = map(_op, ("exp2", "expm1", "log2", "log10", "log1p"))
rsqrt, cbrt, erf, erfc = map(_op, ("rsqrt", "cbrt", "erf", "erfc"))
sin, cos, tan, sinh, cosh, tanh = map(_op, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
arcsin, arccos, arctan = map(_op, ("asin", "acos", "atan"))
arcsinh, arccosh, arctanh = map(_op, ("asinh", "acosh", "atanh"))


def _hypot(a: Array, b: Array) -> Array:
    is_first = abs(a) > abs(b)
    large, small = where(is_first, a, b), where(is_first, b, a)
    ratio = where(large == 0, small, small / large)
    return where(isinf(a) | isinf(b), math.inf, abs(large) * sqrt(1 + ratio * ratio))


def _logaddexp(a: Array, b: Array) -> Array:
    high, low = where(a > b, a, b), where(a > b, b, a)
    # Two equal infinities have no difference.
    return high + log1p(exp(where(isinf(high) & (a == b), 0, low - high)))


arctan2: _Binary = _inexact("arctan2", lambda a, b: primitive("math.atan2", a, b))
copysign: _Binary = _inexact("copysign", lambda a, b: primitive("math.copysign", a, b))
hypot: _Binary = _inexact("hypot", _hypot)
logaddexp: _Binary = _inexact("logaddexp", _logaddexp)
sigmoid: _Unary = _inexact("sigmoid", lambda x: 1 / (1 + exp(-x)))
softplus: _Unary = _inexact("softplus", lambda x: _logaddexp(x, as_array(0.0)))
square: _Unary = lift(lambda x: x * x, "square")
angle: _Unary = elementwise(lambda z: arctan2(z.imag, z.real))


reciprocal: _Unary = lift(lambda x: 1 / x, "kernelfuse.reciprocal", inexact=True)


@elementwise
def abs(x: Array) -> Array:
    if x.dtype.kind == "c":
        return hypot(*split_complex(x))
    return primitive(f"math.abs{x.dtype.kind}", x) if x.dtype.kind in "fi" else x


@elementwise
def sign(x: Array) -> Array:
    if x.dtype.kind in "bu":
        return cast(x != 0, x.dtype)
    if x.dtype.kind == "c":
        return where(x == 0, 0, x / abs(x))
    return where(x > 0, 1, where(x < 0, -1, where(x == 0, 0, x)))


def _rounding(name: str) -> _Unary:
    rounded = _op(name)
    return lift(lambda x: rounded(x) if x.dtype.rank >= 2 else x, f"kernelfuse.{name}")


floor, ceil, trunc, rint = map(_rounding, ("floor", "ceil", "trunc", "roundeven"))


def round(x: Operand, decimals: int = 0) -> Array:
    """A tie goes to the even neighbour."""
    decimals = int(as_dim(decimals))
    if builtins.abs(decimals) > sys.float_info.max_10_exp:
        raise TraceError(f"no float has {decimals} decimals; give fewer")
    scale = 10.0 ** builtins.abs(decimals)

    def scaled(element: Array) -> Array:
        if element.dtype.rank < 2 and decimals >= 0:
            return element
        # Only NumPy scales 16-bit floats in 16 bits.
        is_numpy = isinstance(current().rules, NumPyRules)
        x = element if is_numpy else cast(element, element.dtype.wide, weak=element.weak)
        value = rint(x * scale) / scale if decimals >= 0 else rint(x / scale) * scale
        return cast(value, element.dtype, weak=element.weak)

    return apply(scaled, [x], "kernelfuse.round") if decimals else rint(x)


@own_types
def isnan(x: Array) -> Array:
    return x != x


@own_types
def isinf(x: Array) -> Array:
    if x.dtype.kind == "c":
        return isinf(x.real) | isinf(x.imag)
    return abs(x) == math.inf if x.dtype.kind == "f" else cast(as_array(False), bool_)


@own_types
def isfinite(x: Array) -> Array:
    return ~(isinf(x) | isnan(x))


def nan_to_num(
    x: Operand, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """By default, an infinity becomes the furthest finite number."""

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
def signbit(x: Array) -> Array:
    return (copysign(1, x) if x.dtype.kind == "f" else x) < 0


@own_types
def bitwise_count(x: Array) -> Array:
    """The bits that are set in its absolute value."""
    if x.dtype.rank > 1:
        raise TraceError(f"bitwise_count does not take {x.dtype}; give it integers")
    return cast(x if x.dtype is bool_ else primitive("math.ctpop", abs(x)), uint8)


def _multiply_out(x: Array, exponent: int) -> Array:
    if exponent == 1:
        return x
    half = _multiply_out(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


_general_power = _inexact(
    "power",
    lambda a, b: primitive("math.powf", a, b),
    lambda a, b: where(
        (a == 0) & ((b == 0) | (b.real > 0)), cast(b == 0, a.dtype), exp(b * log(a))
    ),
)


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
        return shortcuts[known](x) if known in shortcuts else _general_power(x, y)
    if dtype is bool_:
        return x | ~y
    # By squaring, over the bits that the exponent may have.
    result = where(y & 1, x, 1)
    for bit in range(1, dtype.bits - (dtype.kind == "i")):
        x = x * x
        result = where(y & (1 << bit), result * x, result)
    return where((y < 0) & (abs(cast(base, dtype)) != 1), 0, result)


def power(base: Operand, exponent: Operand) -> Array:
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
