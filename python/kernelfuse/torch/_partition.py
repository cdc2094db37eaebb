"""Rewrites an ATen graph, so that each run of ops that can fuse is one call."""

import itertools
import operator
from collections import Counter, defaultdict
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef

from ._groups import COPY, Group
from ._nodes import get_example, get_tensors
from ._registry import Role, find_role

#: How many ops may run early for the sake of one that follows a group.
_MOST_EARLY_DEPTH = 16


def _get_storages(node: Node) -> set[StorageWeakRef]:
    strided = (each for each in get_tensors(node) if each.layout == torch.strided)
    return {StorageWeakRef(each.untyped_storage()) for each in strided}


def _get_operands(node: Node) -> set[StorageWeakRef]:
    return set().union(*map(_get_storages, node.all_input_nodes))


def _is_mutable(node: Node) -> bool:
    return getattr(getattr(node.target, "_schema", None), "is_mutable", False)


def _merges_dimensions(node: Node) -> bool:
    def find_boundaries(each: Node) -> set[int]:
        sizes = map(get_example, each.meta["val"].shape)
        return set(itertools.accumulate(sizes, operator.mul, initial=1))

    reshapes = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)
    return node.target in reshapes and not (
        find_boundaries(node.all_input_nodes[0]) <= find_boundaries(node)
    )


def _find_storage_users(graph: Graph) -> set[Node]:
    """The ops that must pass their operand's whole storage on, as `as_strided` may look into it."""
    seen: set[StorageWeakRef] = set()
    found = set()
    for node in reversed(graph.nodes):
        name = getattr(getattr(node.target, "overloadpacket", None), "__name__", "")
        passes_on = name.endswith("_scatter") or name == "copy"
        if passes_on and seen & _get_storages(node):
            found.add(node)
        if name.startswith("as_strided") or node in found:
            seen |= _get_storages(node.all_input_nodes[0])
    return found


