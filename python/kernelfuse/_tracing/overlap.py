"""Arguments that share memory, of which one is changed in place. They become views of one base."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from .._frameworks.base import Launching
from .._frameworks.known import find_framework
from .._ir.dtypes import DType, int64
from .._ir.errors import TraceError
from .._ir.operators import ops
from .._ir.sizes import Leaves, Shape
from .._ir.writer import Argument
from .array import Array
from .scalars import join_complex
from .trace import current

#: The groups of leaves whose ranges of addresses meet.
Overlaps: TypeAlias = tuple[tuple[int, ...], ...]


def _get_owner(x: Any) -> Launching:
    owner = find_framework(x)
    assert isinstance(owner, Launching)
    return owner


def _find_bounds(x: Any) -> tuple[int, int]:
    """The address of its lowest element, and the one after its highest."""
    owner = _get_owner(x)
    spans = [
        (n - 1) * step * x.itemsize for n, step in zip(x.shape, owner.get_strides(x), strict=True)
    ]
    first = owner.get_address(x)
    return first + sum(min(n, 0) for n in spans), first + sum(max(n, 0) for n in spans) + x.itemsize


def may_overlap(a: Any, b: Any) -> bool:
    if not all(isinstance(find_framework(x), Launching) and math.prod(x.shape) for x in (a, b)):
        return False
    (low, high), (other_low, other_high) = _find_bounds(a), _find_bounds(b)
    return low < other_high and other_low < high


def find_overlaps(leaves: Leaves, written: list[int]) -> Overlaps:
    tensors = (at for at, x in enumerate(leaves) if find_framework(x) and 0 not in x.shape)
    groups: list[list[int]] = []
    reached = 0
    for (low, high), at in sorted((_find_bounds(leaves[at]), at) for at in tensors):
        if low >= reached:
            groups.append([])
        groups[-1].append(at)
        reached = max(reached, high)
    shared = (group for group in groups if len(group) > 1 and set(group) & set(written))
    return tuple(sorted(tuple(sorted(group)) for group in shared))


def _find_offset(group: tuple[int, ...], at: int, leaves: Leaves) -> int:
    x, low = leaves[at], min(_find_bounds(leaves[each])[0] for each in group)
    offset, rest = divmod(_get_owner(x).get_address(x) - low, x.itemsize)
    if rest or x.dtype != leaves[group[0]].dtype:
        raise TraceError(
            "two arguments overlap with different types or alignments, and one is changed in "
            "place; pass one of them, and view it as the other inside the function"
        )
    return int(offset)


def make_base(group: tuple[int, ...], leaves: Leaves) -> Any:
    """A vector over all of the group's memory."""
    bounds = [_find_bounds(leaves[at]) for at in group]
    low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
    x = leaves[group[bounds.index(min(bounds))]]
    return _get_owner(x).span(x, (high - low) // x.itemsize)


class SharedMemory:
    def __init__(self, overlaps: Overlaps) -> None:
        self._groups = {at: group for group in overlaps for at in group}
        #: By the name of its argument.
        self.bases: dict[str, Array] = {}

    def holds(self, at: int) -> bool:
        return at in self._groups

    def _declare_base(self, group: tuple[int, ...], dtype: DType) -> Array:
        trace, name = current(), f"%base{group[0]}"
        if name not in self.bases:
            length = trace.read(lambda leaves: make_base(group, leaves).shape[0])
            is_complex = dtype.kind == "c"
            x = Array([name], dtype.part, (length,) + (2,) * is_complex)
            trace.arguments[name] = Argument(x.type, leaf=group[0], group=group)
            self.bases[name] = join_complex(x[..., 0], x[..., 1]) if is_complex else x
        return self.bases[name]

    def make_view(self, at: int, dtype: DType, shape: Shape) -> Array:
        trace, group = current(), self._groups[at]
        base = self._declare_base(group, dtype)
        find: Callable[[Leaves], int] = functools.partial(_find_offset, group, at)
        places = ops.full((), trace.read(find), int64)
        for size, stride in zip(shape, trace.read_strides(at), strict=True):
            places = places[..., None] + ops.arange(size, dtype=int64) * stride
        return base.make_view(
            lambda whole: ops.take(whole, places),
            lambda whole, new: ops.scatter(whole, ops.ravel(places), ops.ravel(new), unique=True),
        )
