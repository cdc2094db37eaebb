"""Lowers ATen's ops that index by tensors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

import kernelfuse as kf

from .._ir.errors import IndexOutOfRange
from .._ops.addressing import as_indices, require_in_range
from .._ops.faults import report
from .._ops.views import with_size
from .._tracing.array import Array
from ._nodes import bind, get_dtype
from ._registry import lowers


def _check(index: Array, x: Array, dim: int) -> Array:
    """Unlike a subscript, these ops take no index from the end."""
    size, wide = x.shape[dim], kf.astype(index, kf.int64)
    text = "the index {} is out of range; give one from 0 to below the dimension's size"
    report(wide, lambda each: (each < 0) | (each >= size), IndexOutOfRange, text)
    return wide


def _get_values(node: Node, *names: str) -> list[Any]:
    return [torch.fx.map_arg(bind(node)[name], lambda each: each.meta["val"]) for name in names]


def _has_equal_ranks(node: Node) -> bool:
    x, index = _get_values(node, "self", "index")
    return bool(x.ndim == index.ndim > 0)


def _cut_to(x: Array, shape: Sequence[Any], whole: int | None = None) -> Array:
    return x[tuple(slice(None if at == whole else size) for at, size in enumerate(shape))]


@lowers("gather.default", accepts=_has_equal_ranks)
def _gather(_: Node, x: Array, dim: int, index: Array, *__: Any) -> Array:
    return kf.take_along_axis(_cut_to(x, index.shape, dim % x.ndim), _check(index, x, dim), dim)


@lowers("index_select.default", accepts=lambda node: _get_values(node, "self")[0].ndim > 0)
def _index_select(_: Node, x: Array, dim: int, index: Array) -> Array:
    return kf.take(x, kf.ravel(_check(index, x, dim)), dim)


@lowers("embedding.default")
def _embedding(_: Node, table: Array, index: Array, *__: Any) -> Array:
    return kf.take(table, _check(index, table, 0), 0)


def _has_no_mask(node: Node) -> bool:
    (indices,) = _get_values(node, "indices")
    return all(each is None or each.dtype in (torch.int32, torch.int64) for each in indices)


def _merge_indexed(x: Array, indices: Sequence[Array | None]) -> tuple[Array, Array, int]:
    """The indexed dimensions become one: where they were if they are neighbours, and else first.

    Gives a view with that dimension, the indices into it, and its place.
    """
    given = {at: index for at, index in enumerate(indices) if index is not None}
    axis = min(given) if max(given) - min(given) < len(given) else 0
    flat = kf.zeros((), kf.int64)
    for at, index in given.items():
        require_in_range(index, size := x.shape[at])
        flat = flat * size + as_indices(index, size)
    x = kf.moveaxis(x, list(given), list(range(axis, axis + len(given))))
    end = axis + len(given)
    return (
        kf.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:end]), *x.shape[end:])),
        flat,
        axis,
    )


@lowers("index.Tensor _unsafe_index.Tensor", accepts=_has_no_mask)
def _index(_: Node, x: Array, indices: Sequence[Array | None]) -> Array:
    return kf.take(*_merge_indexed(x, indices))


def _add_slices(x: Array, index: Array, new: Array, axis: int) -> Array:
    """The inverse of `take`: the dimensions of the index stand at the axis of `new`."""
    new = kf.broadcast_to(new, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))
    new = kf.reshape(new, with_size(x.shape, axis, index.size))
    added: Array = kf.scatter(x, kf.ravel(index), new, axis, combine="add")
    return added


@lowers(
    "index_put.default _unsafe_index_put.default",
    accepts=lambda node: bind(node)["accumulate"] and _has_no_mask(node),
)
def _index_put(_: Node, x: Array, indices: Sequence[Array | None], new: Array, *__: Any) -> Array:
    merged, flat, axis = _merge_indexed(x, indices)
    places = [at for at, index in enumerate(indices) if index is not None]
    moved = list(range(axis, axis + len(places)))
    shape = kf.moveaxis(x, places, moved).shape
    return kf.moveaxis(kf.reshape(_add_slices(merged, flat, new, axis), shape), moved, places)


@lowers("index_add.default", accepts=lambda node: _get_values(node, "self")[0].ndim > 0)
def _index_add(_: Node, x: Array, dim: int, index: Array, new: Array, alpha: Any) -> Array:
    new = new if isinstance(alpha, int) and alpha == 1 else new * alpha
    return _add_slices(x, kf.ravel(_check(index, x, dim)), new, dim % x.ndim)


@lowers("embedding_dense_backward.default", accepts=lambda node: not node.args[4])
def _embedding_backward(
    _: Node, dy: Array, index: Array, count: Any, padding: Any, *__: Any
) -> Array:
    index = kf.astype(index, kf.int64)
    if not isinstance(padding, int) or padding >= 0:
        index = kf.where(index == padding, count, index)
    return _add_slices(kf.zeros((count, dy.shape[-1]), dy.dtype), index, dy, 0)


def _define_scatter(names: str, combine: str | None) -> None:
    @lowers(names, accepts=_has_equal_ranks)
    def lower(node: Node, x: Array, dim: int, index: Array, new: Any) -> Array:
        index, new = _check(index, x, dim), kf.astype(new, get_dtype(node))
        new, result = _cut_to(new, index.shape) if new.ndim else new, x.snapshot()
        part = _cut_to(result, index.shape, dim % x.ndim)
        if isinstance(count := index.shape[dim], int) and count == 1:
            # One comparison for each element fuses with what follows, as a loss's gradient needs.
            places = kf.arange(x.shape[dim])[(..., *[None] * (x.ndim - 1 - dim % x.ndim))]
            part.assign(kf.where(places == index, part + new if combine else new, part))
        else:
            part.assign(kf.scatter(part, index, new, dim, combine=combine))
        return result


_define_scatter("scatter.value scatter.src", None)
_define_scatter("scatter_add.default", "add")
