"""Lowers ATen's ops that index by tensors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

import kernelfuse as kf

from .._addressing import as_indices, require_in_range
from .._array import Array
from .._errors import IndexOutOfRange
from .._faults import report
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


@lowers("index.Tensor _unsafe_index.Tensor", accepts=_has_no_mask)
def _index(_: Node, x: Array, indices: Sequence[Array | None]) -> Array:
    """The indexed dimensions become one: where they were if they are neighbours, and else first."""
    given = {at: index for at, index in enumerate(indices) if index is not None}
    axis = min(given) if max(given) - min(given) < len(given) else 0
    flat = kf.zeros((), kf.int64)
    for at, index in given.items():
        require_in_range(index, size := x.shape[at])
        flat = flat * size + as_indices(index, size)
    x = kf.moveaxis(x, list(given), list(range(axis, axis + len(given))))
    end = axis + len(given)
    merged = kf.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:end]), *x.shape[end:]))
    return kf.take(merged, flat, axis)


@lowers("scatter.value scatter.src", accepts=_has_equal_ranks)
def _scatter(node: Node, x: Array, dim: int, index: Array, new: Any) -> Array:
    index, new = _check(index, x, dim), kf.astype(new, get_dtype(node))
    new, result = _cut_to(new, index.shape) if new.ndim else new, x.snapshot()
    part = _cut_to(result, index.shape, dim % x.ndim)
    if isinstance(count := index.shape[dim], int) and count == 1:
        # One comparison for each element fuses with what follows, as a loss's gradient needs.
        places = kf.arange(x.shape[dim])[(..., *[None] * (x.ndim - 1 - dim % x.ndim))]
        part.assign(kf.where(places == index, new, part))
    else:
        part.assign(kf.scatter(part, index, new, dim))
    return result
