"""Lifts functions of single numbers to arrays, by broadcasting."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from ._array import Array, Operand, as_array
from ._dtypes import DType
from ._errors import TraceError
from ._scalars import cast
from ._sizes import Dim, Shape, Size, same
from ._trace import current, region, tensor_type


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


def on_parts(x: Array, shape: Shape, op: Callable[[str, str], str]) -> Array:
    """Applies an op to each part. `op` gets the part and the result's type, and spells the op."""
    forbid_in_body()
    type_ = tensor_type(shape, x.dtype)
    return Array([current().emit(op(part, type_)) for part in x.parts], x.dtype, shape)


def forbid_in_body() -> None:
    if current().in_body:
        raise TraceError(
            "a combiner works on single elements, and cannot use whole arrays; compute this "
            "outside it, and make what it needs part of its state"
        )


def retype(x: Array, shape: Shape) -> Array:
    """Gives it sizes that equal its own in this call, but may be static where those are not."""
    if x.is_scalar:
        return x
    if x.type == tensor_type(shape, x.dtype):
        return Array(x.parts, x.dtype, shape)
    return on_parts(x, shape, lambda part, type_: f"tensor.cast {part} : {x.type} to {type_}")


def conform(x: Array, shape: Shape) -> Array:
    """Makes each size either that of the shape that it broadcasts to, or a static 1."""
    aligned = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
    return retype(x, tuple(1 if same(own, 1) or own != size else size for own, size in aligned))


def concrete(x: Operand) -> Array:
    """A Python number gets its framework's default type."""
    x = as_array(x)
    return cast(x, current().rules.default(x.dtype)) if x.weak else x


def as_tensor(x: Operand) -> Array:
    x = concrete(x)
    return splat(x, ()) if x.is_scalar else x


def splat(x: Array, shape: Shape) -> Array:
    sizes = current().dynamic(shape)
    sizes = sizes and f"[{sizes}]"
    return on_parts(x, shape, lambda part, type_: f"tensor.splat {part}{sizes} : {type_}")


def undefined(shape: Shape, dtype: DType) -> Array:
    """For an op that needs only a shape."""
    forbid_in_body()
    trace = current()
    name = trace.emit(f"tensor.empty({trace.dynamic(shape)}) : {tensor_type(shape, dtype)}")
    return Array([name] * (2 if dtype.kind == "c" else 1), dtype, shape)


def names(arrays: Sequence[Array]) -> str:
    return ", ".join(part for each in arrays for part in each.parts)


def types(arrays: Sequence[Array]) -> str:
    return ", ".join(each.type for each in arrays for _ in range(1 + (each.dtype.kind == "c")))


def emit_op(
    head: str, operands: Sequence[Array], results: Sequence[tuple[DType, Shape]], body: str = ""
) -> list[Array]:
    """An op of the kernel dialect. Its operands come in the order that `head` names them."""
    forbid_in_body()
    made = [Array((), dtype, shape) for dtype, shape in results]
    counts = [1 + (each.dtype.kind == "c") for each in made]
    op = f"{head} : ({types(operands)}) -> ({types(made)}){body and ' '}{body}"
    parts = iter(current().emit_many(sum(counts), op))
    return [
        Array([next(parts) for _ in range(count)], each.dtype, each.shape)
        for each, count in zip(made, counts, strict=True)
    ]


def trace_body(
    dtypes: Sequence[DType], function: Callable[[list[Array]], Sequence[Array]]
) -> tuple[str, list[DType]]:
    """The text of a body with arguments of these types, and the types that it yields."""
    trace = current()
    arguments = [
        Array([trace.new_name() for _ in range(1 + (dtype.kind == "c"))], dtype) for dtype in dtypes
    ]
    with trace.body() as lines:
        results = [concrete(each) for each in function(arguments)]
        last = trace.locate(f"kernel.yield {names(results)} : {types(results)}")
    declared = [f"{part}: {each.type}" for each in arguments for part in each.parts]
    return region(declared, lines, last), [each.dtype for each in results]


def _weaken_single_numbers(elements: list[Array], arrays: list[Array]) -> list[Array]:
    """Beside an array with dimensions and of its kind, one with none acts as a Python number."""
    ranks = [each.dtype.part.rank for each in arrays if each.ndim]
    if not (current().rules.single_numbers_yield and ranks):
        return elements
    return [
        x if whole.ndim or x.weak or x.dtype.part.rank > max(ranks) else cast(x, x.dtype, weak=True)
        for x, whole in zip(elements, arrays, strict=True)
    ]


def apply(function: Callable[..., Array], operands: Sequence[Any]) -> Array:
    """Calls the function on one element of each operand."""
    tables = [each for each in operands if isinstance(each, np.ndarray)]
    if any(each.dtype == object or (each.ndim and current().in_body) for each in tables):
        components: Array = _apply_to_components(function, operands)
        return components
    arrays = [as_array(each) for each in operands]
    if all(each.is_scalar for each in arrays):
        return function(*arrays).copy()
    forbid_in_body()
    shape = broadcast_shapes(*(each.shape for each in arrays))
    tensors = [conform(each, shape) for each in arrays if not each.is_scalar]

    def call(elements: list[Array]) -> list[Array]:
        remaining = iter(elements)
        given = [each if each.is_scalar else next(remaining) for each in arrays]
        return [function(*_weaken_single_numbers(given, arrays))]

    body, (dtype,) = trace_body([each.dtype for each in tensors], call)
    return emit_op(f"kernel.map {names(tensors)}", tensors, [(dtype, shape)], body)[0]


class Components(np.ndarray[Any, Any]):
    """A vector or matrix in a combiner's state: NumPy holds its elements, and so unrolls it."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Array.__array_ufunc__(self, ufunc, method, *inputs, **options)  # type: ignore[arg-type]

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if function in (np.where, np.clip):
            return Array.__array_function__(self, function, kinds, arguments, options)  # type: ignore[arg-type]
        return from_objects(super().__array_function__(function, (np.ndarray,), arguments, options))


def to_objects(value: Any) -> np.ndarray[Any, Any]:
    if isinstance(value, np.ndarray):
        return np.asarray(value).astype(object)
    if isinstance(value, list | tuple):
        return np.stack([to_objects(each) for each in value])
    box = np.empty((), object)
    box[()] = value
    return box


def from_objects(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.view(Components) if value.ndim else value[()]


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
