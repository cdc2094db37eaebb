"""The table of ops that the backend fuses, and which nodes of a graph it can take."""

import enum
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from .._ir.dtypes import DTYPES
from .._ir.limits import MAX_RANK
from .._ir.trees import flatten
from ._nodes import bind, find_order, get_tensors

#: PyTorch has few ops on its wider unsigned types.
TYPES = tuple(
    getattr(torch, name)
    for name, each in DTYPES.items()
    if each.kind != "c" and (each.kind != "u" or each.bits == 8)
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


def is_plain(tensor: torch.Tensor, device: torch.device) -> bool:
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
    if not all(is_plain(each, results[0].device) for each in operands + results):
        return None
    if any(isinstance(each, complex) for each in flatten((node.args, node.kwargs))[0]):
        return None
    if lowering.role is not Role.FREE and any(find_order(each) is None for each in results):
        return None
    return lowering.role if lowering.accepts(node) and not node.kwargs.get("pin_memory") else None


def evaluate(node: Node, lookup: Callable[[Node], Any]) -> Any:
    """Traces the node."""
    if node.target is operator.getitem:
        return lookup(node.all_input_nodes[0])[node.args[1]]
    has_schema = isinstance(node.target, torch._ops.OpOverload)
    arguments = tuple(bind(node).values()) if has_schema else node.args
    return LOWERINGS[node.target].function(node, *torch.fx.map_arg(arguments, lookup))
