"""The operators, as functions with NumPy's names."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from .._frameworks.rules import COMPARISONS, JaxRules, NumPyRules, Strength, TorchRules
from .._ir.dtypes import DTYPES, DType, as_dtype, bfloat16, bool_, float32, int64, uint64
from .._ir.errors import TraceError, checks_arguments
from .._ir.operators import ops
from .._ir.sizes import Number, Shape
from .._ir.trees import flatten, flatten_like, unflatten
from .._tracing import replays
from .._tracing.array import Array, Operand
from .._tracing.components import MAX_TABLE_ELEMENTS
from .._tracing.emitting import concrete
from .._tracing.mapping import apply, elementwise, lift, own_types
from .._tracing.operands import as_array
from .._tracing.scalars import (
    cast,
    compare,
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


def _by_kind(name: str, a: Array, b: Array, /, **ops: str) -> Array:
    """Each keyword lists the kinds of types that take its op."""
    a, b = unify(a, b)
    for kinds, op in ops.items():
        if a.dtype.kind in kinds:
            return primitive("arith." + op, a, b)
    raise TraceError(f"{name} does not take {a.dtype}; cast its operands first")


def _is_complex(*operands: Array) -> bool:
    return any(each.dtype.kind == "c" for each in operands)


def _partwise(function: Callable[..., Array], *operands: Array) -> Array:
    return join_complex(*map(function, *map(split_complex, unify(*operands))))


def astype(x: Operand, dtype: object, *, copy: bool = True) -> Array:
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
def make_complex(real: Array, imaginary: Array) -> Array:
    """A complex number from its parts."""
    if _is_complex(real, imaginary):
        raise TraceError("the parts of a complex number must be real; take their .real")
    parts = unify(real, imaginary, inexact=True)
    return join_complex(*(cast(each, float32) if each.dtype.bits < 32 else each for each in parts))


def _double(strides: Shape) -> Shape:
    return tuple(2 * each for each in strides)


def real(x: Operand) -> Array:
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
    if not isinstance(x, Array) or x.dtype.kind != "c":
        return apply(
            lambda z: split_complex(z)[1] if _is_complex(z) else cast(as_array(0), z.dtype), [x]
        )
    return x.make_view(
        lambda z: split_complex(z)[1],
        lambda z, new: join_complex(split_complex(z)[0], new),
        _double,
        replay=replays.attribute("imag"),
    )


@elementwise
def conj(x: Array) -> Array:
    return join_complex(x.real, -x.imag) if _is_complex(x) else x


@elementwise
def positive(x: Array) -> Array:
    return x


@elementwise
def negative(x: Array) -> Array:
    if _is_complex(x):
        return _partwise(negative, x)
    return primitive("arith.negf", x) if x.dtype.kind == "f" else subtract(False, x)


@elementwise
def add(a: Array, b: Array) -> Array:
    if _is_complex(a, b):
        return _partwise(add, a, b)
    return _by_kind("add", a, b, f="addf", iu="addi", b="ori")


@elementwise
def subtract(a: Array, b: Array) -> Array:
    if _is_complex(a, b):
        return _partwise(subtract, a, b)
    return _by_kind("subtract", a, b, f="subf", iu="subi")


def _multiply(a: Array, b: Array) -> Array:
    if not _is_complex(a, b):
        return _by_kind("multiply", a, b, f="mulf", iu="muli", b="andi")
    (p, q), (r, s) = map(split_complex, unify(a, b))
    if not _is_complex(b):
        return join_complex(p * r, q * r)
    return (
        join_complex(p * r - q * s, p * s + q * r) if _is_complex(a) else join_complex(p * r, p * s)
    )


def multiply(a: Operand, b: Operand) -> Array:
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
def divide(a: Array, b: Array) -> Array:
    if not _is_complex(a, b):
        return primitive("arith.divf", *unify(a, b, inexact=True))
    (p, q), (r, s) = map(split_complex, unify(a, b))
    if not _is_complex(b):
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
def fmod(a: Array, b: Array) -> Array:
    """The remainder with the sign of `a`."""
    rest = _by_kind("fmod", a, b, f="remf", i="remsi", u="remui")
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
    """The remainder with the sign of `b`."""
    return _divide_integers(_remainder, "remainder", a, b)


def _divide_exactly(a: Array, b: Array) -> Array:
    """For a quotient that is then rounded to a whole number."""
    with current().approximating(False):
        quotient: Array = a / b
    return quotient


@elementwise
def truncate_divide(a: Array, b: Array) -> Array:
    """The quotient, rounded towards zero."""
    if result_type(a, b).kind == "f":
        return primitive("math.trunc", _divide_exactly(a, b))
    return _by_kind("a division", a, b, i="divsi", u="divui")


def _divide_trivially(a: Array, b: Array) -> Array:
    """By 0 or -1. By 0, NumPy gives 0, and XLA all ones before they are rounded down."""
    a, b = unify(a, b)
    if not isinstance(current().rules, JaxRules):
        return a * b
    ones = cast(as_array(-1), a.dtype)
    return where(b == 0, ones - (a != 0) if a.dtype.kind == "i" else ones, a * b)


def _floor_divide(a: Array, b: Array) -> Array:
    if result_type(a, b).kind != "f":
        quotient = _by_kind("floor_divide", a, b, i="floordivsi", u="divui")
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
    return _divide_integers(_floor_divide, "floor_divide", a, b)


def divmod(a: Operand, b: Operand) -> tuple[Array, Array]:
    return floor_divide(a, b), remainder(a, b)


@elementwise
def maximum(a: Array, b: Array) -> Array:
    return _by_kind("maximum", a, b, f="maximumf", i="maxsi", u="maxui", b="ori")


@elementwise
def minimum(a: Array, b: Array) -> Array:
    return _by_kind("minimum", a, b, f="minimumf", i="minsi", u="minui", b="andi")


@elementwise
def fmax(a: Array, b: Array) -> Array:
    """Ignores a NaN."""
    return _by_kind("fmax", a, b, f="maxnumf", i="maxsi", u="maxui", b="ori")


@elementwise
def fmin(a: Array, b: Array) -> Array:
    """Ignores a NaN."""
    return _by_kind("fmin", a, b, f="minnumf", i="minsi", u="minui", b="andi")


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
    function = functools.partial(_clip, has_min=min is not None, has_max=max is not None)
    return apply(function, [x, *(each for each in (min, max) if each is not None)])


@elementwise
def _choose(condition: Array, a: Array, b: Array) -> Array:
    yields = promote(a, b).strength is Strength.YIELDING
    if _is_complex(a, b):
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
@checks_arguments
def where(condition: Operand, a: Any, b: Any) -> Any:
    """`a` where the condition holds, and else `b`. In a combiner, they may be whole states."""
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
    """The choice of the first condition that holds."""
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


def isin(element: Operand, test_elements: Any, *, invert: bool = False) -> Array:
    """Whether each element is among a few constants."""
    if any(isinstance(each, Array | Number | str | bytes) for each in flatten(test_elements)[0]):
        raise TraceError(
            "isin takes a list or a NumPy array of constant numbers; give characters as "
            "list(b'...'), or write (x[..., None] == values).any(-1)"
        )
    table = np.ravel(test_elements)
    if table.size > MAX_TABLE_ELEMENTS:
        raise TraceError(
            f"isin compares with {table.size} numbers, and the limit is {MAX_TABLE_ELEMENTS}; "
            "index a table of booleans instead"
        )

    def find(x: Array) -> Array:
        values = list(table)
        # Integers then compare in the element's own width.
        if x.dtype.rank == as_dtype(table.dtype).rank == 1:
            values = list(filter(x.dtype.holds, table.tolist()))
        found = functools.reduce(bitwise_or, (x == each for each in values), as_array(False))
        return ~found if invert else found

    return apply(find, [element])


def _comparison(name: str, relation: str) -> Callable[[Operand, Operand], Array]:
    def function(a: Array, b: Array) -> Array:
        if _is_complex(a, b):
            if relation not in ("eq", "ne"):
                raise TraceError("complex numbers have no order; compare their parts or their abs")
            first, second = map(function, *map(split_complex, unify(a, b)))
            return first & second if relation == "eq" else first | second
        if {a.dtype, b.dtype} == {int64, uint64} and not (a.weak or b.weak):
            is_negative = (a if a.dtype is int64 else b) < 0
            by_sign = relation in (("ne", "lt", "le") if a.dtype is int64 else ("ne", "gt", "ge"))
            return where(is_negative, by_sign, compare(relation, cast(a, uint64), cast(b, uint64)))
        dtype = result_type(a, b)
        if dtype.rank == 1 and any(
            x.weak and (x.constant is None or not fits(x, dtype)) for x in (a, b)
        ):
            a, b = (cast(each, dtype if dtype.bits == 64 else int64) for each in (a, b))
        return compare(relation, *unify(a, b))

    return lift(function, name)


equal, not_equal, less, less_equal, greater, greater_equal = map(
    _comparison, COMPARISONS, ("eq", "ne", "lt", "le", "gt", "ge")
)


def _bitwise(op: str) -> Callable[[Operand, Operand], Array]:
    return lift(lambda a, b: _by_kind(f"bitwise {op}", a, b, biu=op + "i"), f"bitwise_{op}")


def _logical(op: str) -> Callable[[Operand, Operand], Array]:
    return elementwise(lambda a, b: primitive(f"arith.{op}i", cast(a, bool_), cast(b, bool_)))


bitwise_and, bitwise_or, bitwise_xor = map(_bitwise, ("and", "or", "xor"))
logical_and, logical_or, logical_xor = map(_logical, ("and", "or", "xor"))


@elementwise
def invert(x: Array) -> Array:
    return _by_kind("invert", x, cast(as_array(-1), x.dtype, weak=x.weak), biu="xori")


@own_types
def logical_not(x: Array) -> Array:
    return ~cast(x, bool_)


def _is_oversized(count: Array) -> Array:
    return cast(count, DTYPES[f"uint{count.dtype.bits}"], weak=count.weak) >= count.dtype.bits


@elementwise
def left_shift(a: Array, b: Array) -> Array:
    a, b = unify(a, b)
    shifted = _by_kind("a shift", a, b, iu="shli")
    return where(_is_oversized(b), 0, shifted)


@elementwise
def right_shift(a: Array, b: Array) -> Array:
    a, b = unify(a, b)
    if a.dtype.kind == "i":
        return primitive("arith.shrsi", a, where(_is_oversized(b), a.dtype.bits - 1, b))
    shifted = _by_kind("a shift", a, b, u="shrui")
    return where(_is_oversized(b), 0, shifted)
