"""Moves work out of a GPU's matrix products and convolutions, and orders them to save memory."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from . import _reuse
from ._nodes import call, count_bytes
from ._registry import Role, find_role

aten = torch.ops.aten

#: cuBLAS takes several times as long unless rows are multiples of so many bytes.
_ROW_BYTES = 16
#: With a shorter side, a product takes little more than copying its operands would.
_LEAST_SIDE = 128


def _is_worth_it(x: Tensor) -> bool:
    return x.is_cuda and x.is_floating_point()


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Any:
    if bias is None or not _is_worth_it(x):
        return NotImplemented
    y = aten.convolution(x, weight, None, *rest)
    return y + bias.view(-1, *[1] * (y.ndim - 2))


def _convolve_backward(dy: Tensor, *rest: Any) -> Any:
    *arguments, wanted = rest
    if not wanted[2] or not _is_worth_it(dy):
        return NotImplemented
    dx, dw, _ = aten.convolution_backward(dy, *arguments, [*wanted[:2], False])
    return dx, dw, dy.sum([0, *range(2, dy.ndim)])


#: PyTorch adds a convolution's bias, and sums its gradient, in kernels of their own.
BIASES: dict[Any, Callable[..., Any]] = {
    aten.convolution.default: _convolve,
    aten.convolution_backward.default: _convolve_backward,
}


def _pad(graph: Graph, matrix: Node, rows: int, columns: int) -> Node:
    """Before any transposition, so that a matrix and its transpose share one copy."""
    if not rows and not columns:
        return matrix
    if matrix.target is aten.t.default and matrix.meta["val"].ndim == 2:
        return call(graph, aten.t.default, _pad(graph, matrix.all_input_nodes[0], columns, rows))
    widths = [0, columns, 0, rows][: 2 * matrix.meta["val"].ndim]
    return call(graph, aten.constant_pad_nd.default, matrix, widths)


def _find_padding(a: Tensor, b: Tensor) -> Sequence[int]:
    """For m, k and n. Only a size along which a matrix is contiguous needs any."""
    sizes = a.shape[0], *b.shape
    if (
        not _is_worth_it(a)
        or a.itemsize != 2
        or any(isinstance(n, int) and n < _LEAST_SIDE for n in sizes)
    ):
        return 0, 0, 0
    by_rows = [isinstance(step := x.stride(1), int) and step == 1 for x in (a, b)]
    counts = not by_rows[0], by_rows[0] or not by_rows[1], True
    return [
        -size % (_ROW_BYTES // a.itemsize) if isinstance(size, int) and count else 0
        for size, count in zip(sizes, counts, strict=True)
    ]


def pad_products(graph: Graph) -> None:
    for node in list(graph.nodes):
        if node.target not in (aten.mm.default, aten.addmm.default):
            continue
        *biases, a, b = (each for each in node.args if isinstance(each, Node))
        m, k, n = _find_padding(a.meta["val"], b.meta["val"])
        if not (m or k or n) or any(
            x.meta["val"].shape != node.meta["val"].shape[1:] for x in biases
        ):
            continue
        with graph.inserting_before(node):
            operands = [_pad(graph, x, 0, n) for x in biases]
            operands += _pad(graph, a, m, k), _pad(graph, b, k, n)
            result = call(graph, node.target, *operands, **node.kwargs)
            for dim, added in enumerate((m, n)):
                if added:
                    result = call(graph, aten.slice.Tensor, result, dim, 0, -added)
            result = call(graph, aten.clone.default, result, memory_format=torch.contiguous_format)
        # Later views are of this very tensor.
        result.meta = node.meta
        node.replace_all_uses_with(result)
        graph.erase_node(node)


def _list_views(node: Node) -> list[Node]:
    """The node, and what it is a view of, to the base."""
    is_view = find_role(node) is Role.FREE and getattr(node.target, "is_view", False)
    return [node, *_list_views(node.all_input_nodes[0])] if is_view else [node]


def _find_growth(product: Node) -> int:
    """The bytes that it makes, less those that only it uses."""
    chains = map(_list_views, product.all_input_nodes)
    spent = (views[-1] for views in chains if all(len(view.users) == 1 for view in views))
    return count_bytes(product) - sum(map(count_bytes, spent))


def order_products(graph: Graph) -> None:
    """Of the two gradients of a product, the one that frees far more memory runs first."""
    products = [node for node in graph.nodes if node.target is aten.mm.default]
    for first, second in itertools.pairwise(products):
        views = [view for operand in second.all_input_nodes for view in _list_views(operand)]
        late = sorted({view for view in views if not view < first})
        is_ready = all(
            len(_list_views(view)) > 1 and len(view.all_input_nodes) == 1 for view in late
        )
        if is_ready and _find_growth(first) - _find_growth(second) >= _reuse.LEAST_BYTES:
            for node in (*late, second):
                first.prepend(node)
