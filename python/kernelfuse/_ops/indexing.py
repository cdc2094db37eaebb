"""Subscripts, and the functions that are made of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._frameworks.known import find_framework
from .._frameworks.rules import NumPyRules, TorchRules
from .._ir.dtypes import bool_, uint8
from .._ir.errors import IndexOutOfRange, TraceError
from .._ir.sizes import Dim, Size, get_hint, same
from .._ir.trees import flatten
from .._tracing import replays
from .._tracing.array import Array, Operand
from .._tracing.components import as_components
from .._tracing.emitting import as_tensor, on_parts, undefined
from .._tracing.operands import as_array
from .._tracing.trace import current
from .addressing import require_in_range, scatter, take
from .arithmetic import subtract
from .creation import count_steps, positions_along
from .logic import not_equal
from .selection import where
from .states import refuse_number
from .views import (
    Axes,
    as_axes,
    as_axis,
    as_dim,
    as_shape,
    concatenate,
    emit_reshape,
    expand_dims,
    is_sequence,
    ravel,
    reshape,
)

#: A last dimension of up to this size, once it is indexed, holds components that move as vectors.
_MAX_INTERLEAVED = 4


@dataclass
class _Range:
    start: Dim
    count: Dim
    step: int

    def is_all(self, size: Dim) -> bool:
        return same(self.start, 0) and same(self.count, size) and self.step == 1


def _resolve_slice(key: slice, size: Dim) -> _Range:
    step = 1 if key.step is None else int(as_dim(key.step))
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def clamp(bound: Any, default: Dim) -> Dim:
        if bound is None:
            return default
        at = as_dim(bound)
        at = at + size if at < 0 else at
        return lowest if at < lowest else highest if at > highest else at

    first, last = (lowest, highest) if step > 0 else (highest, lowest)
    start = clamp(key.start, first)
    count = count_steps(start, clamp(key.stop, last), step)
    return _Range(0, 0, 1) if same(count, 0) else _Range(start, count, step)


def _resolve_index(key: Any, size: Dim) -> _Range:
    if not -size <= (at := as_dim(key)) < size:
        raise IndexOutOfRange(
            f"the index {at} is out of range for the size {size}; give one within it"
        )
    return _Range(at + size if at < 0 else at, 1, 1)


def _slice(x: Array, ranges: Sequence[_Range]) -> Array:
    if all(map(_Range.is_all, ranges, x.shape)):
        return x
    trace, shape = current(), tuple(each.count for each in ranges)
    if any(same(size, 0) for size in shape):
        return undefined(shape, x.dtype)
    axes = [at for at, each in enumerate(ranges) if not each.is_all(x.shape[at])]
    trace.mix_along(x.shape, *axes)
    trace.mix_along(shape, *axes)
    lists = ([each.start for each in ranges], shape, [each.step for each in ranges])
    bounds = " ".join(map(trace.mixed, lists))
    return on_parts(
        x, shape, lambda part, to: f"tensor.extract_slice {part}{bounds} : {x.type} to {to}"
    )


def _replace(base: Array, ranges: Sequence[_Range], new: Array) -> Array:
    """The base, with new elements in these ranges."""
    cut = [axis for axis, each in enumerate(ranges) if not each.is_all(base.shape[axis])]
    if not cut:
        return new
    axis, whole = cut[0], [_Range(0, size, 1) for size in base.shape]
    along, size = ranges[axis], base.shape[axis]

    def part(*bounds: Any) -> Array:
        return _slice(base, [*whole[:axis], _Range(*bounds), *whole[axis + 1 :]])

    rest = [*ranges[:axis], _Range(0, along.count, 1), *ranges[axis + 1 :]]
    new = _replace(part(along.start, along.count, along.step), rest, new)
    if along.step == 1:
        end = along.start + along.count
        pieces = [part(0, along.start, 1), new, part(end, size - end, 1)]
        joined = concatenate([each for each in pieces if not same(each.shape[axis], 0)], axis)
        return emit_reshape(joined, base.shape)
    offset = positions_along(base, axis) - along.start
    at = offset // along.step
    inside = (offset % along.step == 0) & (at >= 0) & (at < along.count)
    return where(inside, take(new, at.ravel(), axis), base)


def _is_array(entry: Any) -> bool:
    return isinstance(entry, Array | list | tuple) or bool(find_framework(entry))


def _as_index(entry: Any) -> Array:
    if isinstance(entry, list | tuple) and not entry:
        return as_array(np.zeros(0, int))
    return as_tensor(entry) if find_framework(entry) else as_array(entry)


def select(x: Array, key: Any) -> tuple[Array, Array | None, int]:
    """The view that integers and slices give, then any array among the key, and its axis there."""
    given = key if isinstance(key, tuple) else (key,)
    is_nested = isinstance(key, list) and any(isinstance(each, list | tuple) for each in key)
    if is_nested and isinstance(current().rules, TorchRules):
        raise TraceError(
            "a list of lists has one for each axis in PyTorch, and is one array in NumPy; write a "
            "tuple for PyTorch's, or kernelfuse.asarray of it for NumPy's"
        )
    entries = [_as_index(e) if _is_array(e) else e for e in given]
    arrays = [entry for entry in entries if isinstance(entry, Array)]
    covered = sum(entry is not None and entry is not Ellipsis for entry in entries)
    covered += sum(entry.ndim - 1 for entry in arrays if entry.dtype is bool_)
    dots = [at for at, entry in enumerate(entries) if entry is Ellipsis]
    if (
        covered > x.ndim
        or len(dots) > 1
        or any(isinstance(entry, bool | np.bool_) for entry in entries)
    ):
        raise TraceError(
            f"this subscript does not suit the shape {x.shape}; give one entry an axis"
        )
    picks = [at for at, e in enumerate(entries) if not (e is None or e is ... or type(e) is slice)]
    if len(arrays) > 1 or (arrays and picks[-1] - picks[0] >= len(picks)):
        raise TraceError(
            "a subscript takes one array, with no slice between it and an integer; index in two "
            "steps, or use kernelfuse.take_along_axis"
        )
    at = dots[0] if dots else len(entries)
    entries[at : at + 1] = [slice(None)] * (x.ndim - covered)

    ranges: list[_Range] = []
    shape: list[Dim] = []
    #: For each dimension of the view, the one that it comes from.
    sources: list[int | None] = []
    axis = 0
    for entry in entries:
        if entry is None:
            shape.append(1)
            sources.append(None)
        elif isinstance(entry, Array):
            axis = len(shape)
            sizes = x.shape[len(ranges) :][: entry.ndim if entry.dtype is bool_ else 1]
            sources += range(len(ranges), len(ranges) + len(sizes))
            ranges += [_Range(0, size, 1) for size in sizes]
            shape += sizes
        elif isinstance(entry, slice):
            ranges.append(_resolve_slice(entry, x.shape[len(ranges)]))
            shape.append(ranges[-1].count)
            sources.append(len(ranges) - 1)
        else:
            size = x.shape[len(ranges)]
            ranges.append(_resolve_index(entry, size))
            is_last = len(ranges) == x.ndim > 1
            if is_last and isinstance(size, Size) and get_hint(size) <= _MAX_INTERLEAVED:
                size.sizes.pin(size)
    counts = tuple(each.count for each in ranges)
    bounds = [(each.start, each.count, each.step) for each in ranges]
    can_replay = isinstance(current().rules, NumPyRules) or all(each.step > 0 for each in ranges)
    view = x.make_view(
        lambda base: emit_reshape(_slice(base, ranges), tuple(shape)),
        lambda base, new: _replace(base, ranges, emit_reshape(new, counts)),
        lambda strides: tuple(0 if at is None else strides[at] * ranges[at].step for at in sources),
        replay=replays.select(bounds, tuple(shape)) if can_replay else None,
    )
    if arrays and arrays[0].dtype is not bool_:
        if arrays[0].dtype is uint8 and isinstance(current().rules, TorchRules) and not x.is_own:
            raise TraceError(
                "a subscript of uint8 is a mask in PyTorch, and indices in NumPy; write x[i != 0] "
                "for PyTorch's, or kernelfuse.take(x, i, 0) for NumPy's"
            )
        require_in_range(next(filter(_is_array, given)), shape[axis])
    return view, arrays[0] if arrays else None, axis


def get_item(x: Array, key: Any) -> Array:
    if current().in_body:
        if x.is_scalar:
            raise refuse_number()
        component: Array = as_components(x)[key]
        return component
    view, indices, axis = select(as_tensor(x), key)
    if indices is not None and indices.dtype is bool_:
        raise TraceError(
            "a mask would make the shape depend on the data; use kernelfuse.compact or "
            "kernelfuse.where"
        )
    if indices is not None:
        result = take(view, indices, axis)
        # A NumPy scalar is an integer, as is a tensor of PyTorch's with no dimensions.
        is_scalar = any(entry is indices for entry in flatten(key)[0]) and indices.is_element
        is_integer = is_scalar or (isinstance(current().rules, TorchRules) and not indices.ndim)
        if not is_integer or result.is_element:
            return result
        indices = indices.snapshot()
        return view.make_view(
            lambda base: take(base, indices, axis),
            lambda base, new: scatter(base, ravel(indices), expand_dims(new, axis), axis),
            lambda strides: strides[:axis] + strides[axis + 1 :],
        )
    has_dots = any(entry is ... for entry in (key if isinstance(key, tuple) else (key,)))
    view.is_box = view.is_box or has_dots
    return view.snapshot() if not has_dots and view.snapshot().is_element else view


def slice_along(x: Array, axis: int, *bounds: Dim | None) -> Array:
    return x[(slice(None),) * as_axis(axis, x.ndim) + (slice(*bounds),)]


def flip(x: Operand, axis: Axes | None = None) -> Array:
    """Returns a view of `x` that is reversed along `axis`, or by default along every axis.

    >>> kf.jit(kf.flip)(np.array([1, 2, 3]))
    array([3, 2, 1])
    """
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim))]


def roll(x: Operand, shift: Any, axis: Axes | None = None) -> Array:
    """Returns `x` rotated by `shift` places along `axis`, towards higher indices.

    With `axis=None`, it rotates the flattened array and restores the shape.

    >>> kf.jit(kf.roll)(np.array([1, 2, 3, 4]), 1)
    array([4, 1, 2, 3])
    """
    x = as_tensor(x)
    if axis is None:
        return reshape(roll(x.ravel(), shift, 0), x.shape).snapshot()
    shifts, axes = as_shape(shift), as_shape(axis)
    if len(shifts) not in (1, len(axes)):
        raise TraceError(f"the shifts {shift} do not suit the axes {axis}; give one for each")
    for along, by in zip(axes, shifts * len(axes), strict=False):
        along = as_axis(along, x.ndim)
        if (size := x.shape[along]) > 0:
            cut = size - (by if 0 <= by <= size else by + size if -size <= by < 0 else by % size)
            rolled = concatenate(
                [slice_along(x, along, cut, None), slice_along(x, along, cut)], along
            )
            x = emit_reshape(rolled, x.shape)
    return x.snapshot()


def diff(x: Operand, n: int = 1, axis: int = -1) -> Array:
    """Returns the differences `x[i + 1] - x[i]` along `axis`, taken `n` times.

    Unlike NumPy's, it has no `prepend` or `append`; use `kf.pad` or `kf.concatenate` first.

    >>> kf.jit(kf.diff)(np.array([1, 4, 9, 16]))
    array([3, 5, 7])
    """
    x = as_tensor(x)
    if n < 0:
        raise TraceError(f"diff cannot be taken {n} times; give n from 0")
    for _ in range(n):
        minus = not_equal if x.dtype is bool_ else subtract
        x = minus(slice_along(x, axis, 1, None), slice_along(x, axis, -1))
    return x


def split(x: Operand, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cuts `x` along `axis`, and returns a list of views.

    `indices_or_sections` is a number of equal parts, or a sequence of the indices at which to cut.

    >>> kf.jit(lambda x: kf.split(x, [1, 3]))(np.arange(5))
    [array([0]), array([1, 2]), array([3, 4])]
    """
    x = as_tensor(x)
    size, cuts = x.shape[as_axis(axis, x.ndim)], indices_or_sections
    if not is_sequence(cuts):
        if (count := int(as_dim(cuts))) < 1 or size % count != 0:
            raise TraceError(f"the size {size} has no {count} equal parts; list the places to cut")
        cuts = [size // count * at for at in range(1, count)]
    return [slice_along(x, axis, a, b) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
