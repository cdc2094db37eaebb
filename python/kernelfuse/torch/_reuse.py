"""Chooses the large results that a group writes over operands which nothing needs any more."""

from collections.abc import Callable

import torch
from torch.fx import Node

from ._groups import Group
from ._nodes import count_elements
from ._registry import Role, find_overloads, find_role

#: Smaller tensors do not decide a model's peak of memory.
LEAST_BYTES = 32 << 20
#: These read only their operand's shape.
_FILLS = set(find_overloads("zeros_like ones_like full_like"))
_RESHAPES = set(find_overloads("view.default _unsafe_view alias"))


def _is_large(node: Node) -> bool:
    x = node.meta.get("val")
    return (
        isinstance(x, torch.Tensor)
        and x.layout == torch.strided
        and all(isinstance(size, int) for size in (*x.shape, *x.stride()))
        and x.numel() * x.itemsize >= LEAST_BYTES
        and x.is_contiguous()
    )


def _find_followers(group: Group, source: Node) -> set[Node]:
    """The nodes each of whose elements comes from the source's at the same place."""
    followers = {source}
    for node in group.nodes:
        operands = set(node.all_input_nodes)
        keeps_places = find_role(node) is Role.POINTWISE or node.target in _RESHAPES
        if not operands & followers or node.target in _FILLS:
            continue
        if keeps_places and count_elements(node) == count_elements(source):
            followers.add(node)
        # A sum shares their kernel. Other uses might not, and the result would need a temporary.
        elif node.target is not torch.ops.aten.sum.dim_IntList:
            return set()
    return followers


def find_reuses(group: Group, is_spent: Callable[[Node], bool]) -> dict[Node, Node]:
    """For some of its outputs, the input whose memory each takes."""
    reuses: dict[Node, Node] = {}
    for source in filter(is_spent, filter(_is_large, group.inputs)):
        followers = _find_followers(group, source)
        for output in filter(_is_large, group.outputs):
            is_alike = output.meta["val"].dtype == source.meta["val"].dtype
            if output in followers and is_alike and output not in reuses:
                reuses[output] = source
                break
    return reuses
