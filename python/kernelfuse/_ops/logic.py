"""Comparisons, and logical and bitwise operators."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._ir.dtypes import DTYPES, as_dtype, bool_, int64, uint64
from .._ir.errors import TraceError
from .._ir.sizes import Number
from .._ir.trees import flatten
from .._tracing.array import Array, Operand
from .._tracing.components import MAX_TABLE_ELEMENTS
from .._tracing.mapping import apply, elementwise, own_types
from .._tracing.operands import as_array
from .._tracing.scalars import (
    any_complex,
    by_kind,
    cast,
    compare,
    fits,
    primitive,
    result_type,
    split_complex,
    unify,
)
from .selection import where


def _compare(relation: str, a: Array, b: Array) -> Array:
    if any_complex(a, b):
        if relation not in ("eq", "ne"):
            raise TraceError("complex numbers have no order; compare their parts or their abs")
        parts = map(split_complex, unify(a, b))
        first, second = map(functools.partial(_compare, relation), *parts)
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


@elementwise
def equal(a: Array, b: Array, /) -> Array:
    """Returns `a == b`, elementwise.

    >>> kf.jit(kf.equal)(np.array([1, 2, 3]), 2)
    array([False,  True, False])
    """
    return _compare("eq", a, b)


@elementwise
def not_equal(a: Array, b: Array, /) -> Array:
    """Returns `a != b`, elementwise.

    >>> kf.jit(kf.not_equal)(np.array([1, 2, 3]), 2)
    array([ True, False,  True])
    """
    return _compare("ne", a, b)


@elementwise
def less(a: Array, b: Array, /) -> Array:
    """Returns `a < b`, elementwise. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.less)(np.array([1, 2, 3]), 2)
    array([ True, False, False])
    """
    return _compare("lt", a, b)


@elementwise
def less_equal(a: Array, b: Array, /) -> Array:
    """Returns `a <= b`, elementwise. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.less_equal)(np.array([1, 2, 3]), 2)
    array([ True,  True, False])
    """
    return _compare("le", a, b)


@elementwise
def greater(a: Array, b: Array, /) -> Array:
    """Returns `a > b`, elementwise. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.greater)(np.array([1, 2, 3]), 2)
    array([False, False,  True])
    """
    return _compare("gt", a, b)


@elementwise
def greater_equal(a: Array, b: Array, /) -> Array:
    """Returns `a >= b`, elementwise. Unlike NumPy's, it rejects complex numbers.

    >>> kf.jit(kf.greater_equal)(np.array([1, 2, 3]), 2)
    array([False,  True,  True])
    """
    return _compare("ge", a, b)


def isin(element: Operand, test_elements: Any, *, invert: bool = False) -> Array:
    """Returns whether each element is one of `test_elements`, or with `invert` whether it is not.

    Unlike in NumPy, `test_elements` must be at most 1,024 constant numbers, in a list or a NumPy
    array. A traced array is rejected.

    >>> kf.jit(lambda x: kf.isin(x, [2, 3, 5]))(np.array([1, 2, 5]))
    array([False,  True,  True])
    """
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


def _logical(op: str, a: Operand, b: Operand) -> Array:
    return apply(lambda p, q: primitive(op, cast(p, bool_), cast(q, bool_)), [a, b])


def logical_and(a: Operand, b: Operand, /) -> Array:
    """Returns whether both `a` and `b` are nonzero, elementwise.

    >>> kf.jit(kf.logical_and)(np.array([0, 0, 2]), np.array([0, 1, 1]))
    array([False, False,  True])
    """
    return _logical("arith.andi", a, b)


def logical_or(a: Operand, b: Operand, /) -> Array:
    """Returns whether at least one of `a` and `b` is nonzero, elementwise.

    >>> kf.jit(kf.logical_or)(np.array([0, 0, 2]), np.array([0, 1, 1]))
    array([False,  True,  True])
    """
    return _logical("arith.ori", a, b)


def logical_xor(a: Operand, b: Operand, /) -> Array:
    """Returns whether exactly one of `a` and `b` is nonzero, elementwise.

    >>> kf.jit(kf.logical_xor)(np.array([0, 0, 2]), np.array([0, 1, 1]))
    array([False,  True, False])
    """
    return _logical("arith.xori", a, b)


@own_types
def logical_not(x: Array, /) -> Array:
    """Returns whether each element is zero or false.

    >>> kf.jit(kf.logical_not)(np.array([0, 2]))
    array([ True, False])
    """
    return ~cast(x, bool_)


@elementwise
def bitwise_and(a: Array, b: Array, /) -> Array:
    """Returns `a & b`, for integers or booleans.

    >>> kf.jit(kf.bitwise_and)(np.array([0b110, 0b101]), 0b011)
    array([2, 1])
    """
    return by_kind("bitwise and", a, b, biu="andi")


@elementwise
def bitwise_or(a: Array, b: Array, /) -> Array:
    """Returns `a | b`, for integers or booleans.

    >>> kf.jit(kf.bitwise_or)(np.array([0b110, 0b001]), 0b011)
    array([7, 3])
    """
    return by_kind("bitwise or", a, b, biu="ori")


@elementwise
def bitwise_xor(a: Array, b: Array, /) -> Array:
    """Returns `a ^ b`, for integers or booleans.

    >>> kf.jit(kf.bitwise_xor)(np.array([0b110, 0b001]), 0b011)
    array([5, 2])
    """
    return by_kind("bitwise xor", a, b, biu="xori")


@elementwise
def invert(x: Array, /) -> Array:
    """Returns `~x`, which flips every bit of an integer or a boolean.

    >>> kf.jit(kf.invert)(np.array([0, 15], np.uint8))
    array([255, 240], dtype=uint8)
    """
    return by_kind("invert", x, cast(as_array(-1), x.dtype, weak=x.weak), biu="xori")


def _is_oversized(count: Array) -> Array:
    return cast(count, DTYPES[f"uint{count.dtype.bits}"], weak=count.weak) >= count.dtype.bits


@elementwise
def left_shift(a: Array, b: Array, /) -> Array:
    """Returns `a << b`, for integers. A shift by the type's width or more returns 0.

    >>> kf.jit(kf.left_shift)(np.array([1, 3, 1]), np.array([3, 1, 64]))
    array([8, 6, 0])
    """
    a, b = unify(a, b)
    shifted = by_kind("a shift", a, b, iu="shli")
    return where(_is_oversized(b), 0, shifted)


@elementwise
def right_shift(a: Array, b: Array, /) -> Array:
    """Returns `a >> b`, for integers. A negative `a` stays negative, however far it is shifted.

    >>> kf.jit(kf.right_shift)(np.array([20, -20]), 2)
    array([ 5, -5])
    """
    a, b = unify(a, b)
    if a.dtype.kind == "i":
        return primitive("arith.shrsi", a, where(_is_oversized(b), a.dtype.bits - 1, b))
    shifted = by_kind("a shift", a, b, u="shrui")
    return where(_is_oversized(b), 0, shifted)
