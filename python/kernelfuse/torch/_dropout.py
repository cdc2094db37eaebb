"""Fuses dropout on a GPU, with the masks that eager PyTorch draws from the same generator.

PyTorch's kernel runs a fixed grid, in which each thread has a sequence of Philox numbers. So an
element's number follows from its index, the generator's seed and its offset.
"""

import math
import operator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

import kernelfuse as kf

from .._ir.sizes import Dim
from .._tracing.array import Array
from .._tracing.mapping import apply
from ._nodes import find_order, get_dtype, get_example, get_tensors, invert
from ._registry import LOWERINGS, Lowering, Role, is_plain

_BLOCK, _WORDS, _VECTOR_BYTES = 256, 4, 16
_MULTIPLIERS, _KEY_STEPS, _ROUNDS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 10


def _halve(x: Array) -> list[Array]:
    return [kf.astype(x, kf.uint32), kf.astype(x >> 32, kf.uint32)]


def philox(seed: Array, sequence: Array, position: Array) -> list[Array]:
    """The four words of Philox 4x32-10 (Salmon et al., 2011), as cuRAND numbers them."""
    key, words = _halve(seed), _halve(position) + _halve(sequence)
    for _ in range(_ROUNDS):
        first, second = (
            _halve(kf.astype(word, kf.int64) * factor)
            for word, factor in zip(words[::2], _MULTIPLIERS, strict=True)
        )
        words = [second[1] ^ words[1] ^ key[0], second[0], first[1] ^ words[3] ^ key[1], first[0]]
        key = [half + step for half, step in zip(key, _KEY_STEPS, strict=True)]
    return words


def _count_resident_threads(device: torch.device) -> int:
    chip = torch.cuda.get_device_properties(device)
    return int(
        chip.multi_processor_count * (chip.max_threads_per_multi_processor // _BLOCK) * _BLOCK
    )


def _divide(count: Array, by: int) -> tuple[Array, Array]:
    """Without a sign, which would cost instructions."""
    quotient = kf.astype(kf.astype(count, kf.uint64) // by, kf.int64)
    return quotient, count - quotient * by


def draw_uniform(
    shape: tuple[Dim, ...], vector: int, threads: int, seed: Array, offset: Array
) -> Array:
    """Each thread takes `vector` neighbours at a time, and the threads take turns.

    A grid with fewer threads has one for each element, and so draws the same.
    """
    # Where rows hold whole groups of words, the compiler can see that neighbours share a draw.
    rows = vector >= _WORDS and isinstance(shape[-1], int) and shape[-1] % _WORDS == 0
    width = shape[-1] if rows else math.prod(shape)
    starts = kf.arange(math.prod(shape[:-1]) if rows else 1)[:, None] * (width // _WORDS)

    def draw(start: Array, column: Array, seed: Array, offset: Array) -> Array:
        if vector >= _WORDS:
            group, draws = start + (column >> 2), vector // _WORDS
            lap, thread = _divide(group >> (draws - 1), threads)
            position, word = lap * draws + (group & (draws - 1)), column & 3
        else:
            lap, thread = _divide(column >> (vector - 1), threads)
            position, word = (lap, column & 1) if vector == 2 else (lap >> 2, lap & 3)
        words = philox(seed, thread, position + (offset >> 2))
        low, high = (kf.where(word & 1 == 0, *pair) for pair in (words[:2], words[2:]))
        return kf.astype(kf.where(word < 2, low, high), kf.float32) * 2.0**-32 + 2.0**-33

    return kf.reshape(apply(draw, [starts, kf.arange(width), seed, offset]), shape)


def _reserve(device: torch.device, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives the generator's seed and offset, and moves it on as PyTorch's kernel would."""
    generator = torch.cuda.default_generators[device.index]
    seed, offset = generator.initial_seed(), generator.get_offset()
    generator.set_offset(offset + -(-count // (_count_resident_threads(device) * _WORDS)) * _WORDS)
    signed = seed - (seed >> 63 << 64)
    return torch.tensor(signed, device="cpu"), torch.tensor(offset, device="cpu")


def _drop(node: Node, x: Array, share: float, seed: Array, offset: Array) -> tuple[Array, Array]:
    like = get_tensors(node.all_input_nodes[0])[0]
    order = find_order(like)
    vector = _VECTOR_BYTES // like.itemsize if order is not None else 1
    while get_example(like.storage_offset()) % vector or math.prod(x.shape) % vector:
        vector //= 2
    # Vectors go in the order of memory, and single elements in that of the indices.
    order = order if order and vector > 1 else list(range(x.ndim))
    shape = tuple(x.shape[at] for at in order)
    uniform = draw_uniform(shape, vector, _count_resident_threads(like.device), seed, offset)
    kept = torch.tensor(1 - share, dtype=torch.promote_types(like.dtype, torch.float), device="cpu")
    mask = kf.astype(kf.transpose(uniform, invert(order)), x.dtype.wide) < kept.item()
    wide = kf.astype(x, x.dtype.wide) * kf.astype(mask, x.dtype.wide) * (1 / kept).item()
    return kf.astype(wide, get_dtype(node)), mask


def dropout(*_: Any) -> Any:
    """Stands in a graph for `native_dropout`, and also takes the seed and the offset."""
    raise NotImplementedError("this op is only ever traced")


LOWERINGS[dropout] = Lowering(_drop, Role.WORK, lambda _: True)


def _find_sizes(graph: Graph) -> dict[Any, Any]:
    return {
        node.meta["val"].node.expr: Proxy(node, GraphAppendingTracer(graph))
        for node in graph.find_nodes(op="placeholder")
        if isinstance(node.meta.get("val"), torch.SymInt)
    }


def _can_fuse(node: Node) -> bool:
    x, (_, share, trains) = get_tensors(node.all_input_nodes[0])[0], node.args
    return (
        x.is_cuda
        and x.is_floating_point()
        and x.ndim > 0
        and is_plain(x, x.device)
        and all(find_order(each) is not None for each in get_tensors(node))
        and trains is not False
        and isinstance(share, float)
        and 0 < share < 1
        and free_symbols(x.numel()) <= _find_sizes(node.graph).keys()
    )


def _compute(graph: Graph, size: Any) -> Any:
    """From the graph's own sizes. Asking the tensor would make it leave its group."""
    if not free_symbols(size):
        return int(size)
    return sympy_interp(PythonReferenceAnalysis, _find_sizes(graph), size.node.expr).node


def _find_dropouts(graph: Graph) -> list[Node]:
    found = graph.find_nodes(op="call_function", target=torch.ops.aten.native_dropout.default)
    return list(filter(_can_fuse, found))


def expose_dropouts(module: GraphModule) -> GraphModule:
    """A copy in which each dropout is parted into its draw from the generator, which stays in order
    with PyTorch's own, and the rest. It is the module itself if there is none."""
    if not _find_dropouts(module.graph):
        return module
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    for node in _find_dropouts(graph):
        x = node.all_input_nodes[0]
        like = x.meta["val"]
        with graph.inserting_before(node), like.fake_mode:
            count = _compute(graph, like.numel())
            state = graph.call_function(_reserve, (like.device, count))
            parts = [graph.call_function(operator.getitem, (state, at)) for at in range(2)]
            for part in parts:
                part.meta["val"] = torch.empty((), dtype=torch.int64, device="cpu")
            own = graph.call_function(dropout, (x, node.args[1], *parts))
        own.meta = node.meta | {"stands_for": node.target}
        node.replace_all_uses_with(own)
        graph.erase_node(node)
    return GraphModule(module, graph)
