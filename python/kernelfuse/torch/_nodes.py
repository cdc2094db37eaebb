"""What the nodes of an FX graph say about their arguments and results."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from .._ir.dtypes import DType, as_dtype
from .._ir.trees import flatten


def get_tensors(node: Node) -> list[torch.Tensor]:
    """What the node gives, as tensors with no data."""
    return [each for each in flatten(node.meta.get("val"))[0] if isinstance(each, torch.Tensor)]


def find_example(node: Node) -> Any:
    """What the node gives for its operands' examples. The first of them must hold a tensor."""
    values, named = torch.fx.map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
    with get_tensors(node.all_input_nodes[0])[0].fake_mode:  # type: ignore[attr-defined]
        return node.target(*values, **named)  # type: ignore[operator]


def call(graph: Graph, op: Any, *arguments: Any, **options: Any) -> Node:
    """A new node, with its example."""
    node = graph.call_function(op, arguments, options)
    node.meta["val"] = find_example(node)
    return node


def get_dtype(node: Node) -> DType:
    return as_dtype(get_tensors(node)[0].dtype)


def get_example(size: Any) -> int:
    """Reading it adds no guard."""
    return size if isinstance(size, int) else int(size.node.hint)


def count_elements(node: Node) -> int:
    """Of the largest tensor that it gives."""
    return max((get_example(x.numel()) for x in get_tensors(node)), default=0)


def count_bytes(node: Node) -> int:
    """0 where only the data tells."""
    known = (x for x in get_tensors(node) if not has_free_unbacked_symbols(x))
    return sum(get_example(x.numel()) * x.itemsize for x in known)


def find_order(tensor: torch.Tensor) -> list[int] | None:
    """Its dimensions from the outermost in memory, or None if it has gaps or overlaps."""
    sizes, strides = (list(map(get_example, each)) for each in (tensor.shape, tensor.stride()))
    if 0 in sizes:
        return list(range(tensor.ndim))
    order, packed = sort_by_strides(tensor), 1
    for at in reversed(order):
        if sizes[at] > 1 and strides[at] != packed:
            return None
        packed *= sizes[at]
    return order


def invert(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def lay_out(result: Any, like: Any) -> Any:
    """Later views were chosen for the strides of the op itself."""
    order = find_order(like) if isinstance(like, torch.Tensor) and result is not None else None
    if order is None or find_order(result) == order:
        return result
    return result.permute(order).contiguous().permute(invert(order))


def sort_by_strides(tensor: torch.Tensor) -> list[int]:
    """Its dimensions from the outermost in memory. Those that do not move stay where they are."""
    sizes, strides = (list(map(get_example, each)) for each in (tensor.shape, tensor.stride()))
    moves = [size > 1 and stride > 0 for size, stride in zip(sizes, strides, strict=True)]
    outermost = iter(
        sorted((at for at in range(tensor.ndim) if moves[at]), key=lambda at: -strides[at])
    )
    return [next(outermost) if moves[at] else at for at in range(tensor.ndim)]


def bind(node: Node) -> dict[str, Any]:
    """The op's arguments by name, in the order of its schema, with defaults."""
    given = iter(node.args)
    return {
        each.name: next(given, node.kwargs.get(each.name, each.default_value))
        for each in node.target._schema.arguments  # type: ignore[union-attr]
    }
