"""Scans and reductions with any combiner."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._ir.dtypes import DType, bool_
from .._ir.errors import TraceError, checks_arguments
from .._ir.limits import MAX_COMPONENTS
from .._ir.sizes import Shape, Size, get_hint
from .._ir.trees import Structure, flatten, flatten_like, unflatten
from .._tracing.array import Array, Operand
from .._tracing.emitting import emit_op, names
from .._tracing.mapping import broadcast_shapes
from .._tracing.operands import as_array
from .._tracing.scalars import require_fit
from .._tracing.trace import current
from .arithmetic import astype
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


@checks_arguments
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
    """Combines each element with all that come before it along the axis.

    `xs` is an array, or a tuple, list or dict of them. `combine(earlier, later)` takes one element
    of each, in that structure, and must be associative. It may also be a name, such as "add".
    One that samples show not to be associative is refused, unless `associative` promises that it
    is so on the values that occur. `init` comes before the first element.
    `heads` flags each segment's lowest index.

    The last `state_ndim` dimensions belong to one element. By default, that is 2 if the combiner
    uses `@`, and otherwise as many as it indexes. It may also be given for each array, in the
    structure of `xs`. An array with no other dimensions is the same for all elements.
    """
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
        current().mix_along(shape[axis])
        current().scanned.add(get_hint(shape[axis]))
        results = [(each.dtype, shape) for each in operands]
        return emit_op(head, operands + firsts + flags, results, body)

    return _combine(combine, leaves, [axis], init, emit, needs_identity=bool(exclusive))


@checks_arguments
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
    """Combines all elements along the axes, as `scan` does. Over several, it must commute."""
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
        current().mix_along(*(shape[at] for at in axes))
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
