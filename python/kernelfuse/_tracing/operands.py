"""Makes traced arrays of numbers, lists and constant tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._frameworks.known import find_framework
from .._frameworks.rules import NumPyRules, TorchRules
from .._ir.dtypes import DType, as_dtype, bool_, complex128, float64, int64, uint64
from .._ir.errors import IntegerOutOfRange, TraceError
from .._ir.operators import ops
from .._ir.sizes import Number
from .._ir.trees import flatten
from .._ir.writer import literal, tensor_type
from .array import Array, advise_on_assigning
from .trace import current

MAX_CONSTANT_ELEMENTS = 1 << 16


def _list_parts(value: complex, dtype: DType) -> tuple[float, ...]:
    return (value.real, value.imag) if dtype.kind == "c" else (value.real,)


def emit_constant(value: complex, dtype: DType, *, weak: bool = False) -> Array:
    if dtype.rank == 1 and not isinstance(value, int) and not math.isfinite(value.real):
        raise IntegerOutOfRange(f"{dtype} cannot hold {value}; use a floating type")
    suffix = "" if dtype is bool_ else f" : {dtype.mlir}"
    numbers = (value != 0,) if dtype is bool_ else _list_parts(value, dtype)
    emit = current().emit
    parts = [emit(f"arith.constant {literal(each, dtype)}{suffix}") for each in numbers]
    return Array(parts, dtype, weak=weak)


def _emit_dense(values: NDArray[Any], dtype: DType) -> Array:
    if values.size > MAX_CONSTANT_ELEMENTS:
        raise TraceError(
            f"an array of {values.size} elements is not an argument, and a constant holds at most "
            f"{MAX_CONSTANT_ELEMENTS}; pass it as an argument"
        )

    def spell(nested: Any) -> str:
        if isinstance(nested, list):
            return f"[{', '.join(map(spell, nested))}]"
        return literal(nested, dtype)

    planes = (values.real, values.imag) if dtype.kind == "c" else (values,)
    texts = (spell(plane.tolist()) if values.size else "" for plane in planes)
    type_ = tensor_type(values.shape, dtype)
    parts = [current().emit(f"arith.constant dense<{t}> : {type_}", outside=True) for t in texts]
    return Array(parts, dtype, values.shape)


def _from_number(x: Number) -> Array:
    trace, like = current(), as_array(x.hint)
    trace.sizes.require_own(x)
    if like.dtype.kind == "c":
        parts = [as_array(each) for each in (x.real, x.imag)]
        made = Array([each.parts[0] for each in parts], like.dtype, weak=like.weak)
    elif type(x.hint) is int and not int64.holds(x.hint):
        return as_array(x.fix())
    else:
        passed = Array([trace.number(x)], int64 if like.dtype.rank == 1 else float64)
        own = as_dtype(x.dtype) if isinstance(x.hint, np.generic) else like.dtype
        made = ops.cast(ops.cast(passed, own), like.dtype, weak=like.weak)
    made.number = x
    return made


def _from_tensor(value: Any) -> Array:
    """One that the function has made with its library, or has got as a constant."""
    owner = find_framework(value)
    assert owner
    values = owner.to_numpy(value)
    dtype = current().rules.canonical(as_dtype(value.dtype))
    made = _emit_dense(values, dtype) if values.ndim else Array((), dtype, constant=values.item())
    made.yields = owner.is_weak(value)
    return made


def as_array(value: object) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, Number):
        return _from_number(value)
    if isinstance(value, np.generic) and not isinstance(current().rules, TorchRules):
        return Array((), current().rules.canonical(as_dtype(value.dtype)), constant=value.item())
    if isinstance(value, np.number | np.bool_):
        return as_array(float(value) if isinstance(value, np.bool_) else value.item())
    if isinstance(value, int) and not int64.holds(value):
        return Array((), uint64 if uint64.holds(value) else int64, weak=True, constant=value)
    for kind, dtype in ((bool, bool_), (int, int64), (float, float64), (complex, complex128)):
        if isinstance(value, kind):
            return Array((), dtype, weak=True, constant=value)
    if find_framework(value) and getattr(value, "dtype", None) != np.dtype(object):
        return _from_tensor(value)
    if isinstance(value, list | tuple):
        if any(isinstance(leaf, Array | Number) for leaf in flatten(value)[0]):
            stacked: Array = ops.stack_arrays(value)
            return stacked
        dense = np.asarray(value)
        dtype, rules = as_dtype(dense.dtype), current().rules
        is_plain = type(rules) is not NumPyRules and dtype in (int64, float64, complex128)
        return _emit_dense(dense, rules.default(dtype) if is_plain else dtype)
    if isinstance(value, np.ndarray) and current().in_body:
        raise TraceError(
            "this function does not take a combiner's vectors and matrices; index them, and join "
            "the numbers with kernelfuse.stack"
        )
    remedy = "pass it as an argument" if hasattr(value, "shape") else "give an array or a number"
    if isinstance(value, str | bytes | bytearray):
        remedy = "give a character as ord(c), and text as numpy.frombuffer(data, numpy.uint8)"
    raise TraceError(f"a {type(value).__name__} cannot be used as an operand here; {remedy}")


def require_traced(target: Any) -> Array:
    """For what is about to be changed in place."""
    if not isinstance(target, Array):
        raise TraceError(
            f"an array that is not traced cannot take traced values; {advise_on_assigning()}"
        )
    if not target.is_mutable:
        raise TraceError(
            "an array is changed in place, which JAX does not allow; write x = x.at[i].set(values)"
        )
    if target.is_element and not current().in_body:
        raise TraceError("a NumPy scalar cannot be assigned to; make a new one")
    return target
