"""The arithmetic operators, as functions with NumPy's names."""

from __future__ import annotations

from collections.abc import Callable

from .._frameworks.rules import JaxRules, NumPyRules, TorchRules
from .._ir.dtypes import bfloat16, bool_
from .._ir.errors import TraceError
from .._ir.operators import ops
from .._tracing.array import Array, Operand
from .._tracing.mapping import apply, elementwise
from .._tracing.operands import as_array
from .._tracing.scalars import (
    any_complex,
    by_kind,
    cast,
    join_complex,
    partwise,
    primitive,
    result_type,
    split_complex,
    unify,
)
from .._tracing.trace import current
from .casts import astype
from .faults import report
from .selection import where


@elementwise
def positive(x: Array, /) -> Array:
    """Returns `+x`, which is a copy of `x`.

    >>> kf.jit(kf.positive)(np.array([1, -2]))
    array([ 1, -2])
    """
    return x


@elementwise
def negative(x: Array, /) -> Array:
    """Returns `-x`, elementwise.

    >>> kf.jit(kf.negative)(np.array([1, -2]))
    array([-1,  2])
    """
    if any_complex(x):
        return partwise(negative, x)
    return primitive("arith.negf", x) if x.dtype.kind == "f" else subtract(False, x)


@elementwise
def add(a: Array, b: Array, /) -> Array:
    """Returns `a + b`, elementwise.

    >>> kf.jit(kf.add)(np.array([1, 2]), 10)
    array([11, 12])
    """
    if any_complex(a, b):
        return partwise(add, a, b)
    return by_kind("add", a, b, f="addf", iu="addi", b="ori")


@elementwise
def subtract(a: Array, b: Array, /) -> Array:
    """Returns `a - b`, elementwise.

    >>> kf.jit(kf.subtract)(np.array([5, 7]), 2)
    array([3, 5])
    """
    if any_complex(a, b):
        return partwise(subtract, a, b)
    return by_kind("subtract", a, b, f="subf", iu="subi")


def _multiply(a: Array, b: Array) -> Array:
    if not any_complex(a, b):
        return by_kind("multiply", a, b, f="mulf", iu="muli", b="andi")
    (p, q), (r, s) = map(split_complex, unify(a, b))
    if not any_complex(b):
        return join_complex(p * r, q * r)
    return (
        join_complex(p * r - q * s, p * s + q * r) if any_complex(a) else join_complex(p * r, p * s)
    )


def multiply(a: Operand, b: Operand) -> Array:
    """Returns `a * b`, elementwise.

    >>> kf.jit(kf.multiply)(np.array([2, 3]), 3)
    array([6, 9])
    """
    product = apply(_multiply, (a, b), "multiply")
    if not isinstance(current().rules, JaxRules) or current().is_lifting:
        return product
    # XLA selects by a mask that is not broadcast, so an infinity or a NaN beside False gives 0.
    for mask in a, b:
        is_mask = isinstance(mask, Array) and mask.dtype is bool_ and not mask.weak
        selects = is_mask and product.dtype.rank > 1 and product.dtype is not bfloat16
        if selects and as_array(mask).shape == product.shape:
            return where(mask, product, 0)
    return product


@elementwise
def divide(a: Array, b: Array, /) -> Array:
    """Returns `a / b`, elementwise. Integers are converted to floats first.

    >>> kf.jit(kf.divide)(np.array([1, 5]), 2)
    array([0.5, 2.5])
    """
    if not any_complex(a, b):
        return primitive("arith.divf", *unify(a, b, inexact=True))
    (p, q), (r, s) = map(split_complex, unify(a, b))
    if not any_complex(b):
        return join_complex(p / r, q / r)
    # Smith's method, which divides by the larger part so that no square leaves the range.
    is_wide = abs(r) >= abs(s)
    large, small = where(is_wide, r, s), where(is_wide, s, r)
    ratio = where(large == 0, 0, small / large)
    norm = where(large == 0, abs(large), large + small * ratio)
    real = where(is_wide, p + q * ratio, p * ratio + q)
    imaginary = where(is_wide, q - p * ratio, q * ratio - p)
    return join_complex(where(large == 0, p, real) / norm, where(large == 0, q, imaginary) / norm)


def _unless_trivial(divisor: Array, usual: Array, special: Callable[[], Array]) -> Array:
    """The hardware leaves a division by 0 open, and the lowest integer's by -1."""
    if divisor.constant not in (None, 0, -1):
        return usual
    is_trivial = (divisor == 0) | (divisor == -1) if usual.dtype.kind == "i" else divisor == 0
    return where(is_trivial, cast(special(), usual.dtype, weak=usual.weak), usual)


