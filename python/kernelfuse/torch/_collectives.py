"""Lowers ATen's reductions and cumulative ops."""

import math
from collections.abc import Callable
from typing import Any

from torch.fx import Node

import kernelfuse as kf

from .._ops.reductions import keep_best, with_positions
from .._ops.statistics import find_moments
from .._tracing.array import Array
from ._nodes import bind, get_dtype, get_tensors, sort_by_strides
from ._registry import lowers


def _find_axes(x: Array, dims: Any) -> Any:
    """ATen lets a number have an axis, and takes no axes for all of them."""
    return dims if x.ndim and (isinstance(dims, int) or dims) else None


def _define_reduction(names: str, function: Callable[..., Array], *, casts: bool = True) -> None:
    @lowers(names)
    def lower(node: Node, x: Array, *arguments: Any) -> Array:
        given = dict(zip(list(bind(node))[1:], arguments, strict=True))
        dims, dtype = given.get("dim"), get_dtype(node)
        axes = () if dims == [] and not casts else _find_axes(x, dims)
        x = kf.astype(x, dtype) if casts else x
        return kf.astype(function(x, axes, keepdims=given.get("keepdim", False)), dtype)


_define_reduction("sum.default sum.dim_IntList", kf.sum)
_define_reduction("prod.default prod.dim_int", kf.prod)
_define_reduction("mean.default mean.dim", kf.mean)
_define_reduction("amax max.default", kf.max)
_define_reduction("amin min.default", kf.min)
_define_reduction("logsumexp.default", kf.logsumexp)
_define_reduction("any.default any.dim any.dims", kf.any, casts=False)
_define_reduction("all.default all.dim all.dims", kf.all, casts=False)
_define_reduction("argmax", kf.argmax, casts=False)
_define_reduction("argmin", kf.argmin, casts=False)


def _define_spread(names: str, function: Callable[..., Array], *, in_double: bool) -> None:
    @lowers(names)
    def lower(node: Node, x: Array, dims: Any, correction: Any, keepdims: bool) -> Any:
        axes, ddof = _find_axes(x, dims), 1 if correction is None else correction
        order = sort_by_strides(get_tensors(node.all_input_nodes[0])[0]) or [0]
        variance, mean = find_moments(
            x, axes, ddof, keepdims, in_double=in_double, innermost=order[-1]
        )
        spread = kf.astype(function(variance), x.dtype)
        return (spread, kf.astype(mean, x.dtype)) if len(get_tensors(node)) == 2 else spread


# Norms are made of var_mean, and PyTorch's own kernels for them work in 32 bits.
_define_spread("var_mean.correction", kf.positive, in_double=False)
_define_spread("var.correction", kf.positive, in_double=True)
_define_spread("std.correction std_mean.correction", kf.sqrt, in_double=True)


@lowers(
    "linalg_vector_norm", accepts=lambda node: not any(isinstance(a, Node) for a in node.args[1:])
)
def _norm(node: Node, x: Array, order: float, dims: Any, keepdims: bool, *_: Any) -> Array:
    dtype, axes = get_dtype(node), _find_axes(x, dims)
    x = abs(kf.astype(x, dtype.wide))
    if math.isinf(order):
        return kf.astype((kf.max if order > 0 else kf.min)(x, axes, keepdims=keepdims), dtype)
    total = kf.sum(x**order if order else x != 0, axes, keepdims=keepdims)
    return kf.astype(total ** (1 / order) if order else total, dtype)


def _define_extremes(overall: str, running: str, beats: Callable[[Array, Array], Array]) -> None:
    @lowers(overall)
    def lower(_: Node, x: Array, dim: int, keepdims: bool) -> Any:
        if not x.ndim:
            return x, kf.zeros((), kf.int64)
        return kf.reduce(
            keep_best(beats),
            with_positions(x, dim % x.ndim),
            dim,
            keepdims=keepdims,
            state_ndim=(0, 0),
            associative=True,
        )

    @lowers(running)
    def lower_running(_: Node, x: Array, dim: int) -> Any:
        if not x.ndim:
            return x, kf.zeros((), kf.int64)
        return kf.scan(
            keep_best(beats, last=True),
            with_positions(x, dim % x.ndim),
            dim,
            state_ndim=(0, 0),
            associative=True,
        )


_define_extremes("max.dim", "cummax.default", kf.greater)
_define_extremes("min.dim", "cummin.default", kf.less)


def _define_cumulative(names: str, function: Callable[..., Array]) -> None:
    @lowers(names)
    def lower(node: Node, x: Array, dim: int, *_: Any) -> Array:
        return function(x, dim, get_dtype(node)) if x.ndim else kf.astype(x, get_dtype(node))


_define_cumulative("cumsum.default", kf.cumsum)
_define_cumulative("cumprod.default", kf.cumprod)
_define_cumulative("logcumsumexp.default", kf.logcumsumexp)
