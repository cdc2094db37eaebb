"""Makes the library's own view of a real tensor, for a function that gives one out."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._ir.sizes import Dim, Shape, get_value

#: From the base and the values of the call's sizes. It must hold nothing of the trace's arrays.
Replay: TypeAlias = Callable[[Any, Sequence[Any]], Any]


def reshape(shape: Shape) -> Replay:
    return lambda base, values: base.reshape([get_value(n, values) for n in shape])


def transpose(order: Sequence[int]) -> Replay:
    return lambda base, _: (getattr(base, "permute", None) or base.transpose)(order)


def broadcast(shape: Shape) -> Replay:
    def replay(base: Any, values: Sequence[Any]) -> Any:
        sizes = [get_value(n, values) for n in shape]
        return base.expand(sizes) if hasattr(base, "expand") else np.broadcast_to(base, sizes)

    return replay


def select(ranges: Sequence[tuple[Dim, Dim, int]], shape: Shape) -> Replay:
    """Each range is a start, a count and a step."""

    def replay(base: Any, values: Sequence[Any]) -> Any:
        key = []
        for first, count, step in ranges:
            stop = (start := get_value(first, values)) + get_value(count, values) * step
            key.append(slice(start, stop if stop >= 0 else None, step))
        return reshape(shape)(base[(*key, ...)], values)

    return replay


def attribute(name: str) -> Replay:
    return lambda base, _: getattr(base, name)


def method(name: str, *arguments: Any) -> Replay:
    return lambda base, _: getattr(base, name)(*arguments)
