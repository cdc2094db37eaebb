"""Moving elements to and from places that the data decides."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._ir.dtypes import bool_, int64
from .._ir.errors import IndexOutOfRange, TraceError
from .._ir.sizes import Dim, Number, Shape
from .._ir.trees import flatten, flatten_like, unflatten
from .._tracing.array import Array, Operand
from .._tracing.components import as_components, look_up, to_objects
from .._tracing.emitting import as_tensor, conform, emit_op, names, retype
from .._tracing.mapping import apply, broadcast_shapes
from .._tracing.operands import as_array, require_traced
from .._tracing.scalars import cast, require_fit, split_complex
from .._tracing.trace import current
from .casts import astype
from .combiners import find_combiner
from .faults import report
from .selection import where
from .views import as_axis, broadcast_to, expand_dims, ravel, reshape, with_size


def as_indices(indices: Operand, size: Dim) -> Array:
    """A negative one counts from the end."""
    indices = as_tensor(indices)
    if indices.dtype.rank != 1:
        raise TraceError(f"indices are of type {indices.dtype}; give integers")

    def wrap(index: Array) -> Array:
        wide = cast(index, int64)
        return where(wide < 0, wide + size, wide) if index.dtype.kind == "i" else wide

    return apply(wrap, [indices])


def require_in_range(indices: Any, size: Dim) -> None:
    """As a plain subscript does. The host checks those that it knows, and else a kernel does."""
    text = "the index {} is out of range; give one within the axis, or use kernelfuse.take(fill=)"
    if not any(isinstance(each, Array) for each in flatten(indices)[0]):
        known = (
            flatten(indices)[0] if isinstance(indices, list | tuple | Number) else np.ravel(indices)
        )
        if not any(isinstance(each, Number) for each in known):
            known = [int(pick(known)) for pick in (np.min, np.max)] if len(known) else []
        for index in known:
            if not -size <= index < size:
                raise IndexOutOfRange(text.format(index))
        return
    at = as_array(indices)
    if at.dtype.rank != 1 or (at.dtype.bits < 32 and size > at.dtype.highest):
        return

    def is_wrong(index: Array) -> Array:
        return (index >= size) | (index < (-size if at.dtype.kind == "i" else 0))

    report(at, is_wrong, IndexOutOfRange, text)


def _as_fill(fill: Operand, like: Array) -> Array:
    if not (value := as_array(fill)).is_scalar:
        raise TraceError("fill is an array; give a single number, or choose with kernelfuse.where")
    return cast(value, like.dtype)


def _conform_others(x: Array, shape: Shape, axis: int) -> Array:
    return conform(x, with_size(shape, axis, x.shape[axis]))


def take_along_axis(x: Operand, indices: Operand, axis: int = -1, *, fill: Operand = 0) -> Array:
    """Returns the elements of `x` at `indices` along `axis`, with separate indices for each slice.

    `indices` has as many dimensions as `x`, and the other axes broadcast. A negative index counts
    from the end. Unlike in NumPy, an index that is out of range selects `fill`.

    >>> kf.jit(kf.take_along_axis)(np.array([[1, 2], [3, 4]]), np.array([[1], [0]]))
    array([[2],
           [3]])
    """
    if current().in_body:
        table = as_components(x)
        places: list[Any] = list(np.indices(np.shape(table), sparse=True))
        places[as_axis(axis, len(places))] = indices
        looked_up: Array = look_up(table, places, fill)
        return looked_up
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim)
    at = as_indices(indices, x.shape[axis])
    if at.ndim != x.ndim:
        raise TraceError(
            f"indices of shape {at.shape} do not suit {x.shape}; give as many dimensions"
        )
    shape = broadcast_shapes(with_size(x.shape, axis, 1), at.shape)
    x, at = _conform_others(x, shape, axis), conform(at, shape)
    current().mix_along(x.shape, axis)
    parts: list[str] = []
    for part, value in zip(split_complex(x), split_complex(_as_fill(fill, x)), strict=True):
        head = (
            f"kernel.gather {names([part])} at({names([at])}) axis = {axis} fill({names([value])})"
        )
        parts += emit_op(head, [part, at, value], [(part.dtype, shape)])[0].parts
    return Array(parts, x.dtype, shape)


def take(x: Operand, indices: Operand, axis: int | None = None, *, fill: Operand = 0) -> Array:
    """Returns the elements of `x` at `indices` along `axis`, or by default in the flattened array.

    The dimensions of `indices` replace the axis. A negative index counts from the end. Unlike in
    NumPy, an index that is out of range selects `fill`.

    >>> kf.jit(kf.take)(np.array([10, 20, 30]), np.array([1, -1, 7]), fill=99)
    array([20, 30, 99])
    """
    if current().in_body:
        table = to_objects(as_components(x))
        table = table.ravel() if axis is None else table
        whole = (slice(None),) * as_axis(axis or 0, table.ndim)
        looked_up: Array = look_up(table, (*whole, indices), fill)
        return looked_up
    x, at = ravel(x) if axis is None else as_tensor(x), as_tensor(indices)
    axis = as_axis(axis or 0, x.ndim)
    before, after, lines = x.shape[:axis], x.shape[axis + 1 :], at.shape or (1,)
    source = expand_dims(x, range(axis, axis + len(lines) - 1))
    places = reshape(at, (1,) * axis + lines + (1,) * len(after))
    taken = take_along_axis(source, places, axis + len(lines) - 1, fill=fill)
    if axis > 0:
        current().reordered.update(taken.parts)
    result = reshape(taken, before + at.shape + after).snapshot()
    result.yields = x.yields
    return result


def _scatter_one(
    base: Operand, indices: Operand, values: Operand, axis: int, combine: Any, unique: bool
) -> Array:
    base = as_tensor(base)
    axis = as_axis(axis, base.ndim)
    at, new = as_indices(indices, base.shape[axis]), as_tensor(astype(values, base.dtype))
    if at.ndim <= 1:
        at = reshape(at, with_size((1,) * base.ndim, axis, at.size))
    if at.ndim != base.ndim or new.ndim > base.ndim:
        raise TraceError(
            f"indices of shape {at.shape} and values of shape {new.shape} do not suit "
            f"{base.shape}; give the indices one dimension, or as many as the base"
        )
    shape = with_size(base.shape, axis, broadcast_shapes(at.shape, new.shape)[axis])
    at, new = broadcast_to(at, shape), broadcast_to(new, shape)
    name = ""
    if combine is not None:
        named = find_combiner(combine)
        if not named or not named.can_scatter(base.dtype):
            by = named.name if named else "this combiner"
            raise TraceError(
                f"a scatter of {base.dtype} cannot combine by {by}; use add, min or max, or a "
                "scan with heads="
            )
        name = named.spell(base.dtype) + " "
    parts: list[str] = []
    for part, value in zip(split_complex(base), split_complex(new), strict=True):
        head = f"{names([value])} into({names([part])}) at({names([at])}) axis = {axis}"
        head += " unique" * bool(unique)
        result = [(part.dtype, base.shape)]
        parts += emit_op(f"kernel.scatter {name}{head}", [value, part, at], result)[0].parts
    return Array(parts, base.dtype, base.shape)


def scatter(
    base: Any,
    indices: Operand,
    values: Any,
    axis: int = 0,
    *,
    combine: Any = None,
    unique: bool = False,
) -> Any:
    """Returns a copy of `base` with `values` written at `indices` along an axis.

    Args:
        base: An array, or a tuple, list or dict of arrays.
        indices: Integer positions along the axis. With one dimension, each selects a whole slice of
            `base`. Otherwise they have as many dimensions as `base`, and each selects one element.
            A negative index counts from the end, and a value whose index is out of range is
            dropped.
        values: What to write, in the same structure as `base`. Each broadcasts to the shape of its
            base, with the number of indices as the size of the axis.
        axis: The axis that `indices` refer to.
        combine: How a value combines with what is already at its index: "add", "min" or "max", and
            for integers and booleans also "mul", "and", "or" or "xor". With None, it replaces what
            is there, and the later of two values at one index wins.
        unique: A promise that no index occurs twice, which saves the work of finding the winners.

    Returns:
        Arrays with the structure, shapes and types of `base`.

    Example:
        >>> base, indices, values = np.zeros(4, int), np.array([3, 0, 3]), np.array([1, 2, 4])
        >>> kf.jit(kf.scatter)(base, indices, values)
        array([2, 0, 0, 4])
        >>> kf.jit(kf.scatter)(base, indices, values, combine="add")
        array([2, 0, 0, 5])
    """
    bases, structure = flatten(base)
    if not any(getattr(each, "ndim", 0) for each in bases):
        bases, structure = [base], None
    pairs = zip(bases, flatten_like(structure, values, "values", whole="the base"), strict=True)
    return unflatten(
        structure, (_scatter_one(x, indices, new, axis, combine, unique) for x, new in pairs)
    )


def put_along_axis(x: Array, indices: Operand, values: Operand, axis: int | None) -> None:
    """Writes `values` into `x` at `indices` along `axis`, in place.

    `indices` has as many dimensions as `x`, or one if `axis` is None, which flattens `x`. An index
    that is out of range is an `IndexError`. `kf.scatter` returns a copy instead.

    >>> x = np.zeros((2, 2), int)
    >>> kf.jit(kf.put_along_axis)(x, np.array([[1], [0]]), 7, 1)
    >>> x
    array([[0, 7],
           [7, 0]])
    """
    target, at = require_traced(x), as_tensor(indices)
    lines = ravel(target) if axis is None else target
    if at.ndim != lines.ndim:
        raise TraceError(
            f"indices of shape {at.shape} do not suit {lines.shape}; give as many dimensions"
        )
    require_in_range(indices, lines.shape[as_axis(axis or 0, lines.ndim)])
    require_fit(as_array(values), target.dtype)
    target.assign(reshape(scatter(lines, at, values, axis or 0), target.shape))


def compact(xs: Any, mask: Operand, *, fill: Operand | None = None) -> tuple[Any, Array]:
    """Moves the slices that `mask` selects to the front of axis 0, in order.

    Use it in place of `x[mask]`, whose shape would depend on the data.

    Args:
        xs: An array, or a tuple, list or dict of arrays, each of size n along axis 0.
        mask: Booleans of shape (n,).
        fill: The number that fills the rest of each array. With None, the rest is unspecified.

    Returns:
        `(kept, count)`. `kept` has the structure and shapes of `xs`. `count` is the number of
        selected slices, as an int64 array with no dimensions.

    Example:
        >>> kf.jit(lambda x: kf.compact(x, x > 0, fill=0))(np.array([3, -1, 4, -5]))
        (array([3, 4, 0, 0]), array(2))
    """
    leaves, structure = flatten(xs)
    keep, arrays = as_tensor(mask), [as_tensor(each) for each in leaves]
    if keep.dtype is not bool_ or keep.ndim != 1 or not arrays:
        raise TraceError(
            f"the mask is {keep}; give arrays, and a mask of booleans in one dimension"
        )
    for each in arrays:
        if each.shape[:1] != keep.shape:
            raise TraceError(
                f"a mask of shape {keep.shape} does not suit {each.shape}; match axis 0"
            )
    arrays = [retype(each, with_size(each.shape, 0, keep.shape[0])) for each in arrays]
    fills = [] if fill is None else [_as_fill(fill, each) for each in arrays]
    head = f"kernel.compact {names(arrays)} mask({names([keep])})"
    head += f" fill({names(fills)})" if fills else ""
    results = [(each.dtype, each.shape) for each in arrays]
    *kept, count = emit_op(head, [*arrays, keep, *fills], [*results, (int64, ())])
    count.is_box = True
    return unflatten(structure, kept), count
