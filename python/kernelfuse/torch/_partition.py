"""Rewrites an ATen graph, so that each run of ops that can fuse is one call."""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.multiprocessing.reductions import StorageWeakRef

from ._followers import find_followers
from ._groups import COPY, Group
from ._memory import (
    find_storage_users,
    get_operands,
    get_storages,
    is_mutable,
    merges_dimensions,
    turns_and_splits,
)
from ._nodes import get_tensors
from ._registry import Role, find_role
from ._reuse import find_reuses

#: What these make is in memory that nothing else knows.
_PRODUCTS = torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default


class Partition:
    """Ops wait until one that is left to PyTorch needs a result, and then all run as a group.

    That is sound because the graph is functional, but for the updates of its inputs at the end.
    """

    def __init__(
        self, module: GraphModule, *, fastmath: bool, donated: Collection[int] = ()
    ) -> None:
        """`donated` numbers the inputs that the graph may write over."""
        self._fastmath = fastmath
        self.fused: Counter[str] = Counter()
        self.left: Counter[str] = Counter()
        self.launched: Counter[str] = Counter()
        self.groups: list[Group] = []
        self._graph = Graph()
        self._roles = {node: find_role(node) for node in module.graph.nodes}
        self._roles |= dict.fromkeys(find_storage_users(module.graph))
        self._waiting: dict[torch.device, dict[Node, None]] = defaultdict(dict)
        self._values: dict[Node, Node] = {}
        #: The nodes that wait, or have run in a group.
        self._taken: set[Node] = set()
        given = module.graph.find_nodes(op="placeholder")
        self._owned = {given[at] for at in donated}
        self._owned |= {node for node in module.graph.nodes if node.target in _PRODUCTS}
        self._aliases: dict[StorageWeakRef, list[Node]] = defaultdict(list)
        for node in module.graph.nodes:
            for storage in get_storages(node):
                self._aliases[storage].append(node)

        *nodes, output = module.graph.nodes
        updates: list[Node] = []
        while nodes and nodes[-1].target is COPY:
            updates.insert(0, nodes.pop())
        self._is_functional = not any(map(is_mutable, nodes))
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
        if node.target is COPY or not get_storages(node) <= get_operands(node):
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
            if is_mutable(node):
                self._flush_all()
            self._leave(node)
        elif role is not Role.FREE and node.target is not operator.getitem:
            self._take(node, self._waiting[device := get_tensors(node)[0].device])
            if turns_and_splits(node):
                self._flush(device, takes_followers=False)

    def _take(self, node: Node, members: dict[Node, None]) -> None:
        if node not in self._taken:
            parts = [user for user in node.users if user.target is operator.getitem]
            members |= dict.fromkeys([node, *parts])
            self._taken.update([node, *parts])

    def _update(self, updates: list[Node]) -> None:
        """An input is updated in place by its group, unless something else may see its memory."""
        owners: Counter[StorageWeakRef] = Counter()
        for node, role in self._roles.items():
            if role is not Role.FREE and node.target is not COPY:
                owners.update(get_storages(node))
        written = {each for node in updates for each in get_storages(node.all_input_nodes[0])}
        is_safe = not any(get_storages(node.all_input_nodes[-1]) & written for node in updates)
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
                and all(owners[each] == 1 for each in get_storages(target))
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
            if updates or not merges_dimensions(view):
                return False
            base = view
            while self._roles[base] is Role.FREE and get_storages(base) & get_operands(base):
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

    def _has_ended(self, node: Node) -> bool:
        return node in self._values and getattr(node.target, "namespace", None) == "aten"

    def _is_spent(self, group: Group, operand: Node) -> bool:
        """Whether its memory is the graph's own, and this is the last use of any view of it."""
        views = [view for storage in get_storages(operand) for view in self._aliases[storage]]
        users = {user for view in views for user in view.users}.difference(views)
        x = operand.meta["val"]
        waiting = {node for members in self._waiting.values() for node in members}
        return (
            views[0] in self._owned
            and all(self._roles[view] is Role.FREE for view in views[1:])
            and sum(view in group.inputs for view in views) == 1
            and statically_known_true(x.untyped_storage().nbytes() == x.numel() * x.itemsize)
            # Another library's op may still be reading it.
            and all(user in self._taken or self._has_ended(user) for user in users)
            and users.isdisjoint(waiting)
        )

    def _flush(self, device: torch.device, *, takes_followers: bool = True) -> None:
        if not (members := self._waiting.pop(device, None)):
            return
        if self._is_functional and takes_followers:
            for node in find_followers(members, self._roles, self._values, self._taken):
                if self._roles[node] is not Role.FREE and node.target is not operator.getitem:
                    self._take(node, members)
        group = self._collect(device, members)
        if self._is_functional and not any(node.target is COPY for node in members):
            group.reuses = find_reuses(group, functools.partial(self._is_spent, group))
        operands: tuple[Any, ...] = tuple(map(self._need, group.inputs))
        call = self._graph.call_function(group.compile(), operands)
        self.groups.append(group)
        for at, node in enumerate(group.outputs):
            self._values[node] = self._graph.call_function(operator.getitem, (call, at))
        for node in group.nodes:
            self._count(self.fused, node)
            if node.target is COPY:
                self._values[node] = self._values[node.all_input_nodes[0]]
