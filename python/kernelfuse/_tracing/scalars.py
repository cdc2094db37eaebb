"""Single numbers in registers: casts, type promotion, and the ops that functions are made of."""

from collections.abc import Callable, Sequence

from .._frameworks.rules import COMPARISONS, JaxRules, Strength, Type
from .._ir.dtypes import DType, bool_, float32, int64
from .._ir.errors import IntegerOutOfRange, TraceError
from .array import Array
from .operands import as_array, emit_constant
from .trace import current

_APPROXIMATE = {
    "arith.divf",
    "math.erf",
    "math.exp",
    "math.exp2",
    "math.expm1",
    "math.sqrt",
    "math.log",
    "math.log1p",
    "math.tanh",
}


def _saturate(x: Array, target: DType) -> Array:
    x = cast(x, x.dtype.wide)
    op = "fptosi" if target.kind == "i" else "fptoui"
    result = Array([current().emit(f"arith.{op} {x.parts[0]} : {x.type} to {target.mlir}")], target)
    for relation, bound, value in (
        ("ge", emit_constant(target.highest + 1, x.dtype), target.highest),
        ("le", emit_constant(target.lowest, x.dtype), target.lowest),
        ("ne", x, 0),
    ):
        is_beyond = compare(relation, x, bound)
        result = primitive("arith.select", is_beyond, emit_constant(value, target), result)
    return result


def _convert(value: str, source: DType, target: DType) -> str:
    def emit(op: str) -> str:
        return current().emit(f"arith.{op} {value} : {source.mlir} to {target.mlir}")

    def through(step: DType) -> str:
        return _convert(_convert(value, source, step), step, target)

    if source.mlir == target.mlir:
        return value
    if target is bool_:
        return compare("ne", Array([value], source), emit_constant(0, source)).parts[0]
    if source.kind == target.kind == "f":
        if source.bits == target.bits:
            return through(float32)
        return emit("extf" if source.bits < target.bits else "truncf")
    if target.kind == "f":
        return emit("sitofp" if source.kind == "i" else "uitofp")
    if source.kind == "f" and isinstance(current().rules, JaxRules):
        return _saturate(Array([value], source), target).parts[0]
    if source.kind == "f":
        # So a value out of a narrow type's range wraps, as it does in NumPy and PyTorch.
        if target.bits < 32 or (target.kind == "u" and target.bits < 64):
            return through(int64)
        return emit("fptosi" if target.kind == "i" else "fptoui")
    if source.bits > target.bits:
        return emit("trunci")
    return emit("extsi" if source.kind == "i" else "extui")


def cast(x: Array, dtype: DType, *, weak: bool = False) -> Array:
    saturates = x.dtype.rank == 2 and dtype.rank == 1 and isinstance(current().rules, JaxRules)
    if x.constant is not None and not saturates:
        return emit_constant(x.constant, dtype, weak=weak)
    if x.dtype is dtype:
        return Array(x.parts, dtype, weak=weak)
    keeps_both = dtype.kind == "c" or dtype is bool_
    parts = [_convert(part, x.dtype.part, dtype.part) for part in x.parts[: 1 + keeps_both]]
    if dtype is bool_ and len(parts) == 2:
        parts = [current().emit(f"arith.ori {parts[0]}, {parts[1]} : i1")]
    if dtype.kind == "c" and len(parts) == 1:
        parts += emit_constant(0, dtype.part).parts
    return Array(parts, dtype, weak=weak)


def promote(*operands: Array) -> Type:
    """Python's numbers decide only the kind, and arrays the width. All Python's give 64 bits."""
    types = {each.promotion for each in operands}
    if len(types) == 1:
        return types.pop()
    if all(each.weak for each in operands):
        return max((each.promotion for each in operands), key=lambda each: each.dtype.rank)
    return current().rules.promote(*(each.promotion for each in operands))


def result_type(*operands: object) -> DType:
    return promote(*map(as_array, operands)).dtype


def fits(x: Array, dtype: DType) -> bool:
    """Whether it is not one of Python's integers that the type cannot hold."""
    is_checked = x.weak and x.dtype.rank == dtype.rank == 1 and x.number is not None
    return not is_checked or dtype.holds(x.number)


