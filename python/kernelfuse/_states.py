"""The states of combiners that users write, unrolled into single numbers."""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arithmetic import astype
from ._array import Array
from ._components import from_objects, to_objects
from ._dtypes import DType
from ._emitting import concrete, trace_body
from ._errors import TraceError
from ._limits import MAX_STATE_WIDTH
from ._operands import as_array
from ._scalars import cast, result_type
from ._sizes import get_hint
from ._trace import current
from ._trees import Structure, flatten, flatten_like, unflatten
from ._views import as_dim

#: What a combiner raises, through NumPy too, when its state has other shapes than it expects.
_MISREAD = (ValueError, IndexError)
#: The most leaves that are found to be the same for all elements. More need `state_ndim`.
_MAX_SHARED = 2
#: Each costs a trace of the combiner, and one that is at fault fails in all.
_MAX_GUESSES = 36


class NeedsComponents(TraceError):
    """A combiner took a number for a vector or a matrix, so its state has more dimensions."""

    def __init__(self, ndim: int) -> None:
        super().__init__(
            "the combiner indexes or multiplies a single number; give its arrays more dimensions "
            "after the axis, or set state_ndim"
        )
        self.ndim = ndim


def _require_room(count: int) -> None:
    if count > MAX_STATE_WIDTH:
        raise TraceError(
            f"the state has {count} numbers, and the limit is {MAX_STATE_WIDTH}; make it smaller, "
            "or set state_ndim"
        )


@dataclass
class State:
    """What a combiner carries: a tree, in which each leaf is a number, a vector or a matrix."""

    structure: Structure
    shapes: list[tuple[int, ...]]
    dtypes: list[DType]
    #: Which leaves are Python's integers, and have not yet taken the type of an array.
    weak: list[bool]
    #: The type that a Python float takes.
    floating: DType

    def _spread(self) -> list[DType]:
        """The type of each component."""
        return [d for d, s in zip(self.dtypes, self.shapes, strict=True) for _ in np.ndindex(s)]

    def _assemble(self, components: Sequence[Array]) -> Any:
        remaining, leaves = iter(components), []
        for shape, weak in zip(self.shapes, self.weak, strict=True):
            box = np.empty(shape, object)
            for at in np.ndindex(shape):
                component = next(remaining)
                box[at] = cast(component, component.dtype, weak=weak)
            leaves.append(from_objects(box))
        return unflatten(self.structure, leaves)

    def trace(self, combine: Callable[[Any, Any], Any]) -> str:
        """The text of the body. A leaf's type widens to what the combiner gives for it."""
        while True:
            before = [*self.dtypes], [*self.weak]
            leaves = zip(self.dtypes, self.shapes, strict=True)
            _require_room(sum(dtype.part_count * math.prod(shape) for dtype, shape in leaves))
            body, _ = trace_body(self._spread() * 2, lambda both: self._combine(combine, both))
            if (self.dtypes, self.weak) == before:
                return body

    def _widen(self, at: int, values: Sequence[Array]) -> None:
        dtype = result_type(Array((), self.dtypes[at], weak=self.weak[at]), *values)
        is_weak = self.weak[at] and all(each.weak for each in values)
        if is_weak and dtype.rank >= 2:
            dtype = result_type(Array((), dtype, weak=True), Array((), self.floating))
        elif is_weak:
            dtype = current().rules.default(dtype)
        self.dtypes[at], self.weak[at] = dtype.wide, is_weak and dtype.rank < 2

    def _combine(self, combine: Callable[[Any, Any], Any], both: list[Array]) -> list[Array]:
        half = len(both) // 2
        result = combine(self._assemble(both[:half]), self._assemble(both[half:]))
        components = []
        for at, leaf in enumerate(flatten_like(self.structure, result, "the combiner's result")):
            if (box := to_objects(leaf)).shape != self.shapes[at]:
                raise TraceError(
                    f"the combiner gives the shape {box.shape} for a state of {self.shapes[at]}; "
                    "give back what it takes"
                )
            values = [as_array(each) for each in box.flat]
            if not all(each.is_scalar for each in values):
                raise TraceError("the combiner gives a whole array; make it part of the state")
            self._widen(at, values)
            components += [cast(each, self.dtypes[at]) for each in values]
        return components


