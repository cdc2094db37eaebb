"""What the backend takes beyond maps and collectives, against eager PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from test_backend import compile_, fresh, with_gradients  # noqa: F401

USUAL = {
    "gather": lambda x, i: x.gather(1, i[None, :, None].expand(2, -1, 3)),
    "index_select": lambda x, i: x.index_select(-1, i),
    "embedding": lambda x, i: F.embedding(i.view(2, -1), x[0]),
    "one index": lambda x, i: x[:, i - 2],
    "neighbouring indices": lambda x, i: x[:, i[:, None], -i],
    "parted indices": lambda x, i: x[i % 2, :, i - 4],
    "scatter": lambda x, i: x[0, :2].scatter(1, i.view(2, 2), x[1]),
    "one hot": lambda x, i: x[0, :4].scatter(1, i[:, None], 7),
    "average": lambda x, _: F.avg_pool2d(x, (3, 2), 2, 1, count_include_pad=False),
    "maximum": lambda x, _: F.max_pool2d(x.round(), 3, 2, 1, (1, 2), return_indices=True),
    "repeat": lambda x, _: x.repeat(1, 2, 3),
    "shuffle": lambda x, _: F.pixel_shuffle(x.repeat(2, 1, 1), 2),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", USUAL)
def test_the_usual_forms_fuse(place, name, dynamic):
    compiled, backend = compile_(USUAL[name], dynamic=dynamic)
    x, i = (
        torch.randn(2, 5, 6, device=place.device),
        torch.tensor([3, 0, 4, 1], device=place.device),
    )
    assert_close(compiled(x, i), USUAL[name](x, i))
    assert not backend.launched_by_torch


@pytest.mark.parametrize("wrong", [-1, 6])
@pytest.mark.parametrize("name", ["gather", "index_select", "embedding", "scatter", "one hot"])
def test_an_index_out_of_range_is_an_error(name, wrong):
    with pytest.raises(IndexError, match=f"the index {wrong} is out of range"):
        compile_(USUAL[name])[0](torch.randn(2, 5, 6), torch.tensor([3, wrong, 4, 1]))


def test_a_loss_skips_the_targets_that_it_ignores(place):
    targets = torch.tensor([2, -100, 0], device=place.device)
    weights = torch.rand(5, device=place.device)

    def loss(x):
        return F.cross_entropy(x, targets, weights)

    compiled, backend = compile_(loss)
    x = torch.randn(3, 5, device=place.device)
    assert_close(with_gradients(compiled, x), with_gradients(loss, x))
    assert not backend.launched_by_torch


def test_batch_norm_updates_its_statistics(place):
    ours, theirs = (torch.nn.BatchNorm2d(3).to(place.device) for _ in range(2))
    compiled, backend = compile_(ours)
    x = 5 + torch.randn(4, 3, 5, 5, device=place.device)
    assert_close(with_gradients(compiled, x), with_gradients(theirs, x))
    assert_close(ours.state_dict(), theirs.state_dict())
    assert set(backend.launched_by_torch) <= {"aten.copy_.default"}


def test_group_norm_keeps_the_layout_and_a_large_mean(place):
    def norm(x):
        return F.group_norm(x, 2, torch.ones(4, device=x.device))

    x = (1e4 + torch.randn(2, 4, 5, 5, device=place.device)).to(memory_format=torch.channels_last)
    found = compile_(norm)[0](x)
    assert found.stride() == norm(x).stride()
    groups = x.double().unflatten(1, (2, 2))
    variance, mean = torch.var_mean(groups, (2, 3, 4), correction=0, keepdim=True)
    wanted = ((groups - mean) / (variance + 1e-5).sqrt()).flatten(1, 2)
    assert_close(found.double(), wanted, atol=2e-3, rtol=0)


def test_an_op_whose_parts_do_not_all_fuse_stays_whole():
    compiled, backend = compile_(lambda x: torch.addmm(x[0], x, x).relu())
    compiled(torch.ones(3, 3))
    assert list(backend.launched_by_torch) == ["aten.addmm.default"]


def test_it_explains_its_launches_and_what_is_left(kernels):
    compiled, backend = compile_(lambda x: (x.exp().t() @ x).cumsum(1))
    compiled(torch.ones(3, 3, device=kernels.device))
    summary, *programs = backend.explain().split("\nProgram ")
    assert summary == "2 launches. Left to PyTorch: 1 aten.mm.default.\n"
    assert ["pointwise" in each for each in programs] == [True, False]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
def test_operands_in_any_order_are_read_and_updated(place, order, dynamic):
    def function(x, y):
        sums = y.reshape(-1, y.shape[-1]).cumsum(0)
        x.mul_(y.sum((0, 2), keepdim=True))
        return sums, x.amax(1)

    def draw():
        torch.manual_seed(1)
        return [torch.randn(4, 5, 7, device=place.device)[..., 1:].permute(order) for _ in range(2)]

    ours, theirs = draw(), draw()
    assert_close(compile_(function, dynamic=dynamic)[0](*ours), function(*theirs))
    assert_close(ours, theirs)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.var_mean(x.permute(0, 2, 1, 3), (0, 2, 3)),
        lambda x: F.silu(F.group_norm(x, 2)),
        lambda x: x.flip(-1).cumsum(-1).flip(-1) * x,
        lambda x: x.view(-1, 8).softmax(0),
        lambda x: (F.pad(x.cumprod(-1), (1, -1), value=1.0) * x).sum(-1),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_views_around_a_collective_cost_no_launch(kernels, function, dynamic):
    compiled, backend = compile_(function, dynamic=dynamic)
    x = torch.randn(3, 4, 6, 8, device=kernels.device)
    assert_close(compiled(x), function(x))
    assert (backend.count_launches(), backend.launched_by_torch) == (1, {})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.adaptive_avg_pool2d(x, (4, 3)),
        lambda x: F.pad(x, (1, 2, 2, 1), "reflect"),
        lambda x: F.interpolate(x, scale_factor=2),
    ],
)
def test_a_decomposed_op_keeps_eagers_strides(place, function):
    x = torch.randn(3, 4, 6, 6, device=place.device).to(memory_format=torch.channels_last)
    assert_close(compile_(function)[0](x), function(x), check_stride=True)


def test_an_op_on_a_shape_that_depends_on_data_stays_whole():
    def function(x):
        return F.silu(x), F.silu(x[x > 0])

    x = torch.randn(9)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled, backend = compile_(function)
        assert_close(compiled(x), function(x))
    assert backend.launched_by_torch["aten.silu.default"] == 1
