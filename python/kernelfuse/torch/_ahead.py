"""Compiles all of a graph's programs at once, in threads, before its first run needs them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.fx import Node

from .._frameworks.devices import HOST_KIND
from .._runtime.calls import Call
from ._groups import Group
from ._nodes import get_example


def _is_known(node: Node) -> bool:
    """Whether its example says what the first run will have."""
    x = node.meta["val"]
    if isinstance(x, torch.Tensor) and x.is_complex():
        return False
    sizes = (*x.shape, *x.stride(), x.storage_offset()) if isinstance(x, torch.Tensor) else (x,)
    return all(
        isinstance(n, int) or (isinstance(n, torch.SymInt) and n.node.has_hint()) for n in sizes
    )


def _make_stand_in(x: Any) -> Any:
    """Of the example's shape, with one element of memory."""
    if not isinstance(x, torch.Tensor):
        return get_example(x)
    return torch.empty((), dtype=x.dtype, device=x.device).expand([*map(get_example, x.shape)])


def _describe(group: Group, call: Call, leaves: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The layouts of the program's arguments. Only a scalar that is an integer can matter."""
    layouts: list[Any] = []
    for argument in call.traced.arguments:
        at = argument.leaf
        if argument.is_scalar:
            x = values[argument.node] if at < 0 else leaves[at]
            layouts.append(0.0 if argument.type == "f64" else x if isinstance(x, int) else 0)
            continue
        x, example = leaves[at], group.inputs[at].meta["val"]
        strides = [get_example(example.stride(d)) for d in group.turns.get(at, range(x.ndim))]
        offset = get_example(example.storage_offset()) * x.itemsize
        layouts.append((tuple(x.shape), tuple(strides), offset))
    return call.traced.program.add_flags(layouts)


def compile_ahead(groups: Sequence[Group]) -> None:
    """A run waits for a kernel that is under way. It also meets, and reports, any failure."""
    groups = [each for each in groups if each.device.type == "cuda" or HOST_KIND.get() == "SIM"]
    if len(groups) < 2:
        return
    pool, begun = ThreadPoolExecutor(len(os.sched_getaffinity(0))), set()
    for group in groups:
        if not all(map(_is_known, group.inputs)):
            continue
        leaves = group.arrange([_make_stand_in(node.meta["val"]) for node in group.inputs])
        call, values = group.find_call(leaves)
        source, layouts = call.traced.program.text, _describe(group, call, leaves, values)
        if (source, *layouts) not in begun:
            begun.add((source, *layouts))
            pool.submit(call.executable.plan().prepare, layouts)
    pool.shutdown(wait=False)
