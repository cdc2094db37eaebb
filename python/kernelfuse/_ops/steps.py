"""Traces the step of a recurrence, until its states keep their types and shapes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from .._ir.dtypes import DType
from .._ir.errors import ImpureStep, TraceError, forgetting_refusals, list_lines
from .._ir.sizes import Shape
from .._ir.trees import flatten, flatten_like, unflatten
from .._ir.writer import NAMES, Step
from .._tracing.array import Array
from .._tracing.emitting import (
    as_tensor,
    names,
    retype,
    types,
)
from .._tracing.mapping import broadcast_shapes
from .._tracing.operands import as_array
from .._tracing.scalars import require_fit, result_type
from .._tracing.trace import current, region
from .casts import astype
from .views import broadcast_to

#: A state's type and shape may grow from one trace of the step to the next, so many times.
_MAX_TRACES = 8


def list_arrays(tree: Any) -> list[Any]:
    return [leaf for leaf in flatten(tree)[0] if leaf is not None]


def fill(tree: Any, arrays: Sequence[Array]) -> Any:
    """The tree, with these in the places of its arrays."""
    (leaves, structure), remaining = flatten(tree), iter(arrays)
    return unflatten(structure, (None if leaf is None else next(remaining) for leaf in leaves))


def _declare(dtype: DType, shape: Shape) -> Array:
    return Array([current().new_name() for _ in range(dtype.part_count)], dtype, shape)


@dataclass
class State:
    init: Array
    dtype: DType
    shape: Shape
    #: Whether it is still a Python number, which takes the type that the step gives it.
    is_weak: bool

    def follow(self, new: Array) -> bool:
        """Takes the type and the shape of the next state. Gives whether they are others."""
        dtype, shape = as_tensor(new).dtype, broadcast_shapes(self.shape, new.shape)
        if new.weak:
            dtype = result_type(Array((), self.dtype), new)
        if self.is_weak:
            is_lost = dtype.rank < self.dtype.rank
        else:
            is_lost = result_type(Array((), self.dtype), Array((), dtype)) is not dtype
        if is_lost:
            raise TraceError(
                f"the step turns a state of {self.dtype} into {dtype}; cast init to {dtype}, or "
                f"the next state to {self.dtype}"
            )
        changes = dtype is not self.dtype or shape != self.shape or self.is_weak
        if changes:
            self.dtype, self.shape, self.is_weak = dtype, shape, False
        return changes


@dataclass
class _Traced:
    body: str
    #: What the step has given beside its state, and the values that it yields for that.
    ys: Any
    outputs: list[Array]
    step: Step
    #: The shapes of the next states, before they are broadcast.
    shapes: list[Shape]


@dataclass
class Loop:
    function: Callable[[Any, Any], Any]
    init: Any
    xs: Any
    inputs: list[Array]
    #: What the step computed when it last changed Python's state.
    _impure: str = ""

    def _call(self, states: list[State], shapes: Sequence[Shape]) -> tuple[list[Array], Any, Any]:
        """Within a step. Gives its arguments, the next states and the output."""
        carried = [_declare(s.dtype, shape) for s, shape in zip(states, shapes, strict=True)]
        slices = [_declare(x.dtype, x.shape[1:]) for x in self.inputs]
        given = [x.snapshot() for x in carried]
        for x, state in zip(given, states, strict=True):
            x.yields, x.is_own = state.init.yields, state.init.is_own
        given = [s.init.snapshot() if s.is_weak else x for x, s in zip(given, states, strict=True)]
        try:
            with current().refusing_effects(self.function):
                result = self.function(fill(self.init, given), fill(self.xs, slices))
        except ImpureStep:
            self._impure = _describe(carried + slices, result)
            raise
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TraceError("the step must return a pair; return the next state and the output")
        return carried + slices, _take_states(self.init, result[0]), result[1]

    def _trace_first(self, states: list[State]) -> _Traced | None:
        """A step may fill a cache: then a second call changes nothing, and computes the same."""
        try:
            return self._trace_once(states)
        except ImpureStep:
            with current().stepping():
                arguments, news, ys = self._call(states, [each.shape for each in states])
                if _describe(arguments, (news, ys)) != self._impure:
                    raise
        return self._trace_once(states)

    def _trace_once(self, states: list[State]) -> _Traced | None:
        """None if a state has changed its type or its shape."""
        trace = current()
        with trace.stepping() as step:
            arguments, news, ys = self._call(states, [each.shape for each in states])
            if any([state.follow(new) for state, new in zip(states, news, strict=False)]):
                return None
            declared = [f"{part}: {x.type}" for x in arguments for part in x.parts]
            nexts = [settle(new, s.dtype, s.shape) for new, s in zip(news, states, strict=False)]
            outputs = [as_tensor(y) for y in list_arrays(ys)] + [x for x, _ in step.checks]
            yielded = nexts + arguments[len(nexts) : len(states)] + outputs
            last = trace.locate(f"kernel.yield {names(yielded)} : {types(yielded)}")
        shapes = [x.shape for x in news] or [()]
        return _Traced(region(declared, step.lines, last), ys, outputs, step, shapes)

    def _needs_arrays(self, states: list[State], error: Exception) -> bool:
        """Whether the step gets further if each number in `init` is an array like a slice."""
        shape = self.inputs[0].shape[1:] or (2,)
        arrays = [replace(each, is_weak=False) for each in states]
        try:
            with current().stepping(), forgetting_refusals():
                self._call(arrays, [shape if each.is_weak else each.shape for each in states])
        except Exception as other:
            return str(other) != str(error)
        return True

    def _require_elementwise(self, states: list[State], shapes: list[Shape], like: Step) -> None:
        """A state is broadcast to one shape. The plain loop keeps these, and must not differ."""
        pairs = zip(states, shapes, strict=True)
        shapes = [state.shape if state.init.weak else shape for state, shape in pairs]
        pairs = zip(states, shapes, strict=True)
        changing = [(shape, state.shape) for state, shape in pairs if shape != state.shape]
        if not changing:
            return
        with current().stepping() as step:
            self._call(states, shapes)
        if step.uses_of_shapes != like.uses_of_shapes:
            own, broadcast = changing[0]
            raise TraceError(
                f"a state has the shape {own} in one step and {broadcast} in another, and the step "
                "depends on that; give init and the next state one shape"
            )

    def trace(self, states: list[State]) -> _Traced:
        """It also settles the type and the shape of each state."""
        shapes = [each.shape for each in states]
        try:
            traced = self._trace_first(states)
        except ImpureStep:
            raise
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            if not (any(each.is_weak for each in states) and self._needs_arrays(states, error)):
                raise
            raise TraceError(
                "the step needs more than a number as its state, but init is one; pass an array "
                "such as kernelfuse.zeros(shape), or a tuple for several states",
                next(reversed(list_lines(error)), None),
            ) from error
        attempts = (self._trace_once(states) for _ in range(_MAX_TRACES))
        if not (traced := traced or next(filter(None, attempts), None)):
            raise TraceError("the state grows in every step; give it one shape, as init has")
        for own in shapes, traced.shapes:
            self._require_elementwise(states, own, traced.step)
        return traced


def _describe(arguments: list[Array], results: Any) -> str:
    """The current step as text, in which its own values are numbered from 0."""
    step = current().step
    assert step
    returned, given = names([*map(as_array, list_arrays(results))]), names(arguments)
    defined = " ".join([given, *(line.partition(" = ")[0] for line in step.lines)])
    numbers = {name: f"${at}" for at, name in enumerate(NAMES.findall(defined))}
    text = "\n".join([given, *step.lines, returned])
    return NAMES.sub(lambda found: numbers.get(found[0], found[0]), text)


def _take_states(init: Any, returned: Any) -> list[Array]:
    leaves, structure = flatten(init)
    if isinstance(init, tuple | list) and not isinstance(returned, tuple | list):
        raise TraceError(
            f"init holds {len(init)} states, but the step returns one; return them in a tuple, as "
            "in (h, c), y"
        )
    news = flatten_like(structure, returned, "the next state", "init")
    if any(isinstance(each, tuple | dict) for each in news):
        raise TraceError("the next state has more parts than init; give init a value for each")
    return [as_array(new) for new, leaf in zip(news, leaves, strict=True) if leaf is not None]


def require_step(step: Any) -> None:
    if not callable(step):
        raise TraceError("the first argument is not a function; call recur(step, init, xs)")
    if isinstance(step, FunctionType):
        try:
            inspect.signature(step).bind(None, None)
        except TypeError:
            raise TraceError(
                "the step must take two arguments; write step(state, x), and unpack x in it"
            ) from None


def settle(x: Array, dtype: DType, shape: Shape) -> Array:
    require_fit(x, dtype)
    return retype(broadcast_to(as_tensor(astype(x, dtype)), shape), shape)
