"""Lifts functions of single numbers to arrays, by broadcasting."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from ._array import Array, Operand, as_array
from ._components import from_objects, to_objects
from ._emitting import conform, emit_op, forbid_in_body, names, trace_body
from ._errors import TraceError
from ._scalars import cast
from ._sizes import Dim, Shape, Size, same
from ._trace import current


def broadcast_size(a: Dim, b: Dim) -> Dim | None:
    if same(a, 1) or same(b, 1):
        return b if same(a, 1) else a
    if a == b:
        return b if isinstance(a, Size) and isinstance(b, int) else a
    return b if a == 1 else a if b == 1 else None


def broadcast_shapes(*shapes: Shape) -> Shape:
    result: list[Dim] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for at, size in enumerate(shape, len(result) - len(shape)):
            if (merged := broadcast_size(result[at], size)) is None:
                raise TraceError(
                    f"the shapes {', '.join(map(str, shapes))} do not broadcast; from the right, "
                    "make each size equal to the others or 1"
                )
            result[at] = merged
    return tuple(result)


def _weaken_single_numbers(elements: list[Array], arrays: list[Array]) -> list[Array]:
    """Beside an array with dimensions and of its kind, one with none acts as a Python number."""
    ranks = [each.dtype.part.rank for each in arrays if each.ndim]
    if not (current().rules.single_numbers_yield and ranks):
        return elements
    return [
        x if whole.ndim or x.weak or x.dtype.part.rank > max(ranks) else cast(x, x.dtype, weak=True)
        for x, whole in zip(elements, arrays, strict=True)
    ]


def _has_components(x: object) -> bool:
    if isinstance(x, np.ndarray):
        return bool(x.dtype == object or (x.ndim and current().in_body))
    return isinstance(x, list | tuple) and current().in_body


def apply(function: Callable[..., Array], operands: Sequence[Any]) -> Array:
    """Calls the function on one element of each operand."""
    if any(map(_has_components, operands)):
        components: Array = _apply_to_components(function, operands)
        return components
    arrays = [as_array(each) for each in operands]
    if all(each.is_scalar for each in arrays):
        result = function(*arrays).copy()
        result.is_from_sizes = all(x.is_from_sizes or x.constant is not None for x in arrays)
        return result
    forbid_in_body()
    shape = broadcast_shapes(*(each.shape for each in arrays))
    tensors = [conform(each, shape) for each in arrays if not each.is_scalar]

    def call(elements: list[Array]) -> list[Array]:
        remaining = iter(elements)
        given = [each if each.is_scalar else next(remaining) for each in arrays]
        return [function(*_weaken_single_numbers(given, arrays))]

    body, (dtype,) = trace_body([each.dtype for each in tensors], call)
    return emit_op(f"kernel.map {names(tensors)}", tensors, [(dtype, shape)], body)[0]


def _apply_to_components(function: Callable[..., Array], operands: Sequence[Any]) -> Any:
    boxes = np.broadcast_arrays(*map(to_objects, operands))
    result = np.empty(boxes[0].shape, object)
    for at in np.ndindex(result.shape):
        result[at] = apply(function, [box[at] for box in boxes])
    return from_objects(result)


@overload
def elementwise(function: Callable[[Array], Array]) -> Callable[[Operand], Array]: ...
@overload
def elementwise(
    function: Callable[[Array, Array], Array],
) -> Callable[[Operand, Operand], Array]: ...
@overload
def elementwise(function: Callable[..., Array]) -> Callable[..., Array]: ...
def elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    @functools.wraps(function)
    def lifted(*operands: Operand) -> Array:
        return apply(function, operands)

    return lifted
