"""Runs a group of ATen nodes as one program."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import Node

import kernelfuse as kf

from .._frameworks.known import get_framework
from .._frameworks.places import Place
from .._frameworks.torch import Torch
from .._ir.sizes import Dim
from .._runtime.assembly import trace_program
from .._runtime.calls import Call
from .._runtime.dispatch import Dispatcher
from .._tracing.array import Array
from .._tracing.emitting import as_tensor, retype
from .._tracing.inputs import Choices, Inputs
from .._tracing.trace import current
from ._approximations import is_hidden
from ._nodes import find_order, get_tensors, invert, sort_by_strides
from ._registry import evaluate

COPY = torch.ops.aten.copy_.default
_NAME = "fused"


@dataclass
class Group:
    device: torch.device
    inputs: list[Node]
    #: In an order in which they can run.
    nodes: list[Node]
    outputs: list[Node]
    fastmath: bool
    #: The outputs that are written over inputs.
    reuses: dict[Node, Node] = field(default_factory=dict)
    latest: Call | None = None

    def __post_init__(self) -> None:
        self._place = Place.on(get_framework(Torch), self.device)
        self._dispatcher = Dispatcher(_NAME, self._place)

    def _take_inputs(self, leaves: Sequence[Any]) -> dict[Node, Any]:
        """Sizes that PyTorch knows to be equal become one, so that the compiler knows it too."""
        known: dict[Any, Dim] = {}
        values = dict(zip(self.inputs, leaves, strict=True))
        for node, x in values.items():
            if isinstance(x, Array) and x.ndim:
                sizes = zip(node.meta["val"].shape, x.shape, strict=True)
                shape = (
                    b if isinstance(a, int) else known.setdefault(a.node.expr, b) for a, b in sizes
                )
                values[node] = retype(x, tuple(shape))
        for node in self.inputs:
            if isinstance(size := node.meta["val"], torch.SymInt):
                expression = size.node.expr
                factors = expression.args if expression.is_Mul else [expression]
                if all(each.is_Integer or each in known for each in factors):
                    values[node] = math.prod(known[f] if f in known else int(f) for f in factors)
        return values

    def _trace(self, leaves: list[Any]) -> list[Array]:
        # The leaves themselves are changed only at the end, as the graph's values never are.
        values = self._take_inputs([x.snapshot() if isinstance(x, Array) else x for x in leaves])
        for node in self.nodes:
            if node.target is not COPY:
                with current().approximating(self.fastmath or is_hidden(node)):
                    values[node] = evaluate(node, lambda each: values.get(each))
        for node in self.nodes:
            if node.target is COPY:
                target, source = node.args[:2]
                leaves[self.inputs.index(target)].assign(values[source])  # type: ignore[arg-type,index]
        for output, source in self.reuses.items():
            leaf = leaves[self.inputs.index(source)]
            leaf.assign(kf.reshape(values[output], leaf.shape))
        made = (x for x in self.outputs if x not in self.reuses)
        return [kf.transpose(as_tensor(values[x]), find_order(x.meta["val"])) for x in made]

    @functools.cached_property
    def _layouts(self) -> dict[int, list[int]]:
        tensors = {at: x for at, node in enumerate(self.inputs) for x in get_tensors(node)}
        return {at: sort_by_strides(x) for at, x in tensors.items()}

    @functools.cached_property
    def turns(self) -> dict[int, list[int]]:
        """The program sees each operand in the order of its memory, for which it is fastest."""
        return {at: order for at, order in self._layouts.items() if order != sorted(order)}

    def arrange(self, given: Sequence[Any]) -> list[Any]:
        leaves = list(given)
        for at, order in self.turns.items():
            leaves[at] = leaves[at].permute(order)
        return leaves

    def find_call(self, leaves: Sequence[Any]) -> tuple[Call, list[Any]]:
        return self._dispatcher.find(leaves) or self._add_call(leaves)

    def _add_call(self, leaves: Sequence[Any]) -> tuple[Call, list[Any]]:
        static = {
            (f"argument {at}", place)
            for at, order in self._layouts.items()
            for place, dimension in enumerate(order)
            if isinstance(get_tensors(self.inputs[at])[0].shape[dimension], int)
        }

        def subject(inputs: Inputs) -> tuple[Any, None]:
            arrays = [inputs.add(x, f"argument {at}") for at, x in enumerate(leaves)]
            for at, order in self.turns.items():
                arrays[at] = kf.transpose(arrays[at], invert(order))
            return self._trace(arrays), None

        place = replace(self._place.renew(), is_intercepted=False)
        traced = trace_program(subject, _NAME, Choices(place, static), locates=False)
        return self._dispatcher.add(traced.program, traced.place, leaves)

    def compile(self) -> Callable[..., list[torch.Tensor]]:
        """Its results have the strides that PyTorch expects."""
        orders = [find_order(node.meta["val"]) or [] for node in self.outputs]
        permuted = [
            (at, invert(order)) for at, order in enumerate(orders) if order != sorted(order)
        ]

        reused = [
            (at, self.inputs.index(self.reuses[node]), tuple(node.meta["val"].shape))
            for at, node in enumerate(self.outputs)
            if node in self.reuses
        ]

        def fused(*given: Any) -> list[torch.Tensor]:
            leaves = self.arrange(given)
            call, values = self.find_call(leaves)
            self.latest = call
            results: list[torch.Tensor] = call.run(leaves, values)
            for at, source, shape in reused:
                results.insert(at, given[source].view(shape).detach())
            for at, order in permuted:
                # To autograd, a view would not be a result of its own.
                results[at] = results[at].permute(order).detach()
            return results

        return fused
