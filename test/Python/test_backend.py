"""torch.compile(backend="kernelfuse"), against eager PyTorch."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops import associative_scan
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch.testing import assert_close

import kernelfuse as kf
from kernelfuse.torch import Backend

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def compile_(function, **options):
    backend = Backend()
    return torch.compile(function, backend=backend, fullgraph=True, **options), backend


def with_gradients(function, *tensors):
    leaves = [x.detach().clone().requires_grad_() for x in tensors]
    result = function(*leaves)
    weights = torch.arange(result.numel(), device=result.device).cos().view(result.shape)
    return result, torch.autograd.grad(result, leaves, weights.to(result.dtype))


def test_it_is_registered_by_name(place):
    x = torch.randn(4, 9, device=place.device)
    before = kf.torch.backend.fused["aten.cumsum.default"]
    assert_close(
        torch.compile(lambda x: x.exp().cumsum(1), backend="kernelfuse")(x), x.exp().cumsum(1)
    )
    assert kf.torch.backend.fused["aten.cumsum.default"] == before + 1


@pytest.mark.parametrize("exponent", [False, True, 2])
def test_a_power_of_bools_has_the_type_that_eager_gives(place, exponent):
    x = torch.tensor([True, False], device=place.device)
    assert_close(compile_(lambda x: x.pow(exponent))[0](x), x.pow(exponent))


def test_the_rest_is_left_to_pytorch(place):
    def function(x, w):
        h = F.layer_norm(F.gelu(x @ w), (8,))
        return (h.t().sort(1).values + 1).softmax(0)

    compiled, backend = compile_(function)
    x, w = torch.randn(5, 6, device=place.device), torch.randn(6, 8, device=place.device)
    with torch.no_grad():
        assert_close(compiled(x, w), function(x, w))
    assert set(backend.left) == {"aten.mm.default", "aten.t.default", "aten.sort.default"}
    assert backend.groups == 2
    assert_close(with_gradients(compiled, x, w), with_gradients(function, x, w))


def test_dynamic_shapes_compile_once(place):
    def function(x, scale):
        rows = x.reshape(-1, x.shape[2])[1:] * scale
        return (rows - rows.mean(1, keepdim=True)).cumsum(0) / x.shape[1] + torch.arange(
            x.shape[2], device=x.device
        )

    compiled, backend = compile_(function, dynamic=True)
    groups = set()
    for shape in [(3, 4, 5), (2, 7, 9), (6, 2, 33)]:
        x, scale = (
            torch.randn(each, device=place.device, dtype=torch.float64)
            for each in (shape, shape[2:])
        )
        assert_close(with_gradients(compiled, x, scale), with_gradients(function, x, scale))
        groups.add(backend.groups)
    assert len(groups) == 1


def test_results_have_eagers_strides_and_aliases(place):
    def function(x):
        y = x.relu() * 2
        return y, y.permute(0, 2, 3, 1).view(-1), x[0]

    x = torch.randn(2, 3, 4, 5, device=place.device).contiguous(memory_format=torch.channels_last)
    found = compile_(function)[0](x)
    assert_close(found, function(x), check_stride=True)
    assert (found[1].data_ptr(), found[2].data_ptr()) == (found[0].data_ptr(), x.data_ptr())


def test_inputs_are_updated_as_in_eager(place):
    def function(a, b, c):
        old = a.clone()
        a[1:] += b[:-1].sin()
        b.copy_(old)
        c.mul_(a.sum())
        return c.t() + 1

    ours = [torch.randn(4, 4, device=place.device) for _ in "abc"]
    theirs = [x.clone() for x in ours]
    assert_close((compile_(function)[0](*ours), ours), (function(*theirs), theirs))


def test_an_optimizer_step_is_fused_and_in_place(place):
    ours = torch.nn.Sequential(*(torch.nn.Linear(n, n + 1) for n in range(2, 8))).to(place.device)
    theirs, backend = copy.deepcopy(ours), Backend()
    first, second = (
        torch.optim.AdamW(model.parameters(), foreach=True) for model in (ours, theirs)
    )
    step = torch.compile(first.step, backend=backend)
    for _ in range(3):
        for p, q in zip(ours.parameters(), theirs.parameters(), strict=True):
            p.grad = q.grad = torch.randn_like(p)
        step()
        second.step()
    assert_close(ours.state_dict(), theirs.state_dict())
    assert backend.fused["aten.copy_.default"] >= 36
    assert backend.groups <= 2
    assert set(backend.left) <= {"aten.copy_.default"}


def affine(a0, b0, a1, b1):
    return [a0 * a1, torch.where(a1 > 0.1, b0 * a1 + b1, b1 + b0 * a1)]


def test_the_associative_scan_op_is_one_scan(place):
    def function(a, b):
        return associative_scan_op(affine, [a.sigmoid(), b], ())[1] * 2

    a, b = (torch.randn(50, 3, device=place.device) for _ in "ab")
    graph = torch.fx.Graph()
    graph.output([graph.call_function(function, (graph.placeholder("a"), graph.placeholder("b")))])
    backend = Backend()
    assert_close(backend(torch.fx.GraphModule({}, graph), [a, b])(a, b)[0], function(a, b))
    assert (backend.fused["associative_scan"], backend.groups, dict(backend.left)) == (1, 1, {})


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("mode", ["pointwise", "generic"])
def test_associative_scan(place, mode, reverse):
    if (mode, place.device) == ("pointwise", "cpu"):
        pytest.skip("PyTorch allows this mode only on a GPU")

    def function(a, b):
        return associative_scan(lambda x, y: tuple(affine(*x, *y)), (a, b), 1, reverse, mode)[1]

    a, b = (torch.rand(3, 9, device=place.device) for _ in "ab")
    compiled, backend = compile_(function)
    wanted = kf.torch.linear_recurrence(a, b, 1, reverse=reverse)
    assert_close(compiled(a, b), wanted)
    assert not any("scan" in op for op in backend.left)
    assert backend.fused["associative_scan"] == (mode == "pointwise")
    assert_close(with_gradients(compiled, a, b), with_gradients(function, a, b))


WITHOUT_OPINFO = {
    "shifts": lambda x: ((x * 9).int() << 2) >> 1,
    "aliases": lambda x: (
        aten._reshape_alias(aten._unsafe_view(aten.alias(x), [-1]), [2, 6], [6, 1]) + 1
    ),
    "constants": lambda x: aten.lift_fresh(x) + 1,
    "safe softmax": lambda x: aten._safe_softmax(x.masked_fill(x < 0, -torch.inf), 0),
    "dropout backward": lambda x: aten.native_dropout_backward(x, x > 0, 2.0),
}


@pytest.mark.parametrize("name", WITHOUT_OPINFO)
def test_claimed_ops_that_have_no_opinfo(place, name):
    compiled, backend = compile_(WITHOUT_OPINFO[name])
    x = torch.randn(3, 4, device=place.device)
    assert_close(compiled(x), WITHOUT_OPINFO[name](x))
    assert not backend.left


def test_the_fused_rms_norm_that_pytorch_takes_only_on_a_gpu(place):
    def function(x, weight, gradient):
        y, scale = aten._fused_rms_norm(x, [4], weight, 1e-5)
        return y, aten._fused_rms_norm_backward(gradient, x, [4], scale, weight, [True, True])

    compiled, backend = compile_(function)
    x, gradient = torch.randn(2, 3, 4, device=place.device)
    weight = torch.randn(4, device=place.device)
    wanted = torch.autograd.functional.vjp(
        lambda x, weight: F.rms_norm(x, [4], weight, 1e-5), (x, weight), gradient
    )
    assert_close(compiled(x, weight, gradient), wanted)
    assert not backend.left


def test_what_cannot_be_fused_still_runs(place):
    def function(x):
        z = torch.complex(x, x + 1) * 2
        return z.abs() + x.nonzero().sum() + x.view([1] * 8 + [-1]).exp().sum()

    x = torch.randn(6, device=place.device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_close(compile_(function)[0](x), function(x))


def test_a_jitted_function_runs_inside_a_compiled_one(place, recwarn):
    inner, x = kf.jit(lambda x: x.cumsum(0)), torch.randn(7, device=place.device)
    assert_close(
        torch.compile(lambda x: inner(x + 1) * 2, backend=Backend())(x), (x + 1).cumsum(0) * 2
    )
    assert not [each for each in recwarn if "kernelfuse" in str(each.message)]