@elementwise
def fmod(a: Array, b: Array, /) -> Array:
    """Returns the remainder of `a / b` with the sign of `a`, as in C.

    >>> kf.jit(kf.fmod)(np.array([7, -7]), 3)
    array([ 1, -1])
    """
    rest = by_kind("fmod", a, b, f="remf", i="remsi", u="remui")
    return rest if rest.dtype.kind == "f" else _unless_trivial(b, rest, lambda: as_array(0))


def _needs_floor(rest: Array, divisor: Array) -> Array:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def _remainder(a: Array, b: Array) -> Array:
    rest = fmod(a, b)
    if rest.dtype.kind == "u":
        return rest
    if rest.dtype.kind == "f" and isinstance(current().rules, NumPyRules):
        # This gives a zero the sign of b, and unlike copysign keeps its slope.
        rest = where(b < 0, -(0.0 - rest), rest + 0.0)
    return where(_needs_floor(rest, b), rest + b, rest)


def _divide_integers(function: Callable[..., Array], name: str, a: Operand, b: Operand) -> Array:
    """PyTorch refuses to divide by 0, and on a GPU leaves the result open."""
    result, trace = apply(function, [a, b], name), current()
    is_checked = isinstance(trace.rules, TorchRules)
    if not is_checked or trace.is_lifting or trace.in_body or result.dtype.rank != 1:
        return result
    number, text = as_array(b).number, "an integer is divided by {}; give another divisor"
    if number is None or number == 0 or not result.dtype.holds(number):
        divisors = ops.broadcast_to(astype(b, result.dtype), result.shape)
        report(divisors, lambda x: x == 0, TraceError, text)
    return result


def remainder(a: Operand, b: Operand) -> Array:
    """Returns `a % b`: the remainder with the sign of `b`, as in Python.

    >>> kf.jit(kf.remainder)(np.array([7, -7]), 3)
    array([1, 2])
    """
    return _divide_integers(_remainder, "remainder", a, b)


def _divide_exactly(a: Array, b: Array) -> Array:
    """For a quotient that is then rounded to a whole number."""
    with current().approximating(False):
        quotient: Array = a / b
    return quotient


@elementwise
def truncate_divide(a: Array, b: Array, /) -> Array:
    """The quotient, rounded towards zero."""
    if result_type(a, b).kind == "f":
        return primitive("math.trunc", _divide_exactly(a, b))
    return by_kind("a division", a, b, i="divsi", u="divui")


def _divide_trivially(a: Array, b: Array) -> Array:
    """By 0 or -1. By 0, NumPy gives 0, and XLA all ones before they are rounded down."""
    a, b = unify(a, b)
    if not isinstance(current().rules, JaxRules):
        return a * b
    ones = cast(as_array(-1), a.dtype)
    return where(b == 0, ones - (a != 0) if a.dtype.kind == "i" else ones, a * b)


def _floor_divide(a: Array, b: Array) -> Array:
    if result_type(a, b).kind != "f":
        quotient = by_kind("floor_divide", a, b, i="floordivsi", u="divui")
        return _unless_trivial(b, quotient, lambda: _divide_trivially(a, b))
    # As in Python, the quotient agrees with the exact remainder.
    a, b = unify(a, b)
    dtype = a.dtype
    a, b = (cast(each, dtype.wide, weak=each.weak) for each in (a, b))
    rest = fmod(a, b)
    quotient = primitive("math.roundeven", _divide_exactly(a - rest, b))
    quotient = where(b == 0, a / b, where(_needs_floor(rest, b), quotient - 1, quotient))
    quotient = where(quotient == 0, primitive("math.copysign", quotient, a / b), quotient)
    return cast(quotient, dtype, weak=a.weak)


def floor_divide(a: Operand, b: Operand) -> Array:
    """Returns `a // b`: the quotient, rounded down.

    >>> kf.jit(kf.floor_divide)(np.array([7, -7]), 3)
    array([ 2, -3])
    """
    return _divide_integers(_floor_divide, "floor_divide", a, b)


def divmod(a: Operand, b: Operand) -> tuple[Array, Array]:
    """Returns the pair `(a // b, a % b)`.

    >>> kf.jit(kf.divmod)(np.array([7, -7]), 3)
    (array([ 2, -3]), array([1, 2]))
    """
    return floor_divide(a, b), remainder(a, b)
