"""Casts, the arithmetic operators and choices, as functions with NumPy's names."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from .._frameworks.rules import JaxRules, NumPyRules, Strength, TorchRules
from .._ir.dtypes import DType, as_dtype, bfloat16, bool_, float32
from .._ir.errors import TraceError
from .._ir.operators import ops
from .._ir.sizes import Shape
from .._ir.trees import flatten, flatten_like, unflatten
from .._tracing import replays
from .._tracing.array import Array, Operand
from .._tracing.emitting import concrete
from .._tracing.mapping import apply, elementwise
from .._tracing.operands import as_array
from .._tracing.scalars import (
    cast,
    fits,
    join_complex,
    primitive,
    promote,
    require_fit,
    result_type,
    split_complex,
    unify,
)
from .._tracing.trace import current
from .faults import report


def by_kind(name: str, a: Array, b: Array, /, **ops: str) -> Array:
    """Each keyword lists the kinds of types that take its op."""
    a, b = unify(a, b)
    for kinds, op in ops.items():
        if a.dtype.kind in kinds:
            return primitive("arith." + op, a, b)
    raise TraceError(f"{name} does not take {a.dtype}; cast its operands first")


def any_complex(*operands: Array) -> bool:
    return any(each.dtype.kind == "c" for each in operands)


def _partwise(function: Callable[..., Array], *operands: Array) -> Array:
    return join_complex(*map(function, *map(split_complex, unify(*operands))))


def astype(x: Operand, dtype: object, *, copy: bool = True) -> Array:
    """Returns `x` converted to `dtype`.

    `dtype` is a `kf.DType`, its name, or the same type in NumPy, PyTorch or JAX. With `copy=False`,
    the result is `x` itself if that already has the type.

    >>> kf.jit(lambda x: kf.astype(x, kf.int32))(np.array([1.9, -1.9]))
    array([ 1, -1], dtype=int32)
    """
    target = current().rules.canonical(as_dtype(dtype))
    if not isinstance(x, Array):
        return apply(lambda element: cast(element, target), [x])
    is_same = x.dtype is target and not x.weak
    if is_same and not (copy or x.yields):
        return x
    made = x.snapshot() if is_same else apply(lambda element: cast(element, target), [x])
    made.yields, made.is_box, made.is_own = False, x.is_box, x.is_own
    return made


def _bitcast(x: Array, dtype: DType) -> Array:
    if x.dtype.mlir == dtype.mlir or bool_ in (x.dtype, dtype):
        return cast(x, dtype)
    name = current().emit(f"arith.bitcast {x.parts[0]} : {x.dtype.mlir} to {dtype.mlir}")
    return Array([name], dtype)


def reinterpret(x: Array, dtype: DType) -> Array:
    """A view of the same bits as another type."""
    x = concrete(x)
    if (x.dtype.itemsize, x.dtype.part_count) != (dtype.itemsize, dtype.part_count):
        raise TraceError(
            f"{x.dtype} cannot be viewed as {dtype}; give a real type of the same size, and take "
            "wider elements apart with shifts, or with .real and .imag"
        )

    def convert(whole: Array, target: DType) -> Array:
        return apply(lambda element: _bitcast(element, target), [whole])

    view = x.make_view(
        lambda base: convert(base, dtype),
        lambda _, new: convert(new, x.dtype),
        replay=replays.method("view", current().framework.spell(dtype))
        if dtype is not bfloat16
        else None,
    )
    view.yields = False
    return view


@elementwise
def make_complex(real: Array, imaginary: Array, /) -> Array:
    """Returns `real + 1j * imaginary` for two real arrays. The result is at least complex64.

    >>> kf.jit(kf.make_complex)(np.array([1.0, 2.0]), np.array([3.0, -4.0]))
    array([1.+3.j, 2.-4.j])
    """
    if any_complex(real, imaginary):
        raise TraceError("the parts of a complex number must be real; take their .real")
    parts = unify(real, imaginary, inexact=True)
    return join_complex(*(cast(each, float32) if each.dtype.bits < 32 else each for each in parts))


def _double(strides: Shape) -> Shape:
    return tuple(2 * each for each in strides)


def real(x: Operand) -> Array:
    """Returns a view of the real part of each element.

    >>> kf.jit(kf.real)(np.array([1 + 3j, 2 - 4j]))
    array([1., 2.])
    """
    if not isinstance(x, Array):
        return apply(lambda z: split_complex(z)[0], [x])
    if x.dtype.kind != "c":
        return x
    return x.make_view(
        lambda z: split_complex(z)[0],
        lambda z, new: join_complex(new, split_complex(z)[1]),
        _double,
        replay=replays.attribute("real"),
    )


def imag(x: Operand) -> Array:
    """Returns a view of the imaginary part of each element, or zeros if `x` is real.

    >>> kf.jit(kf.imag)(np.array([1 + 3j, 2 - 4j]))
    array([ 3., -4.])
    """
    if not isinstance(x, Array) or x.dtype.kind != "c":
        return apply(
            lambda z: split_complex(z)[1] if any_complex(z) else cast(as_array(0), z.dtype), [x]
        )
    return x.make_view(
        lambda z: split_complex(z)[1],
        lambda z, new: join_complex(split_complex(z)[0], new),
        _double,
        replay=replays.attribute("imag"),
    )


@elementwise
def conj(x: Array, /) -> Array:
    """Returns the complex conjugate of each element.

    >>> kf.jit(kf.conj)(np.array([1 + 3j, 2 - 4j]))
    array([1.-3.j, 2.+4.j])
    """
    return join_complex(x.real, -x.imag) if any_complex(x) else x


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
        return _partwise(negative, x)
    return primitive("arith.negf", x) if x.dtype.kind == "f" else subtract(False, x)


@elementwise
def add(a: Array, b: Array, /) -> Array:
    """Returns `a + b`, elementwise.

    >>> kf.jit(kf.add)(np.array([1, 2]), 10)
    array([11, 12])
    """
    if any_complex(a, b):
        return _partwise(add, a, b)
    return by_kind("add", a, b, f="addf", iu="addi", b="ori")


@elementwise
def subtract(a: Array, b: Array, /) -> Array:
    """Returns `a - b`, elementwise.

    >>> kf.jit(kf.subtract)(np.array([5, 7]), 2)
    array([3, 5])
    """
    if any_complex(a, b):
        return _partwise(subtract, a, b)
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


@elementwise
def maximum(a: Array, b: Array, /) -> Array:
    """Returns the larger of `a` and `b` elementwise, or NaN where either is NaN.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.maximum)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([ 3.,  5., nan])
    """
    return by_kind("maximum", a, b, f="maximumf", i="maxsi", u="maxui", b="ori")


@elementwise
def minimum(a: Array, b: Array, /) -> Array:
    """Returns the smaller of `a` and `b` elementwise, or NaN where either is NaN.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.minimum)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([ 1.,  3., nan])
    """
    return by_kind("minimum", a, b, f="minimumf", i="minsi", u="minui", b="andi")


@elementwise
def fmax(a: Array, b: Array, /) -> Array:
    """Returns the larger of `a` and `b` elementwise. Where one is NaN, it returns the other.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.fmax)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([3., 5., 3.])
    """
    return by_kind("fmax", a, b, f="maxnumf", i="maxsi", u="maxui", b="ori")


@elementwise
def fmin(a: Array, b: Array, /) -> Array:
    """Returns the smaller of `a` and `b` elementwise. Where one is NaN, it returns the other.

    Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.fmin)(np.array([1.0, 5.0, np.nan]), 3.0)
    array([1., 3., 3.])
    """
    return by_kind("fmin", a, b, f="minnumf", i="minsi", u="minui", b="andi")


def _clip(x: Array, *bounds: Array, has_min: bool, has_max: bool) -> Array:
    rules, common = current().rules, promote(x, *bounds)
    steps = [(maximum, -1)] * has_min + [(minimum, 1)] * has_max
    result = cast(x, common.dtype, weak=common.strength is Strength.NUMBER)
    for (limit, side), bound in zip(steps, bounds, strict=True):
        # NumPy passes over a bound that no element can be beyond.
        is_numpy = isinstance(rules, NumPyRules) and x.dtype.rank == 1
        if is_numpy and not fits(bound, x.dtype) and bound.number * side > 0:
            continue
        require_fit(bound, rules.integer if isinstance(rules, JaxRules) else common.dtype)
        limited = limit(result, cast(bound, common.dtype, weak=result.weak))
        # At a bound, PyTorch gives x the whole slope, and not the half of a tie.
        result = where(limited == result, result, limited) if current().recordings else limited
    result.yields = common.strength is Strength.YIELDING
    return result


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Returns `x` limited to the range from `min` to `max`. A bound of None sets no limit.

    >>> kf.jit(kf.clip)(np.array([-5, 2, 9]), 0, 4)
    array([0, 2, 4])
    """
    function = functools.partial(_clip, has_min=min is not None, has_max=max is not None)
    return apply(function, [x, *(each for each in (min, max) if each is not None)])


