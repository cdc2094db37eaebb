"""Writes ops on whole arrays, and the bodies that they hold."""

from collections.abc import Callable, Sequence

from .._frameworks.rules import JaxRules
from .._ir.dtypes import DType
from .._ir.errors import TraceError
from .._ir.sizes import Shape, same
from .._ir.writer import tensor_type
from .array import Array, Operand
from .operands import as_array
from .scalars import cast, require_fit
from .trace import current, region


def forbid_in_body() -> None:
    if current().in_body:
        raise TraceError(
            "a combiner works on single elements, and cannot use whole arrays; compute this "
            "outside it, and make what it needs part of its state"
        )


def on_parts(x: Array, shape: Shape, op: Callable[[str, str], str]) -> Array:
    """Applies an op to each part. `op` gets the part and the result's type, and spells the op."""
    forbid_in_body()
    type_ = tensor_type(shape, x.dtype)
    return Array([current().emit(op(part, type_)) for part in x.parts], x.dtype, shape)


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
    if not x.weak:
        return x
    rules = current().rules
    require_fit(x, rules.integer)
    made = cast(x, rules.default(x.dtype))
    made.yields = isinstance(rules, JaxRules) and x.dtype.rank > 0
    return made


def as_tensor(x: Operand) -> Array:
    x = concrete(x)
    if not x.is_scalar:
        return x
    made = splat(x, ())
    made.yields = x.yields
    return made


def splat(x: Array, shape: Shape) -> Array:
    sizes = current().dynamic(shape)
    sizes = sizes and f"[{sizes}]"
    return on_parts(x, shape, lambda part, type_: f"tensor.splat {part}{sizes} : {type_}")


def undefined(shape: Shape, dtype: DType) -> Array:
    """For an op that needs only a shape."""
    forbid_in_body()
    trace = current()
    name = trace.emit(f"tensor.empty({trace.dynamic(shape)}) : {tensor_type(shape, dtype)}")
    return Array([name] * dtype.part_count, dtype, shape)


def names(arrays: Sequence[Array]) -> str:
    return ", ".join(part for each in arrays for part in each.parts)


def types(arrays: Sequence[Array]) -> str:
    return ", ".join(each.type for each in arrays for _ in range(each.dtype.part_count))


def emit_op(
    head: str, operands: Sequence[Array], results: Sequence[tuple[DType, Shape]], body: str = ""
) -> list[Array]:
    """An op of the kernel dialect. Its operands come in the order that `head` names them."""
    forbid_in_body()
    made = [Array((), dtype, shape) for dtype, shape in results]
    counts = [each.dtype.part_count for each in made]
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
        Array([trace.new_name() for _ in range(dtype.part_count)], dtype) for dtype in dtypes
    ]
    with trace.body() as lines:
        results = [concrete(each) for each in function(arguments)]
        last = trace.locate(f"kernel.yield {names(results)} : {types(results)}")
    declared = [f"{part}: {each.type}" for each in arguments for part in each.parts]
    return region(declared, lines, last), [each.dtype for each in results]
