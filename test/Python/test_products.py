"""What the backend moves out of matrix products and convolutions."""

import pytest
import torch
from torch.nn import functional as nn
from torch.testing import assert_close

from kernelfuse.torch import Backend, _backend, _products, _reuse
from kernelfuse.torch._partition import Partition


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """The CPU is taken for a GPU."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr(_products, "_is_worth_it", torch.Tensor.is_floating_point)
    return request.param


def train(function, arguments):
    leaves = [x.detach().requires_grad_() for x in arguments]
    y = function(*leaves)
    return y, *torch.autograd.grad(y, leaves, torch.ones_like(y).triu())


@pytest.mark.parametrize("sizes", [(128, 136, 131), (129, 131, 133), (130, 133, 128)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_products_get_rows_of_whole_vectors(device, sizes, has_bias, monkeypatch):
    def layer(x, *parameters):
        return (
            nn.linear(x, parameters[0], *(bias.t() for bias in parameters[1:]))
            .view(-1)
            .relu()
            .view(m, n)
        )

    def partition(module, **options):
        graphs.append(module.graph)
        return Partition(module, **options)

    graphs = []
    monkeypatch.setattr(_backend, "Partition", partition)
    # With these, every sum is exact.
    m, k, n = sizes
    shapes = [(m, k), (n, k), (n,)][: 2 + has_bias]
    arguments = [torch.randint(-1, 2, s, device=device).bfloat16() for s in shapes]
    compiled = torch.compile(layer, backend=Backend())
    wanted = train(layer, [x.double() for x in arguments])
    assert_close([x.double() for x in train(compiled, arguments)], list(wanted), rtol=0, atol=0)
    nodes = [node for graph in graphs for node in graph.nodes if "mm." in str(node.target)]
    matrices = [x.meta["val"] for node in nodes for x in (node, *node.args[-2:])]
    assert [max(x.stride()) % 8 for x in matrices] == [0] * 9


@pytest.mark.parametrize("convolve", [nn.conv1d, nn.conv2d, nn.conv_transpose2d])
def test_a_convolution_leaves_its_bias_to_us(device, convolve):
    rank = 1 if convolve is nn.conv1d else 2
    shapes = (2, 4, *[9] * rank), (4, 4, *[3] * rank), (4,)
    arguments = [torch.randn(shape, dtype=torch.float64, device=device) for shape in shapes]
    backend = Backend()
    assert_close(train(torch.compile(convolve, backend=backend), arguments), train(convolve, arguments))  # fmt: skip
    assert {"aten.add.Tensor", "aten.sum.dim_IntList"} <= set(backend.fused)


@pytest.mark.parametrize(("rows", "first"), [(8, (8, 16)), (256, (64, 16))])
def test_the_gradient_that_frees_more_memory_runs_first(device, rows, first, monkeypatch):
    def layer(x, w):
        return nn.linear(x.sin(), w.sin())

    def partition(module, **options):
        graphs.append(module.graph)
        return Partition(module, **options)

    graphs = []
    monkeypatch.setattr(_backend, "Partition", partition)
    monkeypatch.setattr(_reuse, "LEAST_BYTES", 64)
    arguments = torch.randn(rows, 16, device=device), torch.randn(64, 16, device=device)
    found = train(torch.compile(layer, backend=Backend(), dynamic=False), arguments)
    assert_close(found, train(layer, arguments), atol=1e-4, rtol=1e-4)
    product, _ = graphs[1].find_nodes(op="call_function", target=torch.ops.aten.mm.default)
    assert product.meta["val"].shape == first
