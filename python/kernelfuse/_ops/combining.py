"""Scans and reductions with any combiner."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._ir.dtypes import DType, bool_
from .._ir.errors import TraceError
from .._ir.limits import MAX_COMPONENTS
from .._ir.sizes import Shape, Size, get_hint
from .._ir.trees import Structure, flatten, flatten_like, unflatten
from .._tracing.array import Array, Operand
from .._tracing.emitting import emit_op, names
from .._tracing.mapping import broadcast_shapes
from .._tracing.operands import as_array
from .._tracing.scalars import require_fit
from .._tracing.trace import current
from .casts import astype
from .combiners import COMBINERS, find_combiner
from .states import Leaves
from .views import Axes, as_axes, as_axis, broadcast_to, expand_dims, reshape, stack

#: From the name or "", the operands, their initial values and the body or "", makes the op.
_Emit = Callable[[str, list[Array], list[Array], str], list[Array]]


def _collapsed(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if at in axes else size for at, size in enumerate(shape))


def _as_init(init: Operand, dtype: DType, shape: Shape, axes: Sequence[int]) -> Array:
    """It may have size 1 on the axes, or lack them."""
    require_fit(as_array(init), dtype)
    value = astype(init, dtype)
    if value.is_scalar:
        return value
    if value.ndim < len(shape):
        value = broadcast_to(value, [size for at, size in enumerate(shape) if at not in axes])
        value = expand_dims(value, axes)
    return broadcast_to(value, _collapsed(shape, axes))


def align_heads(heads: Any, ndim: int, axis: int) -> Any:
    """Gives an array or a tensor all dimensions. With one, it lies along the axis."""
    before = axis if heads.ndim == 1 else ndim - heads.ndim
    return heads[(None,) * before + (...,) + (None,) * (ndim - heads.ndim - before)]


def _unroll(x: Array, components: tuple[int, ...]) -> list[Array]:
    return [x if x.is_scalar or not at else x[(..., *at)] for at in np.ndindex(components)]


def _roll_up(parts: list[Array], components: tuple[int, ...]) -> Array:
    for depth, size in enumerate(components[::-1], 1):
        parts = [stack(parts[at : at + size], -depth) for at in range(0, len(parts), size)]
    return parts[0]


def _multiply(structure: Structure, a: Any, b: Any) -> Any:
    return unflatten(structure, map(operator.mul, flatten(a)[0], flatten(b)[0]))


def _combine(
    combine: Any, leaves: Leaves, axes: list[int], init: Any, emit: _Emit, *, needs_identity: bool
) -> Any:
    arrays, structure, named = leaves.arrays, leaves.structure, find_combiner(combine)
    inits = [] if init is None else flatten_like(structure, init, "init")
    # The dialect's combiners take each part of a complex number alone, which suits only a sum.
    if named is COMBINERS["mul"] and any(each.dtype.kind == "c" for each in arrays):
        named, combine = None, functools.partial(_multiply, structure)
        inits = inits or [1] * len(arrays) * needs_identity
    state, body = leaves.find_state(None if named else combine, max(axes))

    lines = broadcast_shapes(
        *(x.shape[: x.ndim - len(own)] for x, own in zip(arrays, state.shapes, strict=True))
    )
    operands, firsts = [], []
    for at, (x, own, dtype) in enumerate(
        zip(leaves.given, state.shapes, state.dtypes, strict=True)
    ):
        require_fit(x, dtype)
        operands.append([broadcast_to(part, lines) for part in _unroll(astype(x, dtype), own)])
        firsts.append(_unroll(_as_init(inits[at], dtype, lines + own, axes), own) if inits else [])
    if named:
        groups = zip(operands, firsts, strict=True)
        made = [x for xs, first in groups for x in emit(named.spell(xs[0].dtype), xs, first, "")]
    else:
        made = emit("", [x for xs in operands for x in xs], [x for xs in firsts for x in xs], body)
    remaining = iter(made)
    results = []
    for x, own, parts, dtype in zip(arrays, state.shapes, operands, state.dtypes, strict=True):
        whole = _roll_up([next(remaining) for _ in parts], own)
        results.append(astype(whole, x.dtype if dtype is x.dtype.wide else dtype))
    return unflatten(structure, results)


def scan(
    combine: Any,
    xs: Any,
    axis: int = 0,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Any = None,
    heads: Operand | None = None,
    state_ndim: Any = None,
    associative: bool = False,
) -> Any:
    """Combines each element with all those before it along an axis, in parallel.

    The result is `y[0] = xs[0]` and `y[i] = combine(y[i - 1], xs[i])`. For a step that is not
    associative, use `kf.recur`.

    Args:
        combine: A function `combine(earlier, later)` that takes two single elements, each in the
            structure of `xs`, and returns another. It must be associative, and need not be
            commutative. It may also be a name: "add", "mul", "max", "min", "and", "or", "xor" or
            "logaddexp".
        xs: An array, or a tuple, list or dict of arrays that broadcast together.
        axis: The axis to scan.
        reverse: Whether to run from the highest index down.
        exclusive: Whether each result leaves out its own element. If `combine` is a function, this
            needs `init`.
        init: A value, in the structure of `xs`, that comes before the first element of the scan and
            of each segment. An array has size 1 on `axis`, or lacks that axis.
        heads: Booleans that are true at the lowest index of each segment. The scan restarts in
            every segment. They lie along `axis` if they have one dimension, and otherwise
            broadcast.
        state_ndim: How many trailing dimensions belong to one element, such as 2 for matrices. By
            default it is 2 if `combine` uses `@`, and otherwise as many as `combine` indexes. It
            may also be given for each array, in the structure of `xs`. An array with no other
            dimensions is the same for all elements.
        associative: A promise that `combine` is associative on the values that occur. Without it,
            `combine` is tested on sample values, and rejected if it fails.

    Returns:
        The running results, in the structure of `xs` and with its broadcast shape.

    Example:
        >>> kf.jit(lambda x: kf.scan("max", x))(np.array([3, 1, 4, 2]))
        array([3, 3, 4, 4])

        This solves `h[t] = a[t] * h[t - 1] + b[t]` by composing the pairs `(a, b)`:

        >>> def compose(earlier, later):
        ...     return earlier[0] * later[0], earlier[1] * later[0] + later[1]
        >>> solve = kf.jit(lambda a, b: kf.scan(compose, (a, b))[1])
        >>> solve(np.array([2, 3, 1, 2]), np.array([1, -1, 4, 2]))
        array([ 1,  2,  6, 14])
    """
    if isinstance(combine, Array):
        raise TraceError("the first argument is an array; call scan(combine, xs)")
    leaves = Leaves(xs, state_ndim)
    axis = as_axis(axis, leaves.ndim)

    def emit(name: str, operands: list[Array], firsts: list[Array], body: str) -> list[Array]:
        shape = operands[0].shape
        if exclusive and body and not firsts:
            raise TraceError("an exclusive scan has no first element to give; pass init=")
        flags = [] if heads is None else [astype(heads, bool_)]
        flags = [broadcast_to(align_heads(each, len(shape), axis), shape) for each in flags]
        head = f"kernel.scan {name and name + ' '}{names(operands)} axis = {axis}"
        head += " exclusive" * bool(exclusive) + " reverse" * bool(reverse)
        head += f" init({names(firsts)})" * bool(firsts) + f" heads({names(flags)})" * bool(flags)
        head += " associative" * bool(associative and body)
        current().mix_along(shape, axis)
        current().scanned.add(get_hint(shape[axis]))
        results = [(each.dtype, shape) for each in operands]
        return emit_op(head, operands + firsts + flags, results, body)

    return _combine(combine, leaves, [axis], init, emit, needs_identity=bool(exclusive))


def reduce(
    combine: Any,
    xs: Any,
    axis: Axes | None = None,
    *,
    init: Any = None,
    keepdims: bool = False,
    state_ndim: Any = None,
    associative: bool = False,
) -> Any:
    """Combines all elements along one or more axes, in parallel.

    Args:
        combine: An associative function `combine(earlier, later)` or a name, as in `kf.scan`. Over
            more than one axis, it must also be commutative.
        xs: An array, or a tuple, list or dict of arrays that broadcast together.
        axis: An axis, a tuple of axes, or None for all that do not belong to one element.
        init: A value, in the structure of `xs`, that comes before the first element. If `combine`
            is a function, an empty axis needs it.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        state_ndim: How many trailing dimensions belong to one element, as in `kf.scan`.
        associative: A promise that `combine` is associative, which skips the test, as in `kf.scan`.

    Returns:
        The combined values, in the structure of `xs`.

    Example:
        >>> def widen(a, b):
        ...     return kf.minimum(a[0], b[0]), kf.maximum(a[1], b[1])
        >>> bounds = kf.jit(lambda x: kf.reduce(widen, (x, x), axis=1))
        >>> bounds(np.array([[3, 1, 4], [5, 9, 2]]))
        (array([1, 2]), array([4, 9]))
    """
    leaves = Leaves(xs, state_ndim)
    axes = sorted(
        as_axes(range(leaves.count_line_dimensions()) if axis is None else axis, leaves.ndim)
    )
    if not axes:
        stacked = unflatten(leaves.structure, [expand_dims(each, 0) for each in leaves.arrays])
        return reduce(
            combine, stacked, 0, init=init, state_ndim=state_ndim, associative=associative
        )

    def emit(name: str, operands: list[Array], firsts: list[Array], body: str) -> list[Array]:
        shape = operands[0].shape
        kept = [size for at, size in enumerate(shape) if at not in axes]
        if body and not firsts and any(shape[at] == 0 for at in axes):
            raise TraceError("a reduction of no elements has nothing to give; pass init=")
        current().mix_along(shape, *axes)
        # Only a static dimension can stay in registers between a scan and its contraction.
        if not current().scanned.isdisjoint(map(get_hint, kept)):
            for size in (shape[at] for at in axes):
                if isinstance(size, Size) and size.hint <= MAX_COMPONENTS:
                    size.sizes.pin(size)
        head = f"kernel.reduce {name and name + ' '}{names(operands)} axes = {axes}"
        head += f" init({names(firsts)})" * bool(firsts)
        head += " associative" * bool(associative and body)
        results = [(each.dtype, _collapsed(shape, axes)) for each in operands]
        made = emit_op(head, operands + firsts, results, body)
        return made if keepdims else [reshape(each, kept).snapshot() for each in made]

    return _combine(combine, leaves, axes, init, emit, needs_identity=True)
