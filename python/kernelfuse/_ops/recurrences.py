"""The plain loop, as kernel.recur."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._ir.dtypes import bool_
from .._ir.errors import TraceError
from .._ir.sizes import Dim
from .._ir.trees import flatten, flatten_like
from .._tracing.array import Array, Operand
from .._tracing.emitting import (
    as_tensor,
    conform,
    emit_op,
    forbid_in_body,
    names,
    retype,
    undefined,
)
from .._tracing.mapping import broadcast_shapes
from .._tracing.operands import as_array
from .._tracing.trace import current
from .casts import astype
from .combining import align_heads
from .faults import report
from .steps import Loop, State, fill, list_arrays, require_step, settle
from .views import as_axis, as_dim, moveaxis


def _list_axes(axis: Any, tree: Any, name: str, whole: str) -> list[Any]:
    leaves, structure = flatten(tree)
    is_tree = isinstance(axis, tuple | list | dict)
    axes = flatten_like(structure, axis, name, whole) if is_tree else [axis] * len(leaves)
    return [each for each, leaf in zip(axes, leaves, strict=True) if leaf is not None]


def _take_inputs(xs: Any, axes: list[Any], length: Dim | None) -> list[Array]:
    inputs = []
    for x, axis in zip(map(as_tensor, list_arrays(xs)), axes, strict=True):
        if not x.ndim:
            raise TraceError("xs has no dimension to step along; call recur(step, init, xs)")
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
    ndim = max([flags.ndim] + [as_array(x).ndim for x in list_arrays(xs)[:1]])
    if flags.ndim > 1:
        flags = moveaxis(align_heads(flags, ndim, as_axis(axis, ndim)), axis, 0)
    if flags.ndim and flags.shape[0] != length and flags.shape[0] != 1:
        raise TraceError(
            f"heads has {flags.shape[0]} elements for {length} steps; give a boolean for each, "
            "which is true where a segment starts"
        )
    return settle(flags, bool_, (length, *flags.shape[1:]))


def recur(
    step: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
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
            not call `recur` itself. It is traced, so it may not change Python variables or print.
        init: The first state. It, `xs` and `y` may each be an array, or a tuple, list or dict of
            arrays, and may hold None. A number takes the type and shape that the step returns. If
            the step indexes or reduces its state, pass an array of the state's shape.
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
    require_step(step)
    if current().step:
        raise TraceError("a step cannot hold another recurrence; unroll that with a Python loop")
    axes = _list_axes(axis, xs, "axis", "xs")
    inputs = _take_inputs(xs, axes, length)
    steps, first_axis = inputs[0].shape[0], axes[0] if axes else 0
    flags = [] if heads is None else [_take_heads(heads, xs, first_axis, steps)]
    firsts = [as_array(x).snapshot() for x in list_arrays(init)] or [as_array(False)]
    if per_segment and not (flags and all(x.ndim for x in firsts)):
        raise TraceError("per_segment needs heads, and a state for each segment along axis 0")
    shapes = [x.shape[1:] if per_segment else x.shape for x in firsts]
    states = [
        State(x, as_tensor(x).dtype, broadcast_shapes(shape, *(f.shape[1:] for f in flags)), x.weak)
        for x, shape in zip(firsts, shapes, strict=True)
    ]
    traced = Loop(step, init, xs, inputs).trace(states)

    operands = []
    for state, shape in zip(states, shapes, strict=True):
        first, segments = state.init, state.init.shape[:1] if per_segment else ()
        if per_segment:
            first = first[(slice(None), *[None] * (len(state.shape) - len(shape)))]
        operands.append(settle(first, state.dtype, (*segments, *state.shape)))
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
    return fill(init, made), fill(traced.ys, ys)


def _place_axis(stack: Array, axis: Any) -> Array:
    if not -stack.ndim <= axis < stack.ndim:
        raise TraceError(
            f"an output of the step has {stack.ndim - 1} dimensions, so its steps cannot lie along "
            f"axis {axis}; pass out_axis="
        )
    return moveaxis(stack, 0, axis).copy()
