"""Functions that only rearrange elements. They become index arithmetic, and move nothing."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._frameworks.rules import Strength
from .._ir.dtypes import bool_
from .._ir.errors import TraceError
from .._ir.sizes import Dim, Number, Shape, Size, get_hint, get_term, same, same_shape
from .._ir.writer import tensor_type
from .._tracing import replays
from .._tracing.array import Array, Operand
from .._tracing.components import from_objects, to_objects
from .._tracing.emitting import (
    as_tensor,
    conform,
    emit_op,
    names,
    on_parts,
    retype,
    splat,
    trace_body,
    undefined,
)
from .._tracing.mapping import broadcast_shapes
from .._tracing.operands import as_array
from .._tracing.scalars import cast, promote, require_fit, result_type
from .._tracing.strides import is_packed, merges_dimensions, reshape_strides
from .._tracing.trace import current, region
from .casts import astype

Axes = int | Sequence[int] | NDArray[np.integer[Any]]


def as_dim(size: Any) -> Dim:
    try:
        if isinstance(size, Number):
            return size if isinstance(size, Size) else size.sizes.compute(operator.index, size)
        return operator.index(size)
    except TypeError:
        raise TraceError(f"{size!r} stands for a size or an index; give an integer") from None


def is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim > 0)


def as_shape(shape: Any) -> Shape:
    return tuple(map(as_dim, shape if is_sequence(shape) else [shape]))


def as_sizes(shape: Any) -> Shape:
    sizes = as_shape(shape)
    if any(size < 0 for size in sizes):
        raise TraceError(f"the shape {sizes} has a negative size; give sizes from 0")
    return sizes


def as_axis(axis: Any, ndim: int) -> int:
    if isinstance(axis, Array) and axis.ndim:
        raise TraceError(
            "an array is in the place of the axis; pass several inputs as one tuple, and write "
            "jax.lax.scan(step, init, xs) as kernelfuse.recur(step, init, xs)"
        )
    if not -ndim <= (number := int(as_dim(axis))) < ndim:
        remedy = f"give one from {-ndim} to {ndim - 1}" if ndim else "reshape it first"
        raise TraceError(f"an array with {ndim} dimension(s) has no axis {number}; {remedy}")
    return number % ndim


def as_axes(axes: Axes | None, ndim: int) -> list[int]:
    """None stands for all."""
    found = [as_axis(axis, ndim) for axis in as_shape(range(ndim) if axes is None else axes)]
    if len(set(found)) < len(found):
        raise TraceError(f"the axes {axes} repeat one; name each once")
    return found


def count_elements(a: Array, axis: Axes | None = None) -> Dim:
    return math.prod(a.shape[at] for at in as_axes(axis, a.ndim))


_D = TypeVar("_D", bound=Dim)


def with_size(shape: Sequence[_D], axis: int, size: _D) -> tuple[_D, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _regroup(x: Array, counts: Sequence[int], shape: Shape) -> Array:
    """Merges or splits dimensions. Each count is a run of the dimensions of the higher rank."""
    if len(shape) == x.ndim:
        return retype(x, shape)
    ends = np.cumsum(counts).tolist()
    groups = [list(range(end - count, end)) for end, count in zip(ends, counts, strict=True)]
    fine = x.shape if x.ndim > len(shape) else shape
    coarse = tuple(math.prod(fine[each] for each in group) for group in groups)
    for group in groups:
        if len(axes := [each for each in group if not same(fine[each], 1)]) > 1:
            current().mix_along(fine, *axes)
    if x.ndim > len(shape):
        head = f"{groups} : {x.type} into"
        merged = on_parts(x, coarse, lambda part, to: f"tensor.collapse_shape {part} {head} {to}")
        return retype(merged, shape)
    x = retype(x, coarse)
    head = f"{groups} output_shape {current().mixed(shape)} : {x.type} into"
    return on_parts(x, shape, lambda part, to: f"tensor.expand_shape {part} {head} {to}")


def _count_with_ones(shape: Shape) -> list[int]:
    """Runs of dimensions that each have one size other than 1."""
    starts = [at for at, size in enumerate(shape) if not same(size, 1)]
    return np.diff([0, *starts[1:], len(shape)]).tolist() if starts else []


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if not same(size, 1))


def emit_reshape(x: Array, shape: Shape) -> Array:
    """The shapes must hold as many elements."""
    if same_shape(x.shape, shape):
        return x
    if any(same(size, 0) for size in (*x.shape, *shape)):
        return undefined(shape, x.dtype)
    old, new = _without_ones(x.shape), _without_ones(shape)
    x = _regroup(x, _count_with_ones(x.shape), old)
    # Dimensions that stay as they are must not pass through a division.
    front = back = 0
    most = min(len(old), len(new)) - 1
    while front < most and get_hint(old[front]) and old[front] == new[front]:
        front += 1
    while front + back < most and get_hint(old[-1 - back]) and old[-1 - back] == new[-1 - back]:
        back += 1
    if old and new:
        middle = old[front : len(old) - back]
        flat = (*old[:front], math.prod(middle), *old[len(old) - back :])
        x = _regroup(x, [1] * front + [len(middle)] + [1] * back, flat)
        x = _regroup(x, [1] * front + [len(new) - front - back] + [1] * back, new)
    elif old or new:
        ones = (1,) * len(old + new)
        x = retype(_regroup(retype(x, ones[: len(old)]), [], ones[: len(new)]), new)
    return _regroup(x, _count_with_ones(shape), shape)


def _infer_size(source: Shape, known: Shape) -> Dim:
    """What -1 stands for. Equal factors cancel first, so that no division is left."""
    factors, divisors = list(source), []
    for size in known:
        terms = list(map(get_term, factors))
        if get_term(size) in terms:
            del factors[terms.index(get_term(size))]
        else:
            divisors.append(size)
    return math.prod(factors) // math.prod(divisors)


def reshape(x: Operand, shape: Any) -> Array:
    """Returns the elements of `x` in `shape`, in row-major order. One size may be -1, to infer it.

    >>> kf.jit(lambda x: kf.reshape(x, (2, -1)))(np.arange(4))
    array([[0, 1],
           [2, 3]])
    """
    x, wanted = as_tensor(x), as_shape(shape)
    sizes = wanted
    if len(free := [at for at, size in enumerate(wanted) if size < 0]) == 1:
        known = wanted[: free[0]] + wanted[free[0] + 1 :]
        if math.prod(known) != 0 and wanted[free[0]] == -1:
            sizes = with_size(wanted, free[0], _infer_size(x.shape, known))
    if any(size < 0 for size in sizes) or math.prod(sizes) != x.size:
        raise TraceError(f"{x.shape} cannot be reshaped to {wanted}; keep the number of elements")
    return _reshape(x, sizes, needs_packed=False)


def _reshape(x: Array, shape: Shape, *, needs_packed: bool) -> Array:
    def is_shared() -> bool | None:
        if not (needs_packed or merges_dimensions(x.shape, shape)):
            return True
        if (strides := x.find_strides()) is None:
            return None
        if needs_packed:
            return is_packed(x.shape, strides)
        return reshape_strides(x.shape, strides, shape) is not None

    return x.make_view(
        lambda base: emit_reshape(base, shape),
        lambda base, new: emit_reshape(new, base.shape),
        lambda strides: reshape_strides(x.shape, strides, shape),
        is_shared,
        replays.reshape(shape),
    )


def ravel(x: Operand) -> Array:
    """Returns the elements of `x` in one dimension, in row-major order.

    >>> kf.jit(kf.ravel)(np.array([[1, 2], [3, 4]]))
    array([1, 2, 3, 4])
    """
    x = as_tensor(x)
    return _reshape(x, (x.size,), needs_packed=True)


def expand_dims(x: Operand, axis: Axes) -> Array:
    """Returns a view of `x` with a new axis of size 1 at each position in `axis`.

    >>> kf.jit(lambda x: kf.expand_dims(x, (0, 2)))(np.zeros(3)).shape
    (1, 3, 1)
    """
    x = as_tensor(x)
    ndim = x.ndim + len(as_shape(axis))
    axes, sizes = as_axes(axis, ndim), iter(x.shape)
    return reshape(x, [1 if at in axes else next(sizes) for at in range(ndim)])


def squeeze(x: Operand, axis: Axes | None = None) -> Array:
    """Returns a view of `x` without the axes in `axis`, or by default without any of size 1.

    >>> kf.jit(kf.squeeze)(np.zeros((1, 3, 1))).shape
    (3,)
    """
    x = as_tensor(x)
    axes = [at for at in as_axes(axis, x.ndim) if axis is not None or x.shape[at] == 1]
    if any(x.shape[at] != 1 for at in axes):
        raise TraceError(f"axis {axis} of {x.shape} cannot be squeezed; name axes of size 1")
    return reshape(x, [size for at, size in enumerate(x.shape) if at not in axes])


def _permute(x: Array, order: list[int]) -> Array:
    if order == sorted(order):
        return x
    shape = tuple(x.shape[axis] for axis in order)
    current().mix_along(x.shape, *(axis for at, axis in enumerate(order) if at != axis))
    empty = undefined(shape, x.dtype).parts[0]
    tail = f"permutation = {order}"
    turned = on_parts(
        x,
        shape,
        lambda part, to: f"linalg.transpose ins({part} : {x.type}) outs({empty} : {to}) {tail}",
    )
    current().reordered.update(turned.parts)
    return turned


def transpose(x: Operand, axes: Sequence[int] | None = None) -> Array:
    """Returns a view of `x` with its axes in the order `axes`, or by default reversed.

    >>> kf.jit(kf.transpose)(np.array([[1, 2], [3, 4]]))
    array([[1, 3],
           [2, 4]])
    """
    x = as_tensor(x)
    order = as_axes(range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    if len(order) != x.ndim:
        raise TraceError(f"the axes {axes} are not all of {x.shape}; name each once")
    back = np.argsort(order).tolist()
    return x.make_view(
        lambda base: _permute(base, order),
        lambda _, new: _permute(new, back),
        lambda strides: tuple(strides[axis] for axis in order),
        replay=replays.transpose(order),
    )


def moveaxis(x: Operand, source: Axes, destination: Axes) -> Array:
    """Returns a view of `x` with the axes `source` moved to the positions `destination`.

    >>> kf.jit(lambda x: kf.moveaxis(x, 0, -1))(np.zeros((2, 3, 4))).shape
    (3, 4, 2)
    """
    x = as_tensor(x)
    moved = dict(zip(as_axes(destination, x.ndim), as_axes(source, x.ndim), strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in moved.values())
    return transpose(x, [moved[at] if at in moved else next(rest) for at in range(x.ndim)])


def swapaxes(x: Operand, axis1: int, axis2: int) -> Array:
    """Returns a view of `x` with `axis1` and `axis2` exchanged.

    >>> kf.jit(lambda x: kf.swapaxes(x, 0, 2))(np.zeros((2, 3, 4))).shape
    (4, 3, 2)
    """
    x = as_tensor(x)
    a, b = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return transpose(x, [{a: b, b: a}.get(at, at) for at in range(x.ndim)])


def _broadcast(x: Array, shape: Shape) -> Array:
    if x.is_scalar:
        return splat(x, shape)
    x = conform(x, shape)
    if same_shape(x.shape, shape):
        return x
    operands = [x, undefined(shape, bool_)]
    body, _ = trace_body([x.dtype, bool_], lambda elements: elements[:1])
    return emit_op(f"kernel.map {names(operands)}", operands, [(x.dtype, shape)], body)[0]


def broadcast_to(x: Operand, shape: Any) -> Array:
    """Returns a view of `x` that is repeated to fill `shape`.

    >>> kf.jit(lambda x: kf.broadcast_to(x, (2, 3)))(np.array([1, 2, 3]))
    array([[1, 2, 3],
           [1, 2, 3]])
    """
    x, sizes = as_tensor(x) if as_array(x).weak else as_array(x), as_sizes(shape)
    aligned = zip(x.shape[::-1], sizes[::-1], strict=False)
    if x.ndim > len(sizes) or any(not same(a, 1) and a != b and a != 1 for a, b in aligned):
        raise TraceError(
            f"the shape {x.shape} does not broadcast to {sizes}; from the right, make each size "
            "equal to its target or 1"
        )

    def restride(strides: Shape) -> Shape:
        own = (0 if size == 1 else stride for size, stride in zip(x.shape, strides, strict=True))
        return (0,) * (len(sizes) - x.ndim) + tuple(own)

    view = x.make_view(
        lambda base: _broadcast(base, sizes), None, restride, replay=replays.broadcast(sizes)
    )
    view.is_box = True
    return view


def broadcast_arrays(*arrays: Operand) -> tuple[Array, ...]:
    """Returns a tuple of views of the arrays, all broadcast to their common shape.

    >>> [x.shape for x in kf.jit(kf.broadcast_arrays)(np.zeros((2, 1)), np.zeros(3))]
    [(2, 3), (2, 3)]
    """
    shape = broadcast_shapes(*(as_array(each).shape for each in arrays))
    return tuple(broadcast_to(each, shape) for each in arrays)


def concatenate(arrays: Sequence[Operand], axis: int | None = 0) -> Array:
    """Joins the arrays along an existing axis. With `axis=None`, it flattens them first.

    >>> kf.jit(kf.concatenate)([np.array([1, 2]), np.array([3])])
    array([1, 2, 3])
    """
    if axis is None:
        dtype = result_type(*arrays)
        return concatenate([ravel(astype(each, dtype)) for each in arrays])
    if not len(arrays):
        raise TraceError("there is nothing to join; give at least one array")
    dtype, strength = promote(*map(as_tensor, arrays))
    pieces = [as_tensor(astype(each, dtype)) for each in arrays]
    axis = as_axis(axis, pieces[0].ndim)
    others = with_size(pieces[0].shape, axis, 0)
    for each in pieces:
        if each.ndim != len(others) or with_size(each.shape, axis, 0) != others:
            raise TraceError(
                f"the shapes {pieces[0].shape} and {each.shape} cannot be joined along axis "
                f"{axis}; make their other sizes equal"
            )
        others = broadcast_shapes(others, with_size(each.shape, axis, 0))
    pieces = [retype(each, with_size(others, axis, each.shape[axis])) for each in pieces]
    shape = with_size(others, axis, sum(each.shape[axis] for each in pieces))
    signature = f"({', '.join(each.type for each in pieces)}) -> {tensor_type(shape, dtype)}"
    planes = zip(*(each.parts for each in pieces), strict=True)
    ops = [f"tensor.concat dim({axis}) {', '.join(plane)} : {signature}" for plane in planes]
    joined = Array(list(map(current().emit, ops)), dtype, shape)
    joined.yields = strength is Strength.YIELDING
    return joined


def stack(arrays: Sequence[Operand], axis: int = 0) -> Array:
    """Joins arrays of the same shape along a new axis.

    Unlike in NumPy, a number among them is broadcast to that shape. In a `combine` function, it
    builds a vector or a matrix of the state.

    >>> kf.jit(lambda x: kf.stack([x, 0], axis=1))(np.array([1, 2]))
    array([[1, 0],
           [2, 0]])
    """
    if current().in_body:
        components: Array = from_objects(np.stack([to_objects(each) for each in arrays], axis))
        return components
    operands = [as_array(each) for each in arrays]
    # A number stands for an array of it, so that a matrix can be written out in full.
    shape = next((each.shape for each in operands if not each.is_scalar), ())
    dtype = result_type(*operands)
    for each in operands:
        require_fit(each, dtype)
    pieces = [splat(cast(x, dtype), shape) if x.is_scalar else x for x in operands]
    return concatenate([expand_dims(each, axis) for each in pieces], axis)


def _with_rank(x: Operand, least: int) -> Array:
    x = as_tensor(x)
    return expand_dims(x, range(least - x.ndim))


def hstack(arrays: Sequence[Operand]) -> Array:
    """Joins the arrays along axis 1, or end to end if they have one dimension.

    >>> kf.jit(lambda x: kf.hstack([x, x]))(np.array([1, 2]))
    array([1, 2, 1, 2])
    """
    pieces = [_with_rank(each, 1) for each in arrays]
    return concatenate(pieces, int(any(each.ndim > 1 for each in pieces)))


def vstack(arrays: Sequence[Operand]) -> Array:
    """Joins the arrays along axis 0. An array of one dimension counts as one row.

    >>> kf.jit(lambda x: kf.vstack([x, 2 * x]))(np.array([1, 2]))
    array([[1, 2],
           [2, 4]])
    """
    return concatenate([_with_rank(each, 2) for each in arrays])


def append(arr: Operand, values: Operand, axis: int | None = None) -> Array:
    """Returns `arr` followed by `values` along `axis`. With `axis=None`, it flattens both first.

    >>> kf.jit(kf.append)(np.array([1, 2]), 3)
    array([1, 2, 3])
    """
    return concatenate([as_tensor(arr), as_tensor(values)], axis)


def pad(
    x: Operand, pad_width: Any, mode: str = "constant", *, constant_values: Operand = 0
) -> Array:
    """Returns `x` with `constant_values` added before and after it on each axis.

    `pad_width` is one number, one (before, after) pair, or such a pair for each axis. Unlike in
    NumPy, the only mode is "constant", and `constant_values` is a single number.

    >>> kf.jit(lambda x: kf.pad(x, (2, 1), constant_values=9))(np.array([1, 2]))
    array([9, 9, 1, 2, 9])
    """
    if mode != "constant":
        raise TraceError(f"pad has no mode {mode!r}; pad with a constant, or concatenate slices")
    x, value = as_tensor(x), as_array(constant_values)
    try:
        widths = np.broadcast_to(to_objects(pad_width), (x.ndim, 2))
    except ValueError:
        raise TraceError(f"{pad_width} does not pad {x.shape}; give a pair for each axis") from None
    low, high = (as_shape(widths[:, side].tolist()) for side in (0, 1))
    if any(width < 0 for width in low + high) or not value.is_scalar:
        raise TraceError("pad takes widths from 0, and a single number; use a slice or concatenate")
    if not x.ndim:
        return x.snapshot()
    trace, fills = current(), iter(cast(value, x.dtype).parts)
    head = f"low{trace.mixed(low)} high{trace.mixed(high)}"

    def spell(part: str, to: str) -> str:
        indices = [f"{trace.new_name()}: index" for _ in x.shape]
        body = region(indices, [], f"tensor.yield {next(fills)} : {x.dtype.mlir}")
        return f"tensor.pad {part} {head} {body} : {x.type} to {to}"

    return on_parts(x, tuple(map(sum, zip(low, x.shape, high, strict=True))), spell)
