"""Dropout fuses on a GPU, and draws what eager PyTorch draws."""

import numpy as np
import pytest
import torch
from torch.nn import functional as nn
from torch.testing import assert_close

import kernelfuse as kf
from kernelfuse.torch import Backend
from kernelfuse.torch._dropout import draw_uniform, philox


def plain_philox(key, counter):
    """On Python's integers, of 64 and 128 bits."""
    k, c = [key % 2**32, key >> 32], [counter >> 32 * i & 2**32 - 1 for i in range(4)]
    for _ in range(10):
        p, q = divmod(0xD2511F53 * c[0], 2**32), divmod(0xCD9E8D57 * c[2], 2**32)
        c = [q[0] ^ c[1] ^ k[0], q[1], p[0] ^ c[3] ^ k[1], p[1]]
        k = [(k[0] + 0x9E3779B9) % 2**32, (k[1] + 0xBB67AE85) % 2**32]
    return c


def test_philox_gives_the_published_words_for_zeros():
    zeros = np.zeros(1, np.int64)
    words = [int(each[0]) for each in kf.jit(philox)(zeros, zeros, zeros)]
    assert words == plain_philox(0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("vector", [1, 2, 4, 8])
@pytest.mark.parametrize("shape", [(20, 8), (8, 22)])
def test_threads_take_turns_through_the_elements(vector, shape):
    threads, seed, offset, count = 3, 2**63 + 12345, 2**34 + 8, np.prod(shape)
    wanted = np.empty(count)
    for thread in range(threads):
        draws = (plain_philox(seed, thread << 64 | offset // 4 + i) for i in range(count))
        words = (word for each in draws for word in (each[:2] if vector == 2 else each))
        for first in range(thread * vector, count, threads * vector):
            wanted[first : first + vector] = [next(words) for _ in range(vector)]
    draw = kf.jit(lambda state: draw_uniform(shape, vector, threads, state[0], state[1]))
    found = draw(np.array([seed - 2**64, offset]))
    np.testing.assert_allclose(found.ravel(), (wanted + 0.5) / 2**32, rtol=2e-7)


def block(x):
    return nn.dropout(x.sin(), 0.3) + torch.rand_like(x) * nn.dropout(x, 0.5)


def run(function, x):
    torch.manual_seed(2**63 + 7)
    x = x.detach().requires_grad_()
    y = function(x)
    return y, torch.autograd.grad(y.sum(), x), torch.rand(3, device=x.device)


LAYOUTS = {
    "rows": lambda x: x.view(-1, 768),
    "small": lambda x: x[:40],
    "odd": lambda x: x[:-1],
    "even": lambda x: x[:-2],
    "fours": lambda x: x[:-4],
    "misaligned": lambda x: x[1:-7],
    "transposed": lambda x: x.view(-1, 768).t(),
    "sliced": lambda x: x.view(-1, 768)[:, :512],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_masks_and_the_generator_are_as_in_eager_mode(gpu, layout, dtype):
    torch._dynamo.reset()
    x = LAYOUTS[layout](torch.rand(6000 * 768, dtype=dtype, device="cuda") + 0.5)
    backend = Backend()
    assert_close(run(torch.compile(block, backend=backend), x), run(block, x), atol=0.05, rtol=0)
    assert list(backend.launched_by_torch) == ["aten.rand_like.default"]


def test_so_they_are_with_dynamic_shapes(gpu):
    torch._dynamo.reset()
    backend = Backend()
    compiled = torch.compile(block, backend=backend, dynamic=True)
    for shape in (3000, 768), (2001, 770), (501, 3):
        x = torch.rand(shape, device="cuda") + 0.5
        assert_close(run(compiled, x), run(block, x))
    assert backend.fused["aten.native_dropout.default"] >= 2


def test_each_replay_of_a_graph_draws_anew(gpu):
    torch._dynamo.reset()
    x, graph = torch.ones(4096, device="cuda"), torch.cuda.CUDAGraph()
    compiled = torch.compile(lambda x: nn.dropout(x * 3, 0.5) + 1, backend=Backend())
    compiled(x)
    with torch.cuda.graph(graph):
        y = compiled(x)
    for seed in 1, 2:
        torch.manual_seed(seed)
        graph.replay()
        torch.manual_seed(seed)
        assert_close(y, nn.dropout(x * 3, 0.5) + 1)
