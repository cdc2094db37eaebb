"""The plain loop. Its step becomes the body of kernel.recur."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._ir.dtypes import DType, bool_
from .._ir.errors import TraceError, checks_arguments
from .._ir.sizes import Dim, Shape
from .._ir.trees import flatten, flatten_like, unflatten
from .._ir.writer import Step
from .._tracing.array import Array, Operand
from .._tracing.emitting import (
    as_tensor,
    conform,
    emit_op,
    forbid_in_body,
    names,
    retype,
    types,
    undefined,
)
from .._tracing.mapping import broadcast_shapes
from .._tracing.operands import as_array
from .._tracing.scalars import require_fit, result_type
from .._tracing.trace import current, region
from .arithmetic import astype
from .combining import align_heads
from .faults import report
from .views import as_axis, as_dim, broadcast_to, moveaxis

#: A state's type and shape may grow from one trace of the step to the next, so many times.
_MAX_TRACES = 8


def _list_arrays(tree: Any) -> list[Any]:
    return [leaf for leaf in flatten(tree)[0] if leaf is not None]


def _fill(tree: Any, arrays: Sequence[Array]) -> Any:
    """The tree, with these in the places of its arrays."""
    (leaves, structure), remaining = flatten(tree), iter(arrays)
    return unflatten(structure, (None if leaf is None else next(remaining) for leaf in leaves))


def _list_axes(axis: Any, tree: Any, name: str, whole: str) -> list[Any]:
    leaves, structure = flatten(tree)
    is_tree = isinstance(axis, tuple | list | dict)
    axes = flatten_like(structure, axis, name, whole) if is_tree else [axis] * len(leaves)
    return [each for each, leaf in zip(axes, leaves, strict=True) if leaf is not None]


def _declare(dtype: DType, shape: Shape) -> Array:
    return Array([current().new_name() for _ in range(dtype.part_count)], dtype, shape)


@dataclass
class _State:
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


def _trace_step(
    function: Callable[[Any, Any], Any],
    init: Any,
    xs: Any,
    states: list[_State],
    inputs: list[Array],
) -> _Traced | None:
    """None if a state has changed its type or its shape."""
    trace = current()
    with trace.stepping() as step:
        carried = [_declare(each.dtype, each.shape) for each in states]
        slices = [_declare(x.dtype, x.shape[1:]) for x in inputs]
        declared = [f"{part}: {x.type}" for x in carried + slices for part in x.parts]
        given = [x.snapshot() for x in carried]
        for x, state in zip(given, states, strict=True):
            x.yields, x.is_own = state.init.yields, state.init.is_own
        given = [s.init.snapshot() if s.is_weak else x for x, s in zip(given, states, strict=True)]
        result = function(_fill(init, given), _fill(xs, slices))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TraceError("the step must give a pair; return the next state and the output")
        leaves, structure = flatten(init)
        pairs = zip(
            flatten_like(structure, result[0], "the next state", "init"), leaves, strict=True
        )
        news = [as_array(new) for new, leaf in pairs if leaf is not None]
        if any([state.follow(new) for state, new in zip(states, news, strict=False)]):
            return None
        nexts = [_settle(new, s.dtype, s.shape) for new, s in zip(news, states, strict=False)]
        outputs = [as_tensor(y) for y in _list_arrays(result[1])] + [x for x, _ in step.checks]
        yielded = nexts + carried[len(nexts) :] + outputs
        last = trace.locate(f"kernel.yield {names(yielded)} : {types(yielded)}")
    return _Traced(region(declared, step.lines, last), result[1], outputs, step)


def _settle(x: Array, dtype: DType, shape: Shape) -> Array:
    require_fit(x, dtype)
    return retype(broadcast_to(as_tensor(astype(x, dtype)), shape), shape)


def _take_inputs(xs: Any, axes: list[Any], length: Dim | None) -> list[Array]:
    inputs = []
    for x, axis in zip(map(as_tensor, _list_arrays(xs)), axes, strict=True):
        inputs.append(moveaxis(x, as_axis(axis, x.ndim), 0))
    lengths = [x.shape[0] for x in inputs] + ([] if length is None else [as_dim(length)])
    if not lengths:
        raise TraceError("there is nothing to step over; give xs, or length=")
    if any(each != lengths[0] for each in lengths):
        raise TraceError(f"the arrays have {lengths} steps along their axes; give each as many")
    steps = next((each for each in lengths if isinstance(each, int)), lengths[0])
    return [retype(x, (steps, *x.shape[1:])) for x in inputs] or [undefined((steps,), bool_)]


def _take_heads(heads: Operand, xs: Any, axis: Any, length: Dim) -> Array:
    flags = as_tensor(astype(heads, bool_))
    ndim = max([flags.ndim] + [as_array(x).ndim for x in _list_arrays(xs)[:1]])
    if flags.ndim > 1:
        flags = moveaxis(align_heads(flags, ndim, as_axis(axis, ndim)), axis, 0)
    return _settle(flags, bool_, (length, *flags.shape[1:]))


@checks_arguments
def recur(
    step: Callable[[Any, Any], Any],
    init: Any,
    xs: Any,
    axis: Any = 0,
    reverse: bool = False,
    heads: Operand | None = None,
    *,
    per_segment: bool = False,
    out_axis: Any = None,
    length: Dim | None = None,
) -> tuple[Any, Any]:
    """Runs a loop that carries a state along an axis, like `jax.lax.scan`.

    The step need not be associative. With the default options, the call means::

        state = init
        for t in range(len(xs)):
            state, ys[t] = step(state, xs[t])
        return state, ys

    Args:
        step: A function `step(state, x)` that returns the next state and an output `y`. `x` is one
            slice of `xs`, without the axis. It may use any array of the enclosing function, but may
            not call `recur` itself.
        init: The first state. It, `xs` and `y` may each be an array, or a tuple, list or dict of
            arrays, and may hold None. A number takes the type and shape that the step returns.
        xs: The inputs, which all have the same size along their axis.
        axis: The axis to step along. It may be given for each array, in the structure of `xs`.
        reverse: Whether to run from the highest index down.
        heads: Booleans that are true at the lowest index of each segment. Every segment starts from
            `init`.
        per_segment: Whether `init` holds a separate state for each segment, along an extra axis 0.
        out_axis: The axis along which the outputs are stacked. It may be given for each array, in
            the structure of `y`. By default it is the axis of the first array in `xs`.
        length: The number of steps, which is needed if `xs` holds no array.

    Returns:
        `(state, ys)`, which are the final state and the stacked outputs in the structure of `y`.

    Example:
        >>> @kf.jit
        ... def balance(payments):
        ...     def step(total, payment):
        ...         total = kf.maximum(total + payment, 0)
        ...         return total, total
        ...
        ...     return kf.recur(step, 0, payments)
        >>> balance(np.array([5, -8, 2, 1]))
        (np.int64(3), array([5, 0, 2, 3]))
    """
    forbid_in_body()
    if current().step:
        raise TraceError("a step cannot hold another recurrence; unroll that with a Python loop")
    axes = _list_axes(axis, xs, "axis", "xs")
    inputs = _take_inputs(xs, axes, length)
    steps, first_axis = inputs[0].shape[0], axes[0] if axes else 0
    flags = [] if heads is None else [_take_heads(heads, xs, first_axis, steps)]
    firsts = [as_array(x).snapshot() for x in _list_arrays(init)] or [as_array(False)]
    if per_segment and not (flags and all(x.ndim for x in firsts)):
        raise TraceError("per_segment needs heads, and a state for each segment along axis 0")
    shapes = [x.shape[1:] if per_segment else x.shape for x in firsts]
    states = [
        _State(
            x, as_tensor(x).dtype, broadcast_shapes(shape, *(f.shape[1:] for f in flags)), x.weak
        )
        for x, shape in zip(firsts, shapes, strict=True)
    ]
    attempts = (_trace_step(step, init, xs, states, inputs) for _ in range(_MAX_TRACES))
    if not (traced := next(filter(None, attempts), None)):
        raise TraceError("the state grows in every step; give it one shape, as init has")

    operands = []
    for state, shape in zip(states, shapes, strict=True):
        first, segments = state.init, state.init.shape[:1] if per_segment else ()
        if per_segment:
            first = first[(slice(None), *[None] * (len(state.shape) - len(shape)))]
        operands.append(_settle(first, state.dtype, (*segments, *state.shape)))
    flags = [
        conform(x, (steps, *broadcast_shapes(*(s.shape for s in states))[::-1][: x.ndim - 1][::-1]))
        for x in flags
    ]
    head = f"kernel.recur init({names(operands)}) over({names(inputs)})" + " reverse" * bool(
        reverse
    )
    head += f" heads({names(flags)})" * bool(flags) + " per_segment" * bool(per_segment)
    results = [(each.dtype, each.shape) for each in states]
    results += [(y.dtype, (steps, *y.shape)) for y in traced.outputs]
    made = emit_op(head, operands + inputs + flags, results, traced.body)

    stacks = made[len(states) :]
    for stack, (_, check) in zip(stacks[::-1], traced.step.checks[::-1], strict=False):
        report(stack, *check)
    out_axes = _list_axes(first_axis if out_axis is None else out_axis, traced.ys, "out_axis", "y")
    ys = [_place_axis(y, at) for y, at in zip(stacks, out_axes, strict=False)]
    return _fill(init, made), _fill(traced.ys, ys)


def _place_axis(stack: Array, axis: Any) -> Array:
    if not -stack.ndim <= axis < stack.ndim:
        raise TraceError(
            f"an output of the step has {stack.ndim - 1} dimensions, so its steps cannot lie along "
            f"axis {axis}; pass out_axis="
        )
    return moveaxis(stack, 0, axis).copy()
