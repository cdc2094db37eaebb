"""Single numbers in registers: casts, type promotion, and the ops that functions are made of."""

import functools

from ._array import Array, as_array, emit_constant
from ._dtypes import DType, bool_, complex64, float32, int64
from ._errors import TraceError
from ._trace import current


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
    if source.kind == "f":
        # So a value out of a narrow type's range wraps, as it does in NumPy and PyTorch.
        if target.bits < 32 or (target.kind == "u" and target.bits < 64):
            return through(int64)
        return emit("fptosi" if target.kind == "i" else "fptoui")
    if source.bits > target.bits:
        return emit("trunci")
    return emit("extsi" if source.kind == "i" else "extui")


def cast(x: Array, dtype: DType, *, weak: bool = False) -> Array:
    if x.constant is not None:
        return emit_constant(x.constant, dtype, weak=weak)
    keeps_both = dtype.kind == "c" or dtype is bool_
    parts = [_convert(part, x.dtype.part, dtype.part) for part in x.parts[: 1 + keeps_both]]
    if dtype is bool_ and len(parts) == 2:
        parts = [current().emit(f"arith.ori {parts[0]}, {parts[1]} : i1")]
    if dtype.kind == "c" and len(parts) == 1:
        parts += emit_constant(0, dtype.part).parts
    return Array(parts, dtype, weak=weak)


def result_type(*operands: object) -> DType:
    """Python's numbers decide only the kind, and arrays the width. All Python's give 64 bits."""
    rules, arrays = current().rules, [as_array(each) for each in operands]
    strong = [each.dtype for each in arrays if not each.weak]
    highest = max((each.dtype for each in arrays if each.weak), key=lambda d: d.rank, default=bool_)
    if not strong:
        return highest
    dtype = functools.reduce(rules.promote, strong)
    if highest.rank <= dtype.rank:
        return dtype
    return rules.promote(dtype, complex64) if dtype.kind == "f" else rules.default(highest)


def fits(x: Array, dtype: DType) -> bool:
    return dtype.rank != 1 or not isinstance(x.constant, int) or dtype.holds(x.constant)


def require_fit(x: Array, dtype: DType) -> None:
    if not fits(x, dtype):
        raise TraceError(f"{dtype} cannot hold {x.constant}; cast to a wider type first")


def unify(*operands: Array, inexact: bool = False) -> list[Array]:
    dtype, weak = result_type(*operands), all(each.weak for each in operands)
    if inexact and dtype.rank < 2:
        dtype = as_array(0.0).dtype if weak else current().rules.floating
    for each in operands:
        require_fit(each, dtype)
    return [cast(each, dtype, weak=weak) for each in operands]


def primitive(op: str, *operands: Array, result: DType | None = None) -> Array:
    """One op on real operands of one type."""
    last = operands[-1]
    names = ", ".join(each.parts[0] for each in operands)
    name = current().emit(f"{op} {names} : {last.dtype.mlir}")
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
    dtype = current().rules.promote(real.dtype, complex64)
    shape = None if real.is_scalar else real.shape
    return Array(real.parts + imaginary.parts, dtype, shape, weak=real.weak and imaginary.weak)
