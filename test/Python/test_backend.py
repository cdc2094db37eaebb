"""torch.compile(backend="kernelfuse"), against eager PyTorch."""

import copy
import functools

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


def test_a_decomposition_that_never_ends_is_given_up_within_any_stack():
    x, at, value = torch.zeros(3, 2), torch.tensor([1]), torch.tensor(4.0)

    def descend(levels):
        if levels:
            return descend(levels - 1)
        torch._dynamo.reset()
        return compile_(lambda x: x.index_fill(0, at, value) + 1)[0](x)

    for levels in range(4):
        assert descend(levels).tolist() == [[1, 1], [5, 5], [1, 1]]
        assert torch._C._len_torch_dispatch_stack() == 0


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


def loop(a, b, reverse):
    """h = a h + b along axis 1."""
    h, steps = 0, []
    for at in range(b.shape[1])[:: -1 if reverse else 1]:
        steps.append(h := a[:, at].double() * h + b[:, at])
    return torch.stack(steps[:: -1 if reverse else 1], 1).to(b.dtype)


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
    assert_close(compiled(a, b), loop(a, b, reverse))
    assert not any("scan" in op for op in backend.left)
    assert backend.fused["associative_scan"] == (mode == "pointwise")
    by_loop = functools.partial(loop, reverse=reverse)
    assert_close(with_gradients(compiled, a, b), with_gradients(by_loop, a, b))


def test_the_gradient_of_a_scan_of_pairs(place):
    def function(a, b):
        return associative_scan_op(affine, [a, b], ())[1]

    a = torch.tensor([2.0, 3, 1, 2], device=place.device, requires_grad=True)
    b = torch.tensor([1.0, -1, 4, 2], device=place.device)
    compiled, backend = compile_(function)
    assert torch.autograd.grad(compiled(a, b).sum(), a)[0].tolist() == [0, 4, 6, 6]
    assert backend.fused["kernelfuse.associative_scan_backward.default"] == 1
    assert not backend.launched_by_torch


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_gradient_of_a_scan_does_not_grow_with_its_length(kernels, dynamic):
    def function(a, b):
        return associative_scan_op(affine, [a.T.sigmoid(), b.T], ())[1].T

    compiled, backend = compile_(function)
    a, b = (torch.randn(3, 300, device=kernels.device) for _ in "ab")
    if dynamic:
        with_gradients(compiled, a[:, :9].contiguous(), b[:, :9].contiguous())
    wanted = with_gradients(lambda a, b: loop(a.sigmoid(), b, reverse=False), a, b)
    assert_close(with_gradients(compiled, a, b), wanted)
    assert backend.count_launches() == 2 * (1 + dynamic)
    assert not backend.launched_by_torch


def test_a_combiner_that_does_not_fuse_has_a_gradient_too(place):
    def function(x):
        return associative_scan_op(lambda p, q: [p + q + 0 * torch.special.i0e(q)], [x], ())[0]

    x = torch.randn(5, device=place.device)
    assert_close(with_gradients(compile_(function)[0], x), with_gradients(lambda x: x.cumsum(0), x))


