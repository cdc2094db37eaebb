"""Lowers ATen's pooling, as one shifted slice for each place of a small window."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

import kernelfuse as kf

from .._tracing.array import Array
from ._nodes import bind, get_dtype, get_tensors
from ._registry import lowers

#: Each place of a window is a load of its own.
_MOST_PLACES = 25


def _as_pair(values: Sequence[int]) -> list[int]:
    return [*values, *values][:2]


def _has_small_window(node: Node) -> bool:
    given = bind(node)
    return (
        not given["ceil_mode"]
        and get_tensors(node)[0].is_floating_point()
        and math.prod(_as_pair(given["kernel_size"])) <= _MOST_PLACES
    )


def _slide(
    x: Array, fill: Any, window: Any, steps: Any, padding: Any, dilation: Any = (1,)
) -> Iterator[Array]:
    """For each place of a window over the last two dimensions, its element of every window."""
    window, steps, padding, dilation = map(_as_pair, (window, steps or window, padding, dilation))
    if any(padding):
        widths = [(0, 0)] * (x.ndim - 2) + [(each, each) for each in padding]
        x = kf.pad(x, widths, constant_values=fill)
    for place in itertools.product(*map(range, window)):
        spans = (
            slice(at * gap, size - (count - 1 - at) * gap, step)
            for at, gap, size, count, step in zip(
                place, dilation, x.shape[-2:], window, steps, strict=True
            )
        )
        yield x[(..., *spans)]


@lowers("avg_pool2d.default", accepts=_has_small_window)
def _average(
    node: Node, x: Array, window: Any, steps: Any, padding: Any, _: bool, counts_pads: bool, by: Any
) -> Array:
    def add_up(terms: Array) -> Array:
        return functools.reduce(kf.add, _slide(terms, 0, window, steps, padding))

    x = kf.astype(x, x.dtype.wide)
    if by is None:
        by = math.prod(_as_pair(window)) if counts_pads else add_up(kf.ones(x.shape[-2:], x.dtype))
    return kf.astype(add_up(x) / by, get_dtype(node))


@lowers("max_pool2d_with_indices.default", accepts=_has_small_window)
def _maximum(_: Node, x: Array, *arguments: Any) -> tuple[Array, Array]:
    """The first of equal values wins, but the last NaN. A pad has the place -1, and never wins."""
    rows, columns = (kf.arange(size) for size in x.shape[-2:])
    places = rows[:, None] * x.shape[-1] + columns
    geometry = arguments[:4]
    values = list(_slide(x, -torch.inf, *geometry))
    pairs = zip(values, _slide(places, -1, *geometry), strict=True)
    best, place = next(pairs)
    for value, at in pairs:
        wins = (value > best) | kf.isnan(value) | (place < 0)
        best, place = kf.where(wins, value, best), kf.where(wins, at, place)
    # So the values cost less where nothing needs their places.
    return functools.reduce(kf.maximum, values), kf.broadcast_to(place, best.shape)
