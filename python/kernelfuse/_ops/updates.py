"""Changes in place: assignments to subscripts, operators, a ufunc's `at`, and JAX's `x.at`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._frameworks.rules import JaxRules, NumPyRules, TorchRules
from .._ir.dtypes import DType, bool_, float64
from .._ir.errors import IntegerOutOfRange, TraceError, checks_arguments
from .._ir.sizes import Number
from .._ir.trees import flatten
from .._tracing.array import Array, Operand
from .._tracing.emitting import as_tensor
from .._tracing.operands import as_array, require_traced
from .._tracing.scalars import cast, require_fit, result_type
from .._tracing.trace import current
from .addressing import scatter
from .casts import astype
from .combiners import COMBINERS, Combiner
from .faults import report
from .indexing import select
from .rounding import trunc
from .selection import where
from .views import broadcast_to, reshape, with_size


def assign_result(target: Array, result: Array) -> None:
    """As an operator in place, or a ufunc's `out`, does."""
    if not current().rules.takes_in_place(result.dtype, target.dtype):
        raise TraceError(f"{target.dtype} cannot take {result.dtype} in place; cast it first")
    target.assign(result)


def convert(value: Operand, dtype: DType) -> Array:
    """One of Python's numbers must fit an integer type, where an array's elements wrap."""
    rules = current().rules
    is_list = isinstance(value, list | tuple) and isinstance(rules, NumPyRules) and dtype.rank == 1
    if is_list and not any(isinstance(each, Array | Number) for each in flatten(value)[0]):
        value = np.array(value, dtype.name)
    x = as_array(value)
    if x.weak and x.dtype.kind == "c" and dtype.kind not in "bc":
        raise TraceError(f"{dtype} cannot hold a complex number; assign its .real")
    if x.weak and x.number is not None and dtype.rank == 1 and not isinstance(rules, JaxRules):
        is_negated = isinstance(rules, TorchRules) and x.dtype.rank == 1 and dtype.kind == "u"
        x = as_array(math.trunc(x.number))
        require_fit(as_array(abs(x.number)) if is_negated else x, dtype)
    return astype(x, dtype)


def _combine_at(x: Array, key: Any, value: Operand, combiner: Combiner) -> None:
    """NumPy combines in the wider type, and narrows after each step."""
    new = as_tensor(value)
    wide = result_type(x, new) if isinstance(current().rules, NumPyRules) else x.dtype
    view, indices, axis = select(x, key)
    if wide is x.dtype or not combiner.selects or x.dtype.rank > 1:
        _put(view, indices, axis, astype(new, x.dtype), combiner)
        return
    # What wins and then does not fit makes the result depend on the order.
    is_max = combiner.name == "max"
    edge = x.dtype.lowest if is_max else x.dtype.highest
    new = combiner(astype(new, wide), astype(edge, wide))
    text = f"{{}} would be put into {x.dtype}, which cannot hold it; clip the values first"
    report(new, lambda each: cast(cast(each, x.dtype), wide) != each, IntegerOutOfRange, text)
    _put(view, indices, axis, astype(new, x.dtype), combiner)


def _require_scalar_fits(value: Operand, dtype: DType) -> None:
    """NumPy assigns one of its scalars to a signed type as it does one of Python's numbers."""
    if dtype.kind != "i" or not isinstance(value, Array | Number | np.generic):
        return
    x = as_array(value)
    if x.weak or not x.is_element or x.dtype.kind in "bc" or x.dtype is dtype:
        return

    def overflows(each: Array) -> Array:
        if each.dtype.rank == 1:
            narrow = cast(each, dtype)
            return (cast(narrow, each.dtype) != each) | ((narrow < 0) != (each < 0))
        whole = trunc(cast(each, float64))
        return ~((whole >= float(dtype.lowest)) & (whole < -float(dtype.lowest)))

    text = f"{{}} would be put into {dtype}, which cannot hold it; clip the value first"
    report(x, overflows, IntegerOutOfRange, text)


def set_item(x: Array, key: Any, value: Operand, combiner: Combiner | None = None) -> None:
    """With a combiner, as a ufunc's `at`."""
    if x.is_scalar:
        x.assign(value)
    if combiner:
        _combine_at(require_traced(x), key, value, combiner)
        return
    view, indices, axis = select(require_traced(x), key)
    if indices is None:
        _require_scalar_fits(value, x.dtype)
    _put(view, indices, axis, convert(value, x.dtype), None)


class Updates:
    """JAX's `x.at`."""

    def __init__(self, x: Array, key: Any = ...) -> None:
        self._x, self._key = x, key

    def __getitem__(self, key: Any) -> "Updates":
        return Updates(self._x, key)

    def __getattr__(self, name: str) -> Callable[..., Array]:
        combiners = {"set": "", "add": "add", "multiply": "mul", "min": "min", "max": "max"}
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in combiners:
            raise TraceError(f"at[].{name} cannot be traced; use get, {', '.join(combiners)}")

        def update(values: Operand) -> Array:
            x, combiner = self._x, COMBINERS.get(combiners[name])
            changed = astype(x, result_type(x, values) if combiner else x.dtype)
            changed.is_own = True
            set_item(changed, self._key, values, combiner)
            result = astype(changed, x.dtype).snapshot()
            result.yields = x.yields
            return result

        update.__name__ = name
        return checks_arguments(update)

    @checks_arguments
    def get(self) -> Array:
        return self._x[self._key]


def _put(
    view: Array, indices: Array | None, axis: int, new: Array, combiner: Combiner | None
) -> None:
    if indices is None:
        view.assign(combiner(view, new) if combiner else new)
    elif indices.dtype is bool_:
        covered = view.shape[axis : axis + indices.ndim]
        trailing = view.ndim - axis - indices.ndim
        if indices.shape != covered or new.ndim > trailing:
            raise TraceError(
                f"a mask of shape {indices.shape} must match {covered}, and put one value in each "
                "place; use kernelfuse.where"
            )
        new = combiner(view, new) if combiner else new
        view.assign(where(reshape(indices, covered + (1,) * trailing), new, view))
    else:
        whole = broadcast_to(new, view.shape[:axis] + indices.shape + view.shape[axis + 1 :])
        flat = reshape(whole, with_size(view.shape, axis, indices.size)) if new.ndim else new
        name = combiner.name if combiner else None
        view.assign(scatter(view, reshape(indices, indices.size), flat, axis, combine=name))
