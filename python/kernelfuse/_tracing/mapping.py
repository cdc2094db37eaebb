"""Lifts functions of single numbers to arrays, by broadcasting."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from .._frameworks.rules import JaxRules, TorchRules
from .._ir.errors import TraceError
from .._ir.sizes import Dim, Shape, Size, same
from .array import Array, Operand
from .components import from_objects, to_objects
from .emitting import conform, emit_op, forbid_in_body, names, trace_body
from .operands import as_array
from .scalars import call_as_library, cast, primitive, unify
from .trace import current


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


def _lift(
    function: Callable[..., Array], elements: Sequence[Array], name: str, inexact: bool
) -> Array:
    """Only the outermost function asks the library. Those that it is made of follow suit."""
    trace = current()
    was_lifting, trace.is_lifting = trace.is_lifting, True
    try:
        if was_lifting or not name or all(each.weak for each in elements):
            return function(*elements)
        return call_as_library(name, function, elements, inexact=inexact)
    finally:
        trace.is_lifting = was_lifting


def _has_components(x: object) -> bool:
    if isinstance(x, np.ndarray):
        return bool(x.dtype == object or (x.ndim and current().in_body))
    return isinstance(x, list | tuple) and current().in_body


def apply(
    function: Callable[..., Array],
    operands: Sequence[Any],
    name: str = "",
    *,
    inexact: bool = False,
) -> Array:
    """Calls the function on one element of each operand. `name` is NumPy's, if types follow it."""
    if any(map(_has_components, operands)):
        boxes = np.broadcast_arrays(*map(to_objects, operands))
        box = np.empty(boxes[0].shape, object)
        for at in np.ndindex(box.shape):
            box[at] = apply(function, [each[at] for each in boxes], name, inexact=inexact)
        components: Array = from_objects(box)
        return components
    arrays = [as_array(each) for each in operands]
    if all(each.is_scalar for each in arrays):
        return _lift(function, arrays, name, inexact).snapshot()
    forbid_in_body()
    shape = broadcast_shapes(*(each.shape for each in arrays))
    tensors = [conform(each, shape) for each in arrays if not each.is_scalar]
    is_single = [isinstance(current().rules, TorchRules) and not x.ndim for x in arrays]
    made: list[Array] = []

    def call(elements: list[Array]) -> list[Array]:
        remaining = iter(elements)
        given = [each.snapshot() if each.is_scalar else next(remaining) for each in arrays]
        for element, whole, single in zip(given, arrays, is_single, strict=True):
            element.yields = whole.yields or single
        made.append(_lift(function, given, name, inexact))
        return made

    body, (dtype,) = trace_body([each.dtype for each in tensors], call)
    result = emit_op(f"kernel.map {names(tensors)}", tensors, [(dtype, shape)], body)[0]
    result.yields = isinstance(current().rules, JaxRules) and (made[0].yields or made[0].weak)
    return result


def apply_to_floats(
    name: str,
    of_real: str | Callable[..., Array],
    *operands: Operand,
    of_complex: Callable[..., Array] | None = None,
) -> Array:
    """Applies a function, or the MLIR op that `of_real` names, to each element.

    Integers become floats, and 16-bit floats are rounded only once.
    """

    def function(*elements: Array) -> Array:
        values = unify(*elements, inexact=True)
        dtype, weak = values[0].dtype, values[0].weak
        if dtype.kind != "c":
            wide = (cast(each, dtype.wide, weak=weak) for each in values)
            result = primitive(of_real, *wide) if isinstance(of_real, str) else of_real(*wide)
            return cast(result, dtype, weak=weak)
        if of_complex:
            return of_complex(*values)
        raise TraceError(f"{name} does not take complex numbers; write it in their .real and .imag")

    return apply(function, operands, f"kernelfuse.{name}", inexact=True)


@overload
def elementwise(function: Callable[[Array], Array]) -> Callable[[Operand], Array]: ...
@overload
def elementwise(
    function: Callable[[Array, Array], Array],
) -> Callable[[Operand, Operand], Array]: ...
@overload
def elementwise(function: Callable[..., Array]) -> Callable[..., Array]: ...
def elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    """It has the types of the library's function of the same name, if that is one of NumPy's."""
    name = function.__name__
    return lift(function, name if isinstance(getattr(np, name, None), np.ufunc) else "")


def own_types(function: Callable[[Array], Array]) -> Callable[[Operand], Array]:
    """For a function that takes any type as it is, and gives the same in every library."""
    return lift(function, "")


def lift(
    function: Callable[..., Array], name: str, *, inexact: bool = False
) -> Callable[..., Array]:
    @functools.wraps(function)
    def lifted(*operands: Operand) -> Array:
        return apply(function, operands, name, inexact=inexact)

    return lifted