SUMS_BY_INDEX = {
    "embedding": lambda x, at: F.embedding(at, x),
    "padded embedding": lambda x, at: F.embedding(at, x, padding_idx=1),
    "gather": lambda x, at: x.gather(0, at),
    "gather of one": lambda x, at: x.gather(1, at[:, :1]),
    "index_select": lambda x, at: x.index_select(1, at[0]),
    "subscript": lambda x, at: x[:, at - 2],
    "two subscripts": lambda x, at: x[None].expand(2, -1, -1).transpose(0, 1)[at, :, at[0]],
    "index_add": lambda x, at: x.index_add(0, at[0], x[:4] * x[1:5], alpha=0.5),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", SUMS_BY_INDEX)
def test_the_gradient_of_an_index_is_fused(place, name, dynamic):
    x, at = torch.randn(6, 5, device=place.device), torch.randint(4, (3, 4), device=place.device)
    function = functools.partial(SUMS_BY_INDEX[name], at=at)
    compiled, backend = compile_(function, dynamic=dynamic)
    assert_close(with_gradients(compiled, x), with_gradients(function, x))
    assert not backend.launched_by_torch


def test_a_maximum_is_found_again_by_its_gradient(place):
    def function(x, w, b):
        p = x * w
        return (p + b).amax(1) + p.sum(1)

    x = torch.zeros(8, 8, device=place.device)
    x[:, 0] = 1.1
    w, b = torch.full_like(x, 1.1), torch.full_like(x, -1)
    (found,) = torch.autograd.grad(compile_(function)[0](x.requires_grad_(), w, b).sum(), x)
    assert_close(found, found.new_tensor([2.2] + [1.1] * 7).expand(8, 8))


def test_equal_products_cancel(place):
    a, c = torch.tensor([[2396747.0], [7]], device=place.device)
    assert compile_(lambda a, b, c, d: a * d - b * c)[0](a, a + 0, c, c + 0).item() == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_constant_row_is_normalised_to_zero(place, dtype):
    x = torch.full((2, 768), 12345.678, dtype=dtype, device=place.device)
    assert not compile_(lambda x: F.layer_norm(x, (768,)))[0](x).any()


@pytest.mark.parametrize("s", [1e30, 1e-30])
def test_a_deviation_keeps_the_range_of_its_type(place, s):
    x = torch.tensor([-s, 0, s], device=place.device)
    for function in compile_(torch.std)[0], kf.jit(lambda x: x.std(ddof=1)):
        assert function(x).item() == pytest.approx(s, rel=1e-6, abs=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("bound", [0.7, 0.3])
def test_bounds_in_16_bits_are_rounded_where_eager_rounds_them(place, dtype, bound):
    def function(x):
        steps = F.hardtanh(x, -bound, bound), F.threshold(x, bound, 5), x.clamp(-bound, bound)
        return torch.stack([*steps, F.hardshrink(x, bound), F.softshrink(x, bound)])

    def differentiate(function):
        y = function(x)
        return y, [torch.autograd.grad(row.sum(), x, retain_graph=True)[0] for row in y]

    x = (torch.tensor([1, -1, 1.01, 0.99], device=place.device) * bound).to(dtype).requires_grad_()
    with torch._functorch.config.patch(donated_buffer=False):
        found = differentiate(compile_(function)[0])
    assert_close(found, differentiate(function))
    assert found[1][0][0] == (x[0].item() < bound)


@pytest.mark.parametrize("loss", [F.huber_loss, F.mse_loss, F.binary_cross_entropy_with_logits])
@pytest.mark.parametrize("order", [1, -1])
def test_a_loss_of_two_types_has_eagers(place, loss, order):
    x = torch.tensor([0.5, 0.25], device=place.device)
    pair = (x.bfloat16(), 1 - x)[::order]
    if loss is F.huber_loss and order < 0:
        pair = x, (1 - x).double()
    assert_close(compile_(lambda *pair: loss(*pair))[0](*pair), loss(*pair), rtol=2**-7, atol=0)


@pytest.mark.parametrize("start", [0, 1])
def test_storage_offsets_survive_an_update(place, start):
    def function(x):
        (x[start:] if start else x).add_(1)
        return x.as_strided((2,), (1,), 3) * 1

    assert compile_(function)[0](torch.arange(12.0, device=place.device)[2:]).tolist() == [4, 5]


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
    assert not backend.launched_by_torch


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


@pytest.mark.parametrize("dims", [(0, 2), (2,)])
def test_a_mean_near_zero_keeps_its_digits_beside_a_variance(kernels, dims):
    x = torch.randn(16, 8192, 8, device=kernels.device).mT
    found = compile_(lambda x: torch.var_mean(x, dims))[0](x)
    for ours, exact in zip(found, torch.var_mean(x.double(), dims), strict=True):
        assert (ours - exact).norm() < 5e-7 * exact.norm()
