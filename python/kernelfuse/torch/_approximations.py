"""Marks the nodes whose last digits a 16-bit result rounds away.

The compiler sees that by itself within one op, but activations are decomposed into many. The mark
stays with a node that the backward pass computes again, so both passes get the same bits.
"""

import contextlib
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

from ._nodes import get_tensors
from ._registry import Role, find_overloads, find_role

_ACTIVATIONS = """
    elu gelu glu hardsigmoid hardswish log_sigmoid mish silu softplus _softmax _log_softmax
"""
#: These pass on a relative error as it is.
_SCALINGS = set(find_overloads("mul neg div.Tensor clone"))
_INSIDE, _HIDDEN = "kernelfuse_activation", "kernelfuse_hidden"


def decomposing(op: OpOverload) -> Any:
    """The context in which to decompose the op."""
    name = op._opname.removesuffix("_data").removesuffix("_backward").removesuffix("_forward")
    is_activation = name in _ACTIVATIONS.split()
    return (
        torch.fx.traceback.annotate({_INSIDE: True}) if is_activation else contextlib.nullcontext()
    )


def _is_inside(node: Node) -> bool:
    return _INSIDE in node.meta.get("custom", ())


def is_hidden(node: Node) -> bool:
    return _HIDDEN in node.meta


def _hides(user: Node, node: Node) -> bool:
    dtypes = [each.dtype for each in get_tensors(user)]
    if user.target is torch.ops.aten._to_copy.default and dtypes[0] in (torch.half, torch.bfloat16):
        return True
    passes_on = user.target in _SCALINGS or find_role(user) is Role.FREE
    return is_hidden(user) and (passes_on or (_is_inside(node) and _is_inside(user)))


def mark_hidden(graph: Graph) -> None:
    for node in reversed(graph.nodes):
        is_wide = [each.dtype for each in get_tensors(node)] == [torch.float32]
        if is_wide and all(_hides(user, node) for user in node.users):
            node.meta[_HIDDEN] = True
