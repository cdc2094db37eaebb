"""The table of ops that the backend fuses, and which nodes of a graph it can take."""

import enum
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from .._dtypes import DType, as_dtype
from .._trace import MAX_RANK
from .._trees import flatten

TYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)


class Role(enum.Enum):
    #: It is computed once, in one group.
    WORK = enum.auto()
    #: So is this, from the same element of each operand, so that it may stand in a combiner.
    POINTWISE = enum.auto()
    #: It costs nothing, so each group that needs it has its own, and PyTorch has one for the rest.
    FREE = enum.auto()


@dataclass(frozen=True)
class Lowering:
    #: Takes the node, and then the op's arguments in the order of its schema.
    function: Callable[..., Any]
    role: Role
    accepts: Callable[[Node], bool]


LOWERINGS: dict[Any, Lowering] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def find_overloads(names: str) -> Iterator[Any]:
    """A name is `op`, for all that write to no argument, or `op.overload`, or has a `space::`."""
    for name in names.split():
        space, _, rest = name.rpartition("::")
        op, _, overload = rest.partition(".")
        packet = getattr(getattr(torch.ops, space or "aten"), op)
        for each in [overload] if overload else packet.overloads():
            if not getattr(packet, each)._schema.is_mutable:
                yield getattr(packet, each)


def lowers(
    names: str, role: Role = Role.WORK, accepts: Callable[[Node], bool] = lambda _: True
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(find_overloads(names), Lowering(function, role, accepts)))
        return function

    return register


def get_tensors(node: Node) -> list[torch.Tensor]:
    """What the node gives, as tensors with no data."""
    return [each for each in flatten(node.meta.get("val"))[0] if isinstance(each, torch.Tensor)]


def get_dtype(node: Node) -> DType:
    return as_dtype(get_tensors(node)[0].dtype)


def get_example(size: Any) -> int:
    """Reading it adds no guard."""
    return size if isinstance(size, int) else int(size.node.hint)


def find_order(tensor: torch.Tensor) -> list[int] | None:
    """Its dimensions from the outermost in memory, or None if it has gaps or overlaps."""
    sizes, strides = (list(map(get_example, each)) for each in (tensor.shape, tensor.stride()))
    if 0 in sizes:
        return list(range(tensor.ndim))
    wide = sorted((at for at, size in enumerate(sizes) if size > 1), key=strides.__getitem__)
    packed = 1
    for at in wide:
        if strides[at] != packed:
            return None
        packed *= sizes[at]
    return [wide.pop() if size > 1 else at for at, size in enumerate(sizes)]


def _is_plain(tensor: torch.Tensor, device: torch.device) -> bool:
    return (
        tensor.dtype in TYPES
        and tensor.layout == torch.strided
        and tensor.ndim <= MAX_RANK
        and not tensor.is_nested
        and (tensor.device == device or (tensor.ndim == 0 and tensor.device.type == "cpu"))
        and not has_free_unbacked_symbols(tensor)
    )


def find_role(node: Node) -> Role | None:
    """None if it is left to PyTorch."""
    if node.op != "call_function":
        return None
    if node.target is operator.getitem:
        return find_role(node.all_input_nodes[0])
    lowering, results = LOWERINGS.get(node.target), get_tensors(node)
    if not lowering or not results or results[0].device.type not in ("cpu", "cuda"):
        return None
    operands = [tensor for each in node.all_input_nodes for tensor in get_tensors(each)]
    if not all(_is_plain(each, results[0].device) for each in operands + results):
        return None
    if any(isinstance(each, complex) for each in flatten((node.args, node.kwargs))[0]):
        return None
    if lowering.role is not Role.FREE and any(find_order(each) is None for each in results):
        return None
    return lowering.role if lowering.accepts(node) and not node.kwargs.get("pin_memory") else None


def bind(node: Node) -> dict[str, Any]:
    """The op's arguments by name, in the order of its schema, with defaults."""
    given = iter(node.args)
    return {
        each.name: next(given, node.kwargs.get(each.name, each.default_value))
        for each in node.target._schema.arguments  # type: ignore[union-attr]
    }


def evaluate(node: Node, lookup: Callable[[Node], Any]) -> Any:
    """Traces the node."""
    if node.target is operator.getitem:
        return lookup(node.all_input_nodes[0])[node.args[1]]
    has_schema = isinstance(node.target, torch._ops.OpOverload)
    arguments = tuple(bind(node).values()) if has_schema else node.args
    return LOWERINGS[node.target].function(node, *torch.fx.map_arg(arguments, lookup))
