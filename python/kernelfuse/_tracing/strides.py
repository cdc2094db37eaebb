"""The strides that an array would have in its library, which decide whether a reshape copies."""

import math
from typing import TypeAlias

from .._ir.sizes import Dim, Shape, same

#: In elements. None if they are not known.
Strides: TypeAlias = Shape | None


def pack(shape: Shape) -> Shape:
    return tuple(math.prod(shape[at + 1 :]) for at in range(len(shape)))


def is_packed(shape: Shape, strides: Shape) -> bool:
    triples = zip(shape, strides, pack(shape), strict=True)
    return all(own == packed or size <= 1 for size, own, packed in triples)


def merges_dimensions(old: Shape, new: Shape) -> bool:
    """False if the reshape plainly keeps them, and so is a view whatever the strides."""
    before, after = ([n for n in shape if not same(n, 1)] for shape in (old, new))
    return len(before) > 1 and not (len(before) == len(after) and all(map(same, before, after)))


def reshape_strides(old: Shape, strides: Shape, new: Shape) -> Strides:
    """Those of a view with the new shape, or None if the elements must be copied for it."""
    if math.prod(old) == 0:
        return pack(new)
    # Each run is as many elements at one distance from each other.
    runs: list[tuple[Dim, Dim]] = []
    for size, stride in zip(old[::-1], strides[::-1], strict=True):
        if size == 1:
            continue
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        else:
            runs.append((size, stride))
    found: list[Dim] = []
    taken: Dim = 1
    for size in new[::-1]:
        found.append(taken * runs[0][1] if runs else 1)
        taken = taken * size
        if runs and taken > runs[0][0]:
            return None
        if runs and taken == runs[0][0]:
            runs, taken = runs[1:], 1
    return tuple(found[::-1])
