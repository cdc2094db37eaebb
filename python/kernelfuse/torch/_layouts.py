"""Lowers ATen's views, the ops that copy elements to other places, and those that make tensors."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

from torch.fx import Node

import kernelfuse as kf

from .._ir.sizes import Dim
from .._ops.indexing import slice_along
from .._tracing.array import Array
from ._nodes import bind, get_dtype, get_tensors
from ._registry import Role, lowers


@lowers("alias detach lift_fresh", Role.FREE)
def _alias(_: Node, x: Array) -> Array:
    return x


@lowers("view.default _unsafe_view _reshape_alias", Role.FREE)
def _view(_: Node, x: Array, shape: Sequence[Dim], *__: Any) -> Array:
    return kf.reshape(x, shape)


@lowers("permute", Role.FREE)
def _permute(_: Node, x: Array, order: Sequence[int]) -> Array:
    return kf.transpose(x, order)


@lowers("transpose.int t", Role.FREE)
def _transpose(_: Node, x: Array, a: int = 0, b: int = -1) -> Array:
    return kf.swapaxes(x, a, b) if x.ndim else x


@lowers("unsqueeze", Role.FREE)
def _unsqueeze(_: Node, x: Array, dim: int) -> Array:
    return kf.expand_dims(x, dim)


@lowers("squeeze.default squeeze.dim squeeze.dims", Role.FREE)
def _squeeze(_: Node, x: Array, dims: Any = None) -> Array:
    dims = range(x.ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    return kf.squeeze(x, [at for at in dims if x.ndim and x.shape[at] == 1])


@lowers("expand", Role.FREE)
def _expand(_: Node, x: Array, shape: Sequence[Dim], *__: Any) -> Array:
    kept = (size if size >= 0 else x.shape[at - len(shape)] for at, size in enumerate(shape))
    return kf.broadcast_to(x, list(kept))


@lowers("prims::broadcast_in_dim", Role.FREE)
def _broadcast_in_dim(_: Node, x: Array, shape: Sequence[Dim], dims: Sequence[int]) -> Array:
    added = [at for at in range(len(shape)) if at not in dims]
    return kf.broadcast_to(kf.expand_dims(x, added), shape)


@lowers("slice.Tensor", Role.FREE)
def _slice(_: Node, x: Array, dim: int, start: Any, end: Any, step: Dim) -> Array:
    return slice_along(
        x, dim, start, None if isinstance(end, int) and end == sys.maxsize else end, step
    )


@lowers("select.int", Role.FREE)
def _select(_: Node, x: Array, dim: int, index: Dim) -> Array:
    return x[(slice(None),) * (dim % x.ndim) + (index,)]


@lowers("unbind.int", Role.FREE)
def _unbind(node: Node, x: Array, dim: int) -> list[Array]:
    return [_select(node, x, dim, at) for at in range(len(get_tensors(node)))]


@lowers("split.Tensor split_with_sizes unsafe_split.Tensor", Role.FREE)
def _split(node: Node, x: Array, sizes: Any, dim: int) -> list[Array]:
    sizes = sizes if isinstance(sizes, Sequence) else [sizes] * len(get_tensors(node))
    return kf.split(x, list(itertools.accumulate(sizes[:-1])), dim)


@lowers("flip")
def _flip(_: Node, x: Array, dims: Sequence[int]) -> Array:
    return kf.flip(x, dims) if x.ndim else x


@lowers("roll")
def _roll(_: Node, x: Array, shifts: Sequence[Dim], dims: Sequence[int]) -> Array:
    return kf.roll(x, shifts, dims or None)


@lowers("cat.default")
def _cat(node: Node, arrays: Sequence[Array], dim: int) -> Array:
    # An empty vector may stand among tensors of any rank.
    pieces = [kf.astype(x, get_dtype(node)) for x in arrays if x.ndim != 1 or x.shape[0] != 0]
    return kf.concatenate(pieces, dim) if pieces else kf.zeros(0, get_dtype(node))


@lowers("stack.default")
def _stack(node: Node, arrays: Sequence[Array], dim: int) -> Array:
    return kf.stack([kf.astype(x, get_dtype(node)) for x in arrays], dim)


@lowers("constant_pad_nd")
def _pad(_: Node, x: Array, widths: Sequence[Dim], value: Any) -> Array:
    pairs = [*zip(widths[::2], widths[1::2], strict=True), *[(0, 0)] * x.ndim][: x.ndim][::-1]
    if not pairs:
        return x
    # A negative width cuts. Cutting first leaves a shift as long as the line, so that it fuses.
    cuts = tuple(slice(max(-low, 0), high if high < 0 else None) for low, high in pairs)
    pads = [(max(low, 0), max(high, 0)) for low, high in pairs]
    if all(
        max(-low, 0) + max(-high, 0) <= n for (low, high), n in zip(pairs, x.shape, strict=True)
    ):
        return kf.pad(x[cuts], pads, constant_values=value)
    return kf.pad(x, pads, constant_values=value)[cuts]


@lowers("slice_scatter")
def _slice_scatter(node: Node, base: Array, new: Array, *bounds: Any) -> Array:
    result = base.snapshot()
    _slice(node, result, *bounds).assign(new)
    return result


@lowers("select_scatter")
def _select_scatter(node: Node, base: Array, new: Array, dim: int, index: Dim) -> Array:
    result = base.snapshot()
    _select(node, result, dim, index).assign(new)
    return result


@lowers("slice_backward")
def _slice_backward(node: Node, gradient: Array, shape: Sequence[Dim], *bounds: Any) -> Array:
    return _slice_scatter(node, kf.zeros(shape, gradient.dtype), gradient, *bounds)


@lowers("select_backward")
def _select_backward(node: Node, gradient: Array, shape: Sequence[Dim], *place: Any) -> Array:
    return _select_scatter(node, kf.zeros(shape, gradient.dtype), gradient, *place)


@lowers("scalar_tensor", Role.FREE)
def _scalar_tensor(node: Node, value: Any, *_: Any) -> Array:
    return kf.astype(value, get_dtype(node))


@lowers("full.default", Role.FREE)
def _full(node: Node, shape: Sequence[Dim], value: Any, *_: Any) -> Array:
    return kf.full(shape, value, get_dtype(node))


@lowers("new_full", Role.FREE)
def _new_full(node: Node, _: Array, shape: Sequence[Dim], value: Any, *__: Any) -> Array:
    return _full(node, shape, value)


@lowers("full_like")
def _full_like(node: Node, x: Array, value: Any, *_: Any) -> Array:
    return _full(node, x.shape, value)


def _define_filled(value: int, plain: str, new: str, like: str) -> None:
    lowers(plain, Role.FREE)(lambda node, shape, *_: _full(node, shape, value))
    lowers(new, Role.FREE)(lambda node, _, shape, *__: _full(node, shape, value))
    lowers(like)(lambda node, x, *_: _full(node, x.shape, value))


_define_filled(0, "zeros.default", "new_zeros new_empty", "zeros_like zero")
_define_filled(1, "ones.default", "new_ones", "ones_like")


def _counts_in_integers(node: Node) -> bool:
    bounds = (bind(node).get(name, 0) for name in ("start", "end", "step"))
    return not any(isinstance(getattr(each, "meta", {}).get("val", each), float) for each in bounds)


@lowers("arange", Role.FREE, _counts_in_integers)
def _arange(node: Node, *arguments: Any) -> Array:
    given = dict(zip(bind(node), arguments, strict=True))
    return kf.arange(given.get("start", 0), given["end"], given.get("step", 1), get_dtype(node))