@elementwise
def _choose(condition: Array, a: Array, b: Array) -> Array:
    yields = promote(a, b).strength is Strength.YIELDING
    if any_complex(a, b):
        chosen = _partwise(lambda p, q: where(condition, p, q), a, b)
    else:
        a, b = unify(a, b)
        chosen = primitive("arith.select", cast(condition, bool_, weak=a.weak), a, b)
    chosen.yields = yields
    return chosen


_State = TypeVar("_State", tuple[Array, ...], dict[Any, Array])


@overload
def where(condition: Operand, a: _State, b: _State) -> _State: ...
@overload
def where(condition: Operand, a: Operand, b: Operand) -> Array: ...
def where(condition: Operand, a: Any, b: Any) -> Any:
    """Returns the element of `a` where `condition` is true, and that of `b` elsewhere.

    In the `combine` function of `kf.scan` or `kf.reduce`, `a` and `b` may be whole states: tuples,
    lists or dicts of the same structure. NumPy's form with one argument is not supported, because
    its shape depends on the data; use `kf.compact`.

    >>> kf.jit(lambda x: kf.where(x > 0, x, 0))(np.array([3, -1, 4]))
    array([3, 0, 4])
    """
    are_trees = all(isinstance(each, tuple | list | dict) for each in (a, b))
    if are_trees and current().in_body and isinstance(condition, Array):
        leaves, structure = flatten(a)
        pairs = zip(leaves, flatten_like(structure, b, "the other choice"), strict=True)
        return unflatten(structure, (_choose(condition, *pair) for pair in pairs))
    chosen = _choose(condition, a, b)
    if isinstance(chosen, Array):
        chosen.is_box = not current().in_body
    return chosen


def select(
    condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0
) -> Array:
    """Returns, for each element, the choice whose condition is the first to be true.

    `condlist` and `choicelist` have the same length. Where no condition is true, the result is
    `default`.

    >>> kf.jit(lambda x: kf.select([x < 0, x < 10], [-x, x], 99))(np.array([-3, 5, 20]))
    array([ 3,  5, 99])
    """
    if (count := len(condlist)) != len(choicelist):
        raise TraceError(
            f"there are {count} conditions and {len(choicelist)} choices; give one for each"
        )

    def choose(*elements: Array) -> Array:
        *choices, chosen = unify(*elements[count:])
        for at in reversed(range(count)):
            chosen = where(elements[at], choices[at], chosen)
        return chosen

    return apply(choose, [*condlist, *choicelist, default])
