"""Which ops the backend runs together, and whose memory their results take."""

import pytest
import torch
from torch.nn import functional as nn
from torch.testing import assert_close

import kernelfuse as kf
from kernelfuse.torch import Backend, _norms, _reuse
from test_backend import compile_, fresh, with_gradients  # noqa: F401


def count_in_place(backend):
    return sum(len(group.reuses) for group in backend._alive.values())


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(_reuse, "LEAST_BYTES", 64)


def test_ops_that_are_ready_join_the_group_that_they_follow(place):
    def function(x, w):
        h = x.sin()
        product = (h + 1) @ w
        return product, h * x.cos()

    compiled, backend = compile_(function)
    x, w = torch.randn(2, 9, 9, device=place.device)
    assert_close(compiled(x, w), function(x, w))
    assert [len(group.outputs) for group in backend._alive.values()] == [2]


def test_a_small_value_brings_no_large_work_forward(place):
    def function(x, w, gain):
        scale = gain.exp()
        product = w @ scale[:, None]
        return product, x * scale.expand(9, 9)

    compiled, backend = compile_(function)
    arguments = *torch.randn(2, 9, 9, device=place.device), torch.randn(9, device=place.device)
    assert_close(compiled(*arguments), function(*arguments))
    assert backend.groups == 2


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("function", "reuses"),
    [
        (lambda x, w: (x @ w).view(2, 4, 8).relu(), 1),
        (lambda x, w: ((h := x @ w).relu(), h.sum(0)), 1),
        (lambda x, w: ((h := x @ w).relu(), h), 0),
        (lambda x, w: ((h := x @ w).relu(), h[1:]), 0),
        (lambda x, w: (h := x @ w).relu() @ h, 0),
        (lambda x, w: (h := x @ w).relu() + h.t(), 0),
        (lambda x, w: (x @ w)[4:].relu(), 0),
        (lambda x, w: x.relu() * w, 0),
    ],
)
def test_a_result_takes_only_memory_that_is_spent(place, function, reuses):
    compiled, backend = compile_(function)
    x, w = torch.randn(2, 8, 8, device=place.device)
    wanted = function(x.clone(), w.clone()), x.clone()
    assert_close((compiled(x, w), x), wanted)
    assert count_in_place(backend) == reuses


@pytest.mark.usefixtures("small")
def test_the_gradient_of_logits_takes_their_memory_unless_the_graph_is_kept(place):
    labels = torch.arange(8, device=place.device)

    def function(x, w):
        return nn.cross_entropy((x @ w).float(), labels)

    x, w = torch.randn(2, 8, 8, device=place.device).bfloat16()
    compiled, backend = compile_(function)
    wanted = with_gradients(function, x, w)
    assert_close(with_gradients(compiled, x, w), wanted)
    assert count_in_place(backend) == 1

    torch._dynamo.reset()
    loss = compile_(function)[0](x.requires_grad_(), w.requires_grad_())
    for _ in range(2):
        assert_close(torch.autograd.grad(loss, (x, w), retain_graph=True), wanted[1])


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("view", [torch.t, lambda h: h.t().t(), lambda h: h.split(8)[0]])
def test_a_view_of_a_repeated_product_keeps_its_memory(place, view):
    def function(x, w):
        h, again = x @ w, view(x @ w)
        first = again @ w
        return again @ (h.relu() + first)

    x, w = torch.randint(-2, 3, (2, 8, 8), device=place.device).double()
    compiled, backend = compile_(function)
    assert_close(with_gradients(compiled, x, w), with_gradients(function, x, w))
    assert set(backend.launched_by_torch) == {"aten.mm.default"}


def test_a_transposition_is_stored_before_its_channels_are_split():
    def function(x):
        return x.contiguous().view(4, 8, 4, -1).sum((2, 3))

    x = torch.randint(9, (4, 32, 128, 64)).contiguous(memory_format=torch.channels_last)
    compiled, backend = compile_(function)
    assert_close(compiled(x), function(x))
    assert backend.groups == 2


@pytest.mark.parametrize("parameters", [0, 2])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_large_group_norm_takes_channels_last_as_they_lie(
    place, monkeypatch, parameters, dynamic
):
    def function(x, weight=None, bias=None):
        return nn.group_norm(x.permute(0, 3, 1, 2), 4, weight, bias)

    monkeypatch.setattr(_norms, "_LEAST_BY_CHANNEL", 1)
    shapes = [(3, 6, 5, 12), (12,), (12,)][: 1 + parameters]
    arguments = [torch.randn(shape, dtype=torch.float64, device=place.device) for shape in shapes]
    arguments[0] += 1000
    backend = Backend()
    found = with_gradients(torch.compile(function, backend=backend, dynamic=dynamic), *arguments)
    assert_close(found, wanted := with_gradients(function, *arguments))
    assert found[0].stride() == wanted[0].stride()
    assert not backend.launched_by_torch


@pytest.mark.parametrize("parameters", [0, 2])
def test_an_instance_norm_takes_channels_last_as_they_lie(place, parameters):
    def function(x, weight=None, bias=None):
        return nn.instance_norm(x.permute(0, 3, 1, 2), weight=weight, bias=bias)

    shapes = [(3, 4, 5, 8), (8,), (8,)][: 1 + parameters]
    arguments = [torch.randn(shape, dtype=torch.float64, device=place.device) for shape in shapes]
    backend = Backend()
    found = with_gradients(torch.compile(function, backend=backend), *arguments)
    assert_close(found, wanted := with_gradients(function, *arguments))
    assert found[0].stride() == wanted[0].stride()


def test_an_instance_norm_of_large_planes_is_one_launch():
    def norm(x, w):
        y = x - x.mean((0, 2, 3), keepdims=True)
        return y * (kf.broadcast_to(w, (64, 8)).reshape(-1, 1, 1) + 1)

    with kf.simulate():
        explained = kf.jit(norm).explain(torch.empty(1, 512, 64, 64), torch.empty(8))
    assert "runs in 1 dispatch(es)" in explained


def list_saved(function, *arguments):
    """The result, and the types of the whole matrices that are kept for its backward pass."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        y = function(*arguments)
    return y, [x.dtype for x in saved if x.shape == y.shape]


@pytest.mark.usefixtures("small")
def test_what_other_saved_tensors_give_for_nothing_is_not_saved(place):
    def block(x, w, scale, gain):
        residual = x * gain
        return nn.layer_norm(residual + (residual.bfloat16() @ w) * scale, [32], scale)

    x, w = (torch.randn(n, 32, device=place.device).bfloat16().requires_grad_() for n in (64, 32))
    scale, gain = (torch.randn(32, device=place.device, requires_grad=True) for _ in "ab")
    y, saved = list_saved(compile_(block)[0], x, w, scale, gain)
    assert saved == [torch.bfloat16] * 2
    dy = torch.randn_like(y)
    wanted = torch.autograd.grad(block(x, w, scale, gain), scale, dy)
    assert_close(torch.autograd.grad(y, scale, dy), wanted, atol=1e-2, rtol=1e-3)
