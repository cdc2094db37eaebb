"""Scans and reductions with any combiner."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._arithmetic import astype, multiply
from ._array import Array, Operand, as_array
from ._combiners import NeedsComponents, State, find_name, spell_name
from ._dtypes import DType, bool_
from ._emitting import as_tensor, emit_op, names
from ._errors import TraceError
from ._limits import MAX_COMPONENTS
from ._mapping import broadcast_shapes
from ._scalars import result_type
from ._sizes import Shape, Size, get_hint
from ._trace import current
from ._trees import flatten, flatten_like, unflatten
from ._views import Axes, as_axes, as_axis, broadcast_to, expand_dims, reshape, stack

#: From the name or "", the operands, their initial values and the body or "", makes the op.
_Emit = Callable[[str, list[Array], list[Array], str], list[Array]]


def _collapsed(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if at in axes else size for at, size in enumerate(shape))


def _as_init(init: Operand, dtype: DType, shape: Shape, axes: Sequence[int]) -> Array:
    """It may have size 1 on the axes, or lack them."""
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


def _as_tensors(leaves: Sequence[Operand]) -> list[Array]:
    """A Python float gets the precision of the arrays beside it."""
    arrays = [as_array(each) for each in leaves]
    floats = [Array((), x.dtype.part.wide) for x in arrays if not x.weak and x.dtype.rank >= 2]
    is_adaptable = (x.weak and x.dtype.rank >= 2 and floats for x in arrays)
    pairs = zip(arrays, is_adaptable, strict=True)
    return [as_tensor(astype(x, result_type(x, *floats)) if adapts else x) for x, adapts in pairs]


def _unroll(x: Array, components: tuple[int, ...]) -> list[Array]:
    return [x if x.is_scalar or not at else x[(..., *at)] for at in np.ndindex(components)]


def _roll_up(parts: list[Array], components: tuple[int, ...]) -> Array:
    for depth, size in enumerate(components[::-1], 1):
        parts = [stack(parts[at : at + size], -depth) for at in range(0, len(parts), size)]
    return parts[0]


def _combine(
    combine: Any, xs: Any, axes: list[int], init: Any, state_ndim: int | None, emit: _Emit
) -> Any:
    leaves, structure = flatten(xs)
    arrays = _as_tensors(leaves)
    inits = [] if init is None else flatten_like(structure, init, "init")
    ndim = max(each.ndim for each in arrays)
    name, rank = find_name(combine), state_ndim or 0
    if name == "mul" and any(each.dtype.kind == "c" for each in arrays):
        name, combine = None, lambda a, b: unflatten(structure, _multiply(a, b))

    while True:
        if not 0 <= rank < ndim - max(axes):
            raise TraceError(f"state_ndim is {rank}; count only dimensions after the axis")
        # With components, the leaves align from the left, so that a vector can go with a matrix.
        components = [tuple(map(int, x.shape[ndim - rank :])) if rank else () for x in arrays]
        state = State(structure, components, [x.dtype if name else x.dtype.wide for x in arrays])
        try:
            body = "" if name else state.trace(combine)
            break
        except (NeedsComponents, IndexError) as need:
            wanted = min(max(getattr(need, "ndim", 0), rank + 1), ndim - max(axes) - 1)
            if state_ndim is not None or wanted <= rank:
                raise
            rank = wanted

    lines = broadcast_shapes(
        *(x.shape[: x.ndim - len(own)] for x, own in zip(arrays, components, strict=True))
    )
    operands, firsts = [], []
    for at, (x, own, dtype) in enumerate(zip(arrays, components, state.dtypes, strict=True)):
        operands.append([broadcast_to(part, lines) for part in _unroll(astype(x, dtype), own)])
        firsts.append(_unroll(_as_init(inits[at], dtype, lines + own, axes), own) if inits else [])
    if name:
        groups = zip(operands, firsts, strict=True)
        made = [
            x for xs, first in groups for x in emit(spell_name(name, xs[0].dtype), xs, first, "")
        ]
    else:
        made = emit("", [x for xs in operands for x in xs], [x for xs in firsts for x in xs], body)
    remaining = iter(made)
    results = []
    for x, own, parts, dtype in zip(arrays, components, operands, state.dtypes, strict=True):
        whole = _roll_up([next(remaining) for _ in parts], own)
        results.append(astype(whole, x.dtype if dtype is x.dtype.wide else dtype))
    return unflatten(structure, results)


def _multiply(a: Any, b: Any) -> list[Array]:
    return list(map(multiply, flatten(a)[0], flatten(b)[0]))


def _count_dimensions(xs: Any) -> int:
    if not (leaves := flatten(xs)[0]):
        raise TraceError("there is nothing to combine; give at least one array")
    return max(as_array(each).ndim for each in leaves)


def scan(
    combine: Any,
    xs: Any,
    axis: int = 0,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Any = None,
    heads: Operand | None = None,
    state_ndim: int | None = None,
) -> Any:
    """Combines each element with all that come before it along the axis.

    `xs` is an array, or a tuple, list or dict of them. `combine(earlier, later)` takes one element
    of each, in that structure, and must be associative. It may also be a name, such as "add".
    `init` comes before the first element. `heads` flags each segment's lowest index.

    The last `state_ndim` dimensions belong to one element. By default, that is 2 if the combiner
    uses `@`, and otherwise as many as it indexes.
    """
    axis = as_axis(axis, _count_dimensions(xs))

    def emit(name: str, operands: list[Array], firsts: list[Array], body: str) -> list[Array]:
        shape = operands[0].shape
        if exclusive and body and not firsts:
            raise TraceError("an exclusive scan has no first element to give; pass init=")
        flags = [] if heads is None else [astype(heads, bool_)]
        flags = [broadcast_to(align_heads(each, len(shape), axis), shape) for each in flags]
        head = f"kernel.scan {name and name + ' '}{names(operands)} axis = {axis}"
        head += " exclusive" * bool(exclusive) + " reverse" * bool(reverse)
        head += f" init({names(firsts)})" * bool(firsts) + f" heads({names(flags)})" * bool(flags)
        current().scanned.add(get_hint(shape[axis]))
        results = [(each.dtype, shape) for each in operands]
        return emit_op(head, operands + firsts + flags, results, body)

    return _combine(combine, xs, [axis], init, state_ndim, emit)


def reduce(
    combine: Any,
    xs: Any,
    axis: Axes | None = None,
    *,
    init: Any = None,
    keepdims: bool = False,
    state_ndim: int | None = None,
) -> Any:
    """Combines all elements along the axes, as `scan` does. Over several, it must commute."""
    ndim = _count_dimensions(xs)
    axes = sorted(as_axes(range(ndim - (state_ndim or 0)) if axis is None else axis, ndim))
    if not axes:
        leaves, structure = flatten(xs)
        stacked = unflatten(structure, [expand_dims(each, 0) for each in leaves])
        return reduce(combine, stacked, 0, init=init, state_ndim=state_ndim)

    def emit(name: str, operands: list[Array], firsts: list[Array], body: str) -> list[Array]:
        shape = operands[0].shape
        kept = [size for at, size in enumerate(shape) if at not in axes]
        if body and not firsts and any(shape[at] == 0 for at in axes):
            raise TraceError("a reduction of no elements has nothing to give; pass init=")
        # Only a static dimension can stay in registers between a scan and its contraction.
        if not current().scanned.isdisjoint(map(get_hint, kept)):
            for size in (shape[at] for at in axes):
                if isinstance(size, Size) and size.hint <= MAX_COMPONENTS:
                    size.sizes.pin(size)
        head = f"kernel.reduce {name and name + ' '}{names(operands)} axes = {axes}"
        head += f" init({names(firsts)})" * bool(firsts)
        results = [(each.dtype, _collapsed(shape, axes)) for each in operands]
        made = emit_op(head, operands + firsts, results, body)
        return made if keepdims else [reshape(each, kept).copy() for each in made]

    return _combine(combine, xs, axes, init, state_ndim, emit)
