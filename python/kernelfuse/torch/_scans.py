"""Lowers associative_scan, and has the compiler derive its gradient.

PyTorch's own gradient treats each part of a state as if it depended on no other, which is wrong
for h = a h + b. So a scan that needs one becomes a pair of our own ops, which name its combiner.
"""

import hashlib
import importlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import suspend_functionalization
from torch._higher_order_ops.utils import _from_fun
from torch._subclasses.functional_tensor import disable_functional_mode
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, make_fx
from torch.overrides import TorchFunctionMode

import kernelfuse as kf

from .._tracing.array import Array
from ._decompositions import get_table
from ._nodes import get_tensors
from ._registry import LOWERINGS, Lowering, Role, evaluate, find_role, is_plain, lowers

_SCAN = importlib.import_module("torch._higher_order_ops.associative_scan")
#: By the hash of their code.
_COMBINERS: dict[str, GraphModule] = {}


def _is_elementwise(combiner: GraphModule, xs: Sequence[Tensor], outside: Sequence[Any]) -> bool:
    def is_allowed(each: Node) -> bool:
        is_number = each.target is torch.ops.aten.scalar_tensor.default
        return (
            each.op in ("placeholder", "output") or is_number or find_role(each) is Role.POINTWISE
        )

    return (
        all(each.shape == xs[0].shape for each in xs)
        and not any(isinstance(each, Tensor) for each in outside)
        and all(map(is_allowed, combiner.graph.nodes))
    )


def _scan(combiner: GraphModule, xs: Sequence[Array], outside: Sequence[Any]) -> Any:
    graph = combiner.graph

    def combine(earlier: list[Array], later: list[Array]) -> Any:
        operands = [*earlier, *later, *outside]
        values = dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True))
        for each in graph.nodes:
            if each.op == "call_function":
                values[each] = evaluate(each, values.__getitem__)
        results: Any = graph.output_node().args[0]
        return list(torch.fx.map_arg(results, values.__getitem__))

    return kf.scan(combine, list(xs), 0, state_ndim=[0] * len(xs))


def _get_combiner(node: Node) -> GraphModule:
    module: GraphModule = node.graph.owning_module.get_submodule(node.all_input_nodes[0].target)
    return module


def _accepts(node: Node) -> bool:
    outside = [each.meta["val"] for each in node.args[2]]  # type: ignore[union-attr]
    return _is_elementwise(_get_combiner(node), get_tensors(node), outside)


LOWERINGS[torch.ops.higher_order.associative_scan] = Lowering(
    lambda node, _, xs, outside: _scan(_get_combiner(node), xs, outside), Role.WORK, _accepts
)

_LIBRARY = torch.library.Library("kernelfuse", "FRAGMENT")
for _schema in (
    "associative_scan(str combiner, Tensor[] xs)",
    "associative_scan_backward(str combiner, Tensor[] xs, Tensor?[] dys)",
):
    # Each is fused wherever it is made, and so needs no kernel.
    _name = _LIBRARY.define(f"{_schema} -> Tensor[]")
    torch.library.register_fake(
        f"kernelfuse::{_name}", lambda _, xs, *__: [torch.empty_like(x) for x in xs], lib=_LIBRARY
    )


@lowers("kernelfuse::associative_scan")
def _forward(_: Node, combiner: str, xs: Sequence[Array]) -> Any:
    return _scan(_COMBINERS[combiner], xs, ())


@lowers("kernelfuse::associative_scan_backward")
def _backward(node: Node, combiner: str, xs: Sequence[Array], dys: Sequence[Any]) -> Any:
    def scan_used(*own: Array) -> list[Array]:
        ys = _forward(node, combiner, own)
        return [y for y, dy in zip(ys, dys, strict=True) if dy is not None]

    dxs = kf.vjp(scan_used, *xs)[1]([dy for dy in dys if dy is not None])
    return [x if dx is None else dx for x, dx in zip(xs, dxs, strict=True)]


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, combiner: str, *xs: Tensor) -> Any:
        context.set_materialize_grads(False)
        context.save_for_backward(*xs)
        context.combiner = combiner
        return tuple(torch.ops.kernelfuse.associative_scan(combiner, xs))

    @staticmethod
    def backward(context: Any, *dys: Tensor | None) -> Any:
        dxs = torch.ops.kernelfuse.associative_scan_backward(
            context.combiner, context.saved_tensors, dys
        )
        pairs = zip(dxs, context.needs_input_grad[1:], strict=True)
        return None, *(dx if is_needed else None for dx, is_needed in pairs)


def _register(combine: Any, xs: Sequence[Tensor]) -> str | None:
    """None for a scan that would not fuse."""
    with suspend_functionalization(), disable_functional_mode(), disable_proxy_modes_tracing():
        samples = [_from_fun(x).detach()[0] for x in (*xs, *xs)]
        combiner = make_fx(combine, get_table())(*samples)
    combiner.graph.eliminate_dead_code()
    if not (_is_elementwise(combiner, xs, ()) and all(is_plain(x, xs[0].device) for x in xs)):
        return None
    name = hashlib.sha256(f"{combiner.code}{[(x.dtype, x.device) for x in xs]}".encode())
    _COMBINERS.setdefault(name.hexdigest(), combiner)
    return name.hexdigest()


class ScanGradients(TorchFunctionMode):
    """A scan that would not fuse becomes a tree of slices and combiners."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is _SCAN.associative_scan_op and torch.is_grad_enabled():
            combine, xs, outside = args
            if any(getattr(each, "requires_grad", False) for each in (*xs, *outside)):
                if not outside and (name := _register(combine, xs)):
                    return _Scan.apply(name, *xs)  # type: ignore[no-untyped-call]
                scanned = _SCAN.generic_associative_scan(combine, xs, additional_inputs=outside)
                return tuple(each.clone() for each in scanned)
        return func(*args, **kwargs or {})
