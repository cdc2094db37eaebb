"""Stops saving a large tensor for the backward pass if others that are saved give it for nothing.

PyTorch's partitioner never recomputes a sum with a residual, for fear of long chains of them.
"""

from dataclasses import dataclass, field

import torch
from torch.fx import GraphModule, Node

from . import _reuse
from ._nodes import call, count_bytes
from ._registry import Role, find_role

#: A tensor so many times smaller than the one in question is saved in its place.
_SMALLER = 16
_MOST_OPS = 32


@dataclass
class _Recipe:
    #: In an order in which they can run.
    ops: dict[Node, None] = field(default_factory=dict)
    saved: set[Node] = field(default_factory=set)
    small: dict[Node, None] = field(default_factory=dict)


def _find_recipe(wanted: Node, saved: dict[Node, Node]) -> _Recipe | None:
    """None if it would read more than the tensor's own bytes."""
    recipe, size = _Recipe(), count_bytes(wanted)

    def visit(node: Node, depth: int) -> bool:
        role = find_role(node)
        if node in saved and node is not wanted:
            recipe.saved.add(node)
        elif not isinstance(node.meta.get("val"), torch.Tensor) or depth > _MOST_OPS:
            return False
        elif role is not Role.FREE and count_bytes(node) * _SMALLER <= size:
            recipe.small[node] = None
        elif node not in recipe.ops:
            if role not in (Role.FREE, Role.POINTWISE) or "recompute" in node.meta:
                return False
            if not all(visit(each, depth + 1) for each in node.all_input_nodes):
                return False
            recipe.ops[node] = None
        return True

    if not visit(wanted, 0) or len(recipe.ops) > _MOST_OPS:
        return None
    read = (each for each in map(count_bytes, recipe.saved) if each * _SMALLER > size)
    return recipe if sum(read) <= size else None


def _is_only_fused(node: Node) -> bool:
    return all(
        _is_only_fused(user) if find_role(user) is Role.FREE else find_role(user)
        for user in node.users
    )


def drop_derivable(forward: GraphModule, backward: GraphModule, result_count: int) -> None:
    output = forward.graph.output_node()
    given: list[Node] = list(output.args[0])  # type: ignore[arg-type]
    holders = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    saved = {node: holders[node.name] for node in given[result_count:] if node.name in holders}
    relied_on = {each for each in given[:result_count] if isinstance(each, Node)}
    for node, holder in list(saved.items()):
        if node in relied_on or count_bytes(node) < _reuse.LEAST_BYTES or not holder.users:
            continue
        if not _is_only_fused(holder) or not (recipe := _find_recipe(node, saved)):
            continue
        relied_on |= recipe.saved
        del saved[node]
        values, handed = dict(saved), []
        for small in recipe.small:
            # An input may be changed before the backward pass.
            with forward.graph.inserting_after(node):
                handed.append(call(forward.graph, torch.ops.aten.clone.default, small))
            with backward.graph.inserting_before(holder):
                values[small] = backward.graph.placeholder(f"{node.name}_{small.name}")
            values[small].meta = dict(handed[-1].meta)
        at = given.index(node)
        given[at : at + 1] = handed
        with backward.graph.inserting_before(min(holder.users)):
            for op in recipe.ops:
                values[op] = backward.graph.node_copy(op, values.__getitem__)
        holder.replace_all_uses_with(values[node])
        backward.graph.erase_node(holder)
    output.args = (tuple(given),)
    forward.recompile()
    backward.recompile()
