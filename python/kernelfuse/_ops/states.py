"""The states of combiners that users write, unrolled into single numbers."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir.dtypes import DType
from .._ir.errors import TraceError
from .._ir.limits import MAX_STATE_WIDTH
from .._ir.sizes import Shape, get_hint
from .._ir.trees import Structure, flatten, flatten_like, unflatten
from .._tracing.array import Array
from .._tracing.components import from_objects, to_objects
from .._tracing.emitting import concrete, trace_body
from .._tracing.operands import as_array
from .._tracing.scalars import cast, result_type
from .._tracing.trace import current
from .casts import astype
from .probes import Probe, compute
from .views import as_dim

_RESULT = "the combiner's result"


def refuse_number() -> TraceError:
    return TraceError(
        "the combiner indexes or multiplies a single number; give its arrays more dimensions "
        "after the axis, or set state_ndim"
    )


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

    def count_numbers(self) -> int:
        leaves = zip(self.dtypes, self.shapes, strict=True)
        return sum(dtype.part_count * math.prod(shape) for dtype, shape in leaves)

    def make_elements(self) -> list[Any]:
        """A value for each leaf, of which nothing but the type and the shape has a meaning."""
        _require_room(self.count_numbers())
        made = [Array(["%element"] * each.part_count, each) for each in self._spread()]
        return flatten_like(self.structure, self._assemble(made), "the state")

    def trace(self, combine: Callable[[Any, Any], Any]) -> str:
        """The text of the body. A leaf's type widens to what the combiner gives for it."""
        while True:
            before = [*self.dtypes], [*self.weak]
            _require_room(self.count_numbers())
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
        for at, leaf in enumerate(flatten_like(self.structure, result, _RESULT)):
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

    def _list_shapes(self, ranks: Sequence[int]) -> list[Shape]:
        return [x.shape[x.ndim - rank :] for x, rank in zip(self.arrays, ranks, strict=True)]

    def make_state(self, ranks: Sequence[int], *, is_wide: bool = True) -> State:
        """It makes no size a constant."""
        return State(
            self.structure,
            [tuple(map(get_hint, shape)) for shape in self._list_shapes(ranks)],
            [x.dtype.wide if is_wide else x.dtype for x in self.arrays],
            [x.weak and x.dtype.rank < 2 for x in self.given],
            self._floating,
        )

    def find_state(self, combine: Any, axis: int) -> tuple[State, str]:
        """The state after this axis, and the combiner's body. A named combiner is given as None."""
        if combine:
            _require_room(sum(x.dtype.part_count for x in self.arrays))
        if (ranks := self._ranks) is None:
            reading = _Reading(self, axis, self._rank)
            if combine:
                reading.follow(combine)
            ranks = reading.list_ranks()
        if self.count_line_dimensions() <= axis:
            raise TraceError(
                f"state_ndim is {self._ranks or self._rank}; count only dimensions after the axis"
            )
        state = self.make_state(ranks, is_wide=bool(combine))
        body = state.trace(combine) if combine else ""
        state.shapes = [tuple(map(int, shape)) for shape in self._list_shapes(ranks)]
        return state, body


class _Reading:
    """How many trailing dimensions of each array belong to one element, as far as is known.

    The arrays align from the left, so that a vector can go with a matrix. But a small one may be
    shared: all elements have it whole.
    """

    def __init__(self, leaves: Leaves, axis: int, stated: int | None) -> None:
        self._leaves, self._axis, self._is_stated = leaves, axis, stated is not None
        self._rank, self._shared = stated or 0, set[int]()
        self._small = {
            at
            for at, x in enumerate(leaves.arrays)
            if 0 < x.ndim <= 2 and math.prod(map(get_hint, x.shape)) < MAX_STATE_WIDTH
        }
        self.revision = 0
        self._elements: list[Any] | None = None

    def _count_dimensions(self) -> int:
        arrays = self._leaves.arrays
        return max(x.ndim for at, x in enumerate(arrays) if at not in self._shared)

    def list_ranks(self, more: int = 0) -> list[int]:
        lines = self._count_dimensions() - self._rank - more
        return [
            x.ndim if at in self._shared else max(x.ndim - lines, 0)
            for at, x in enumerate(self._leaves.arrays)
        ]

    def _count_spare(self) -> int:
        return 0 if self._is_stated else self._count_dimensions() - self._axis - 1 - self._rank

    def _list_shareable(self, leaves: frozenset[int]) -> list[int]:
        """Some array must be left that runs along the axis."""
        arrays = self._leaves.arrays
        along = {at for at, x in enumerate(arrays) if x.ndim > self._axis} - self._shared
        return sorted(at for at in leaves & self._small - self._shared if along - {at})

    def revise(self, missing: int, leaves: frozenset[int]) -> bool:
        more, shareable = min(missing, self._count_spare()), self._list_shareable(leaves)
        count = self._leaves.make_state(self.list_ranks(max(more, 0))).count_numbers()
        if more > 0 and (count <= MAX_STATE_WIDTH or not shareable):
            self._rank += more
        elif shareable:
            self._shared.add(shareable[0])
            self._rank = self._rank if self._is_stated else 0
        else:
            return False
        self.revision, self._elements = self.revision + 1, None
        return True

    def _get_element(self, at: int) -> Any:
        if self._elements is None:
            self._elements = self._leaves.make_state(self.list_ranks()).make_elements()
        return self._elements[at]

    def follow(self, combine: Callable[[Any, Any], Any]) -> None:
        """Runs the combiner on probes, again after each array that proves to be shared."""
        trace, structure = current(), self._leaves.structure
        numbers = range(len(self._leaves.arrays))
        while self._count_spare() > 0 or self._list_shareable(frozenset(numbers)):
            shared = len(self._shared)
            probes = [
                Probe(self, functools.partial(self._get_element, at), frozenset([at]))
                for at in (*numbers, *numbers)
            ]
            halves = probes[: len(numbers)], probes[len(numbers) :]
            with trace.body():
                with trace.probing(self):
                    result = combine(*(unflatten(structure, half) for half in halves))
                if len(self._shared) == shared and (self.revision or self._rank):
                    self._share_misshapen(flatten_like(structure, compute(result), _RESULT))
            if len(self._shared) == shared:
                return

    def _share_misshapen(self, results: Sequence[Any]) -> None:
        for at, result in enumerate(results):
            shapes = (to_objects(x).shape for x in (result, self._get_element(at)))
            if len(set(shapes)) > 1 and self.revise(0, frozenset([at])):
                return