class Leaves:
    """The arrays that a scan or a reduction combines, and how they divide into lines and states."""

    def __init__(self, xs: Any, state_ndim: Any) -> None:
        leaves, self.structure = flatten(xs)
        if not leaves:
            raise TraceError("there is nothing to combine; give at least one array")
        self.given = [as_array(each) for each in leaves]
        floats = [x.dtype.part.wide for x in self.given if not x.weak and x.dtype.rank >= 2]
        rules = current().rules
        self._floating = max(floats or [rules.floating], key=lambda dtype: dtype.bits)
        #: Python's floats have the precision of the arrays beside them.
        self.arrays = [
            astype(x, result_type(x, Array((), self._floating)))
            if x.weak and x.dtype.rank >= 2
            else concrete(x)
            for x in self.given
        ]
        self.ndim = max(x.ndim for x in self.arrays)
        #: The dimensions of one element: the most of any leaf, or those of each, if they are given.
        self._rank: int | None = None
        self._ranks: list[int] | None = None
        if isinstance(state_ndim, tuple | list | dict):
            each = flatten_like(self.structure, state_ndim, "state_ndim")
            self._ranks = [int(as_dim(rank)) for rank in each]
        elif state_ndim is not None:
            self._rank = int(as_dim(state_ndim))
        stated = zip(self.arrays, self._ranks, strict=True) if self._ranks else ()
        if (self._rank or 0) < 0 or any(not 0 <= rank <= x.ndim for x, rank in stated):
            raise TraceError(f"state_ndim is {state_ndim}; count trailing dimensions of the arrays")
        if self._ranks:
            # A negative axis counts from the end of an array that has all the lines' dimensions.
            pairs = zip(self.arrays, self._ranks, strict=True)
            self.ndim = max((x.ndim - rank, x.ndim) for x, rank in pairs)[1]

    def count_line_dimensions(self) -> int:
        """As far as `state_ndim` tells."""
        if self._ranks is None:
            return self.ndim - (self._rank or 0)
        return max(x.ndim - rank for x, rank in zip(self.arrays, self._ranks, strict=True))

    def _read(self, ranks: Sequence[int], combine: Any) -> tuple[State, str]:
        shapes = [x.shape[x.ndim - rank :] for x, rank in zip(self.arrays, ranks, strict=True)]
        state = State(
            self.structure,
            [tuple(map(get_hint, shape)) for shape in shapes],
            [x.dtype.wide if combine else x.dtype for x in self.arrays],
            [x.weak and x.dtype.rank < 2 for x in self.given],
            self._floating,
        )
        body = state.trace(combine) if combine else ""
        # Only now, so that a reading that fails makes no size a constant.
        state.shapes = [tuple(map(int, shape)) for shape in shapes]
        return state, body

    def _infer(self, combine: Any, axis: int, shared: Collection[int]) -> tuple[State, str]:
        """The leaves align from the left, so that a vector can go with a matrix."""
        ndim = max(x.ndim for at, x in enumerate(self.arrays) if at not in shared)
        rank = self._rank or 0
        while True:
            if rank >= ndim - axis:
                raise TraceError(f"state_ndim is {rank}; count only dimensions after the axis")
            ranks = [
                x.ndim if at in shared else max(x.ndim - ndim + rank, 0)
                for at, x in enumerate(self.arrays)
            ]
            try:
                return self._read(ranks, combine)
            except (NeedsComponents, IndexError) as need:
                wanted = min(max(getattr(need, "ndim", 0), rank + 1), ndim - axis - 1)
                if self._rank is not None or wanted <= rank:
                    raise
                rank = wanted

    def find_state(self, combine: Any, axis: int) -> tuple[State, str]:
        """The state after this axis, and the combiner's body. A named combiner is given as None."""
        if combine:
            _require_room(sum(x.dtype.part_count for x in self.arrays))
        if self._ranks is not None:
            if self.count_line_dimensions() <= axis:
                raise TraceError(
                    f"state_ndim is {self._ranks}; count only dimensions after the axis"
                )
            return self._read(self._ranks, combine)
        try:
            return self._infer(combine, axis, ())
        except _MISREAD:
            # The combiner may need a leaf whole, as one matrix for all elements.
            small = [
                at
                for at, x in enumerate(self.arrays)
                if 0 < x.ndim <= 2 and math.prod(map(get_hint, x.shape)) < MAX_STATE_WIDTH
            ]
            counts = range(1, min(_MAX_SHARED + 1, len(self.arrays)))
            choices = (each for n in counts for each in itertools.combinations(small, n))
            for shared in itertools.islice(choices, _MAX_GUESSES):
                with contextlib.suppress(*_MISREAD):
                    return self._infer(combine, axis, shared)
            raise