def require_fit(x: Array, dtype: DType) -> None:
    if not fits(x, dtype):
        raise IntegerOutOfRange(f"{dtype} cannot hold {x.number}; cast to a wider type first")


def unify(*operands: Array, inexact: bool = False) -> list[Array]:
    dtype, weak = result_type(*operands), all(each.weak for each in operands)
    if inexact and dtype.rank < 2:
        dtype = as_array(0.0).dtype if weak else current().rules.inexact(dtype)
    for each in operands:
        require_fit(each, dtype)
    return [cast(each, dtype, weak=weak) for each in operands]


def _retype(x: Array, dtype: DType) -> Array:
    """As `cast`, but a constant stays one where the type holds it."""
    if (
        x.constant is None
        or dtype.kind in "bc"
        or not (dtype.rank == 2 or (x.dtype.rank == 1 and dtype.holds(x.constant)))
    ):
        return cast(x, dtype)
    return Array((), dtype, constant=x.constant)


def call_as_library(
    name: str, function: Callable[..., Array], operands: Sequence[Array], *, inexact: bool
) -> Array:
    """Casts the operands and the result as the library does for its function of this name."""
    rules, types = current().rules, tuple(each.promotion for each in operands)
    dtypes, result = rules.resolve(name, types, inexact=inexact)
    if result.dtype.wide is not result.dtype and rules.keeps_wide(name, types):
        dtypes = (result.dtype.wide,) * len(dtypes)
    for at, (x, dtype) in enumerate(zip(operands, dtypes, strict=True)):
        if rules.wraps_integers and name != "power":
            if not fits(x, dtype):
                require_fit(x, rules.integer)
        elif name in COMPARISONS and not fits(x, dtype):
            # The answer is the same for all elements.
            order = [as_array(int(x.number > 0)), as_array(int(x.number < 0))]
            return cast(function(*order[:: 1 - 2 * at]), bool_)
        else:
            require_fit(x, dtype)
    # A combiner's state may hold Python's integers, whose values nobody knows.
    if name in COMPARISONS and any(x.weak and x.number is None for x in operands):
        return function(*operands)
    made = cast(function(*map(_retype, operands, dtypes)), result.dtype)
    made.yields = result.strength is Strength.YIELDING
    return made


def primitive(op: str, *operands: Array, result: DType | None = None) -> Array:
    """One op on real operands of one type."""
    last = operands[-1]
    names = ", ".join(each.parts[0] for each in operands)
    trace = current()
    flags = " fastmath<afn>" if trace.fastmath and op in _APPROXIMATE else ""
    name = trace.emit(f"{op} {names}{flags} : {last.dtype.mlir}")
    return Array([name], result or last.dtype, weak=all(each.weak for each in operands))


def compare(relation: str, a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        predicate = "une" if relation == "ne" else "o" + relation
        return primitive(f"arith.cmpf {predicate},", a, b, result=bool_)
    sign = "" if relation in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
    return primitive(f"arith.cmpi {sign}{relation},", a, b, result=bool_)


def split_complex(x: Array) -> list[Array]:
    """Its parts, each as a real array."""
    shape = None if x.is_scalar else x.shape
    return [Array([part], x.dtype.part, shape, weak=x.weak) for part in x.parts]


def join_complex(real: Array, imaginary: Array) -> Array:
    """A complex array, of two parts with one shape and a type of 32 or 64 bits."""
    dtype = real.dtype.complex
    shape = None if real.is_scalar else real.shape
    return Array(real.parts + imaginary.parts, dtype, shape, weak=real.weak and imaginary.weak)


def by_kind(name: str, a: Array, b: Array, /, **ops: str) -> Array:
    """Each keyword lists the kinds of types that take its op."""
    a, b = unify(a, b)
    for kinds, op in ops.items():
        if a.dtype.kind in kinds:
            return primitive("arith." + op, a, b)
    raise TraceError(f"{name} does not take {a.dtype}; cast its operands first")


def any_complex(*operands: Array) -> bool:
    return any(each.dtype.kind == "c" for each in operands)


def partwise(function: Callable[..., Array], *operands: Array) -> Array:
    return join_complex(*map(function, *map(split_complex, unify(*operands))))
