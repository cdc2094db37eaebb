"""The vectors and matrices inside a combiner, which are unrolled into single numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._ir.dtypes import int32
from .._ir.errors import TraceError
from .._ir.operators import ops
from .._ir.trees import flatten
from .array import Array
from .emitting import forbid_in_body
from .operands import as_array
from .scalars import cast, result_type

#: Each element of a table that a combiner indexes costs a comparison and a choice.
MAX_TABLE_ELEMENTS = 1024


class Components(np.ndarray[Any, Any]):
    """A vector or matrix in a combiner's state: NumPy holds its elements, and so unrolls it."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Array.__array_ufunc__(self, ufunc, method, *inputs, **options)  # type: ignore[arg-type]

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if function in (np.where, np.clip, np.take, np.take_along_axis, np.select, np.isin):
            return Array.__array_function__(self, function, kinds, arguments, options)  # type: ignore[arg-type]
        return from_objects(super().__array_function__(function, (np.ndarray,), arguments, options))

    def __getitem__(self, key: Any) -> Any:
        entries = key if type(key) is tuple else (key,)
        return look_up(self, entries) if any(map(_is_traced, entries)) else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_traced(key):
            raise TraceError(
                "a combiner cannot assign at an index that comes from data; choose each component "
                "with kernelfuse.where"
            )
        super().__setitem__(key, to_objects(value))

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        return ops.astype(self, dtype)


def to_objects(value: Any) -> np.ndarray[Any, Any]:
    if isinstance(value, np.ndarray):
        return np.asarray(value).astype(object)
    if isinstance(value, list | tuple):
        return np.stack([to_objects(each) for each in value]) if value else np.empty(0, object)
    box = np.empty((), object)
    box[()] = value
    return box


def from_objects(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.view(Components) if value.ndim else value[()]


def as_components(value: Any) -> Any:
    """Unlike `to_objects`, it keeps the type of a constant's elements."""
    if isinstance(value, Array) and not value.is_scalar:
        if value.table is None:
            forbid_in_body()
        return ops.astype(as_components(value.table), value.dtype)
    if not isinstance(value, np.ndarray) or value.dtype == object:
        return from_objects(to_objects(value))
    box = np.empty(value.shape, object)
    for at in np.ndindex(value.shape):
        box[at] = as_array(value[at])
    return from_objects(box)


def _is_traced(entry: Any) -> bool:
    if isinstance(entry, np.ndarray):
        return bool(entry.dtype == object)
    return any(isinstance(leaf, Array) for leaf in flatten(entry)[0])


def _choose(options: np.ndarray[Any, Any], index: Any, fill: Any) -> np.ndarray[Any, Any]:
    """`options[index]`, as a chain of choices."""
    index, count = as_array(index), len(options)
    if index.dtype.rank != 1:
        raise TraceError(
            f"an index is of type {index.dtype}; give integers, or choose with kernelfuse.where"
        )
    if index.dtype.kind == "i":
        index = index if index.dtype.holds(count) else ops.astype(index, int32)
        index = ops.where(index < 0, index + count, index)
    # The fill takes the table's type, and does not widen it.
    kinds = [as_array(each) for each in options.flat]
    dtype, weak = result_type(*kinds), all(each.weak for each in kinds)
    chosen = np.broadcast_to(to_objects(cast(as_array(fill), dtype, weak=weak)), options.shape[1:])
    for at in range(count):
        chosen = to_objects(ops.where(index == at, options[at], from_objects(chosen)))
    return chosen


def look_up(table: Any, entries: Sequence[Any], fill: Any = 0) -> Any:
    """Subscripts with indices that come from data. As elsewhere, one out of range gives `fill`."""
    picks = [at for at, e in enumerate(entries) if not (e is None or e is ... or type(e) is slice)]
    if picks[-1] - picks[0] >= len(picks):
        raise TraceError("a subscript has a slice between two indices; index in two steps")
    before, after = tuple(entries[: picks[0]]), tuple(entries[picks[-1] + 1 :])
    options = to_objects(table)[before + (slice(None),) * len(picks) + after]
    if options.size > MAX_TABLE_ELEMENTS:
        raise TraceError(
            f"a combiner indexes a table of {options.size} elements, and the limit is "
            f"{MAX_TABLE_ELEMENTS}; index it outside, and make the result part of the state"
        )
    has_dots = any(entry is ... for entry in before)
    axis = options.ndim - len(picks) - len(after) if has_dots else len(before)
    options = np.moveaxis(options, range(axis, axis + len(picks)), range(len(picks)))
    indices = np.broadcast_arrays(*(to_objects(entries[at]) for at in picks))
    shape = indices[0].shape
    result = np.empty(shape + options.shape[len(picks) :], object)
    for at in np.ndindex(shape):
        chosen = options
        for index in indices:
            chosen = _choose(chosen, index[at], fill)
        result[(*at, ...)] = chosen
    return from_objects(np.moveaxis(result, range(len(shape)), range(axis, axis + len(shape))))


def fold_components(
    function: Callable[[Any, Any], Any],
    method: str,
    x: Any,
    axis: Any = 0,
    dtype: object = None,
    *,
    initial: Any = None,
    **options: Any,
) -> Any:
    """A ufunc's `reduce` or `accumulate`, unrolled."""
    if initial is not None:
        options["initial"] = to_objects(initial)
    x = to_objects(x if dtype is None else ops.astype(x, dtype))
    unrolled = getattr(np.frompyfunc(function, 2, 1), method)
    return from_objects(unrolled(x, axis, **options))