class Partition:
    """Ops wait until one that is left to PyTorch needs a result, and then all run as a group.

    That is sound because the graph is functional, but for the updates of its inputs at the end.
    """

    def __init__(self, module: GraphModule, *, fastmath: bool) -> None:
        self._fastmath = fastmath
        self.fused: Counter[str] = Counter()
        self.left: Counter[str] = Counter()
        self.launched: Counter[str] = Counter()
        self.groups: list[Group] = []
        self._graph = Graph()
        self._roles = {node: find_role(node) for node in module.graph.nodes}
        self._roles |= dict.fromkeys(_find_storage_users(module.graph))
        self._waiting: dict[torch.device, dict[Node, None]] = defaultdict(dict)
        self._values: dict[Node, Node] = {}
        #: The nodes that wait, or have run in a group.
        self._taken: set[Node] = set()

        *nodes, output = module.graph.nodes
        updates: list[Node] = []
        while nodes and nodes[-1].target is COPY:
            updates.insert(0, nodes.pop())
        self._is_functional = not any(map(_is_mutable, nodes))
        for node in nodes:
            self._add(node)
        self._update(updates)
        self._graph.node_copy(output, self._need)
        self.module = GraphModule(module, self._graph)

    def _count(self, counts: Counter[str], node: Node) -> None:
        op = node.meta.get("stands_for", node.target)
        if isinstance(op, torch._ops.OperatorBase) and get_tensors(node):
            counts[str(op)] += 1

    def _leave(self, node: Node) -> None:
        self._values[node] = self._graph.node_copy(node, self._need)
        self._count(self.left, node)
        if node.target is COPY or not _get_storages(node) <= _get_operands(node):
            self._count(self.launched, node)

    def _need(self, node: Node) -> Node:
        for device, waiting in list(self._waiting.items()):
            if node in waiting:
                self._flush(device)
        if node not in self._values:
            self._leave(node)
        return self._values[node]

    def _add(self, node: Node) -> None:
        role = self._roles[node]
        if role is None:
            if _is_mutable(node):
                self._flush_all()
            self._leave(node)
        elif role is not Role.FREE and node.target is not operator.getitem:
            self._take(node, self._waiting[get_tensors(node)[0].device])

    def _take(self, node: Node, members: dict[Node, None]) -> None:
        if node not in self._taken:
            parts = [user for user in node.users if user.target is operator.getitem]
            members |= dict.fromkeys([node, *parts])
            self._taken.update([node, *parts])

    def _take_early(self, node: Node, members: dict[Node, None], most: int) -> bool:
        """Takes it with all that it needs, if that waits for nothing and has at most so many
        elements in any tensor."""
        needed: dict[Node, None] = {}

        def is_ready(each: Node, depth: int) -> bool:
            if each in self._values or each in members or each in needed:
                return True
            if not self._roles[each] or each in self._taken or each.target is COPY or not depth:
                return False
            if self._roles[each] is not Role.FREE and not all(
                x.device == device and get_example(x.numel()) <= most for x in get_tensors(each)
            ):
                return False
            if ready := all(is_ready(operand, depth - 1) for operand in each.all_input_nodes):
                needed[each] = None
            return ready

        device = get_tensors(next(iter(members)))[0].device
        if not is_ready(node, _MOST_EARLY_DEPTH):
            return False
        for each in needed:
            if self._roles[each] is not Role.FREE and each.target is not operator.getitem:
                self._take(each, members)
        return True

    def _take_followers(self, members: dict[Node, None]) -> None:
        """Later ops that could run now join, so that what they use need not be stored."""
        pending, seen = list(members), set(members)
        while pending:
            node = pending.pop()
            most = max((get_example(x.numel()) for x in get_tensors(node)), default=0)
            for user in node.users:
                if user not in seen and self._roles[user] and self._take_early(user, members, most):
                    seen.add(user)
                    pending.append(user)

    def _update(self, updates: list[Node]) -> None:
        """An input is updated in place by its group, unless something else may see its memory."""
        owners: Counter[StorageWeakRef] = Counter()
        for node, role in self._roles.items():
            if role is not Role.FREE and node.target is not COPY:
                owners.update(_get_storages(node))
        written = {each for node in updates for each in _get_storages(node.all_input_nodes[0])}
        is_safe = not any(_get_storages(node.all_input_nodes[-1]) & written for node in updates)
        on_gpu = any(device.type == "cuda" for device in self._waiting)
        rest = []
        for node in updates:
            target, source = node.all_input_nodes[0], node.all_input_nodes[-1]
            device = target.meta["val"].device
            joins = (
                is_safe
                and target.op == "placeholder"
                and source in self._waiting[device]
                and target.meta["val"].dtype == source.meta["val"].dtype
                and on_gpu == (device.type == "cuda")
                and all(owners[each] == 1 for each in _get_storages(target))
            )
            if joins:
                self._waiting[device][node] = None
            else:
                rest.append(node)
        self._flush_all()
        for node in rest:
            self._leave(node)

    def _flush_all(self) -> None:
        for device in list(self._waiting):
            self._flush(device)

    def _collect(self, device: torch.device, members: dict[Node, None]) -> Group:
        inputs: dict[Node, None] = {}
        nodes: dict[Node, None] = {}

        updates = any(node.target is COPY for node in members)

        def is_better_outside(view: Node) -> bool:
            """PyTorch knows that the strides let dimensions merge, and the program would not."""
            if updates or not _merges_dimensions(view):
                return False
            base = view
            while self._roles[base] is Role.FREE and _get_storages(base) & _get_operands(base):
                base = base.all_input_nodes[0]
            return base not in members and self._roles[base] is not Role.FREE

        def visit(node: Node) -> None:
            for operand in node.all_input_nodes:
                if operand in nodes or operand in inputs or "val" not in operand.meta:
                    continue
                if self._roles[operand] is Role.FREE and not is_better_outside(operand):
                    visit(operand)
                else:
                    inputs[operand] = None
            nodes[node] = None

        def escapes(node: Node) -> bool:
            outside = (user for user in node.users if user not in members)
            return any(self._roles[user] is not Role.FREE or escapes(user) for user in outside)

        for member in members:
            visit(member)
        outputs = [node for node in members if node.target is not COPY and escapes(node)]
        return Group(device, list(inputs), list(nodes), outputs, self._fastmath)

    def _flush(self, device: torch.device) -> None:
        if not (members := self._waiting.pop(device, None)):
            return
        if self._is_functional:
            self._take_followers(members)
        group = self._collect(device, members)
        operands: tuple[Any, ...] = tuple(map(self._need, group.inputs))
        call = self._graph.call_function(group.compile("fused"), operands)
        self.groups.append(group)
        for at, node in enumerate(group.outputs):
            self._values[node] = self._graph.call_function(operator.getitem, (call, at))
        for node in group.nodes:
            self._count(self.fused, node)
            if node.target is COPY:
                self._values[node] = self._values[node.all_input_nodes[0]]
