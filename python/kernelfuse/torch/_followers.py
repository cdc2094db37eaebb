"""Finds the later ops that could run with a group, so that what they use need not be stored."""

from collections.abc import Collection, Mapping

from torch.fx import Node

from ._groups import COPY
from ._memory import turns_and_splits
from ._nodes import count_elements, get_tensors
from ._registry import Role

#: How long a chain of other ops may run early for the sake of one follower.
_MOST_DEPTH = 16


def find_followers(
    members: Collection[Node],
    roles: Mapping[Node, Role | None],
    given: Collection[Node],
    taken: Collection[Node],
) -> list[Node]:
    """`given` has the values at hand, and `taken` the nodes of all groups.

    They come in an order in which they can run. None is larger than the member that it follows,
    or a mask or a table would bring forward the work of all layers, and their memory.
    """
    device = get_tensors(next(iter(members)))[0].device
    found: dict[Node, None] = {}

    def is_ready(node: Node, most: int, needed: dict[Node, None], depth: int = 0) -> bool:
        if node in given or node in members or node in found or node in needed:
            return True
        if (
            not roles[node]
            or node in taken
            or node.target is COPY
            or depth > _MOST_DEPTH
            or turns_and_splits(node)
        ):
            return False
        is_alike = count_elements(node) <= most and all(
            x.device == device for x in get_tensors(node)
        )
        ready = (is_alike or roles[node] is Role.FREE) and all(
            is_ready(operand, most, needed, depth + 1) for operand in node.all_input_nodes
        )
        if ready:
            needed[node] = None
        return ready

    pending, seen = [(node, count_elements(node)) for node in members], set(members)
    while pending:
        node, most = pending.pop()
        for user in node.users:
            needed: dict[Node, None] = {}
            if user not in seen and roles[user] and is_ready(user, most, needed):
                found |= needed
                seen.add(user)
                pending.append((user, min(most, count_elements(user))))
    return list(found)
