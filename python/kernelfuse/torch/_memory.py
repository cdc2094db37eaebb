"""What the nodes of an ATen graph do with memory."""

import itertools
import operator

import torch
from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef

from ._nodes import find_example, get_example, get_tensors, sort_by_strides

aten = torch.ops.aten
_RESHAPES = aten.view.default, aten._unsafe_view.default


def get_storages(node: Node) -> set[StorageWeakRef]:
    strided = (each for each in get_tensors(node) if each.layout == torch.strided)
    return {StorageWeakRef(each.untyped_storage()) for each in strided}


def get_operands(node: Node) -> set[StorageWeakRef]:
    return set().union(*map(get_storages, node.all_input_nodes))


def renew_views(graph: Graph) -> None:
    """After equal nodes are merged, a view's example may lie in the storage of one that is gone."""
    for node in graph.nodes:
        is_view = getattr(node.target, "is_view", False) or node.target in _RESHAPES
        takes_part = node.target is operator.getitem
        is_known = all("val" in each.meta for each in node.all_input_nodes)
        if (is_view or takes_part) and is_known and get_storages(node) - get_operands(node):
            node.meta = node.meta | {"val": find_example(node)}


def is_mutable(node: Node) -> bool:
    return getattr(getattr(node.target, "_schema", None), "is_mutable", False)


def _find_boundaries(node: Node) -> list[int]:
    sizes = map(get_example, node.meta["val"].shape)
    return list(itertools.accumulate(sizes, operator.mul, initial=1))


def merges_dimensions(node: Node) -> bool:
    return node.target in _RESHAPES and not (
        set(_find_boundaries(node.all_input_nodes[0])) <= set(_find_boundaries(node))
    )


def turns_and_splits(node: Node) -> bool:
    """Whether it copies a large tensor out of its order in memory, and a view then splits the
    dimension that was innermost. Fused, the pieces would be too short to transpose as vectors."""
    if node.target is not aten.clone.default or get_example(node.meta["val"].numel()) < 2**20:
        return False
    before, after = (sort_by_strides(x.meta["val"])[-1] for x in (node.all_input_nodes[0], node))
    low, high = _find_boundaries(node)[before : before + 2]
    casts = (user for user in node.users if user.target is aten._to_copy.default)
    views = (user for x in (node, *casts) for user in x.users if user.target in _RESHAPES)
    return before != after and any(low < at < high for x in views for at in _find_boundaries(x))


def find_storage_users(graph: Graph) -> set[Node]:
    """The ops that must pass their operand's whole storage on, as `as_strided` may look into it."""
    seen: set[StorageWeakRef] = set()
    found = set()
    for node in reversed(graph.nodes):
        name = getattr(getattr(node.target, "overloadpacket", None), "__name__", "")
        passes_on = name.endswith("_scatter") or name == "copy"
        if passes_on and seen & get_storages(node):
            found.add(node)
        if name.startswith("as_strided") or node in found:
            seen |= get_storages(node.all_input_nodes[0])
    return found
