"""A jitted function under eager PyTorch's autograd and transforms, against a plain loop."""

import functools

import pytest
import torch
import torch.distributed as dist
from torch import func
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import kernelfuse as kf
from trainable import CASES, gated, gated_loop

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def draw(case, device, **options):
    return [torch.tensor(x, device=device, requires_grad=True) for x in case.draw(**options)]


def check(case, use, inputs):
    """`use` must get the same from the function as from its loop."""
    assert_close(use(case.function, *inputs), use(functools.partial(case.loop, torch), *inputs))


def loss(function):
    return lambda *inputs: function(*inputs).sin().sum()


@each_case
def test_first_and_second_derivatives(place, case):
    def use(function, *inputs):
        once = grad(loss(function)(*inputs), inputs)
        again = grad(loss(function)(*inputs), inputs, create_graph=True)
        return once, again, grad(sum(x.square().sum() for x in again), inputs)

    for length in (5, 9):
        check(case, use, draw(case, place.device, length=length))


@each_case
def test_gradcheck(place, case):
    inputs = draw(case, place.device, length=3)
    options = {"fast_mode": True, "check_batched_grad": True}
    assert gradcheck(case.function, inputs, check_forward_ad=True, **options)
    assert gradgradcheck(case.function, inputs, check_fwd_over_rev=True, **options)


@each_case
def test_forward_mode(place, case):
    def use(function, first, *rest):
        with forward_ad.dual_level():
            return tuple(forward_ad.unpack_dual(function(forward_ad.make_dual(first, seed), *rest)))

    seed = draw(case, place.device, seed=1)[0].detach()
    check(case, use, [x.detach() for x in draw(case, place.device)])


TRANSFORMS = {
    "grad": lambda f, *xs: func.grad(loss(f), (0, 1))(*xs),
    "jvp": lambda f, *xs: func.jvp(f, xs, xs),
    "jacrev": lambda f, *xs: func.jacrev(f, 1)(*xs),
    "jacfwd": lambda f, *xs: func.jacfwd(f)(*xs),
    "hessian": lambda f, *xs: func.hessian(loss(f))(*xs),
    "vmap": lambda f, *xs: func.vmap(f)(*(torch.stack([x, -x, x * x]) for x in xs)),
    "vmap of one, twice": lambda f, x, *xs: func.vmap(func.vmap(lambda x: f(x, *xs), -1), -1)(
        x[..., None, None] * torch.arange(6, device=x.device).view(2, 3)
    ),
    "vmap of grad": lambda f, x, *xs: func.vmap(lambda x: func.grad(loss(f), 1)(x, *xs))(
        torch.stack([x, -x])
    ),
    "grad of vmap": lambda f, x, y, *xs: func.grad(loss(func.vmap(lambda x, y: f(x, y, *xs), (0, None))), 1)(
        torch.stack([x, -x]), y
    ),
}  # fmt: skip


@each_case
@pytest.mark.parametrize("use", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms(place, case, use):
    check(case, use, [x.detach() for x in draw(case, place.device, length=3)])


@each_case
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint(place, case, reentrant):
    ours, theirs = draw(case, place.device), draw(case, place.device)
    checkpoint(loss(case.function), *ours, use_reentrant=reentrant).backward()
    loss(case.loop)(torch, *theirs).backward()
    assert_close([x.grad for x in ours], [x.grad for x in theirs])


class Model(torch.nn.Module):
    def __init__(self, mix):
        super().__init__()
        torch.manual_seed(0)
        self.mix, self.linear = mix, torch.nn.Linear(4, 12)

    def forward(self, x):
        return self.mix(*self.linear(x).chunk(2, -1))


def test_under_autocast_it_takes_the_types_that_it_is_given(place):
    ours, x = Model(gated).to(place.device), torch.rand(3, 4, device=place.device)
    theirs = Model(functools.partial(gated_loop, torch)).to(place.device, torch.float64)
    with torch.autocast(place.device, torch.bfloat16):
        y = ours(x)
        assert gated(x, x).dtype == torch.float32
    assert y.dtype == torch.bfloat16
    y.sum().backward()
    theirs(x.double()).sum().backward()
    assert_close(ours.linear.weight.grad, theirs.linear.weight.grad.float(), rtol=0.03, atol=0.02)


def train_on_a_rank(rank, store, device):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    ours, theirs = (
        Model(mix).to(device, torch.float64)
        for mix in (gated, functools.partial(gated_loop, torch))
    )
    parallel = torch.nn.parallel.DistributedDataParallel(ours)
    for _ in range(2):
        x = torch.rand(2, 3, 4, dtype=torch.float64).to(device)
        parallel(x[rank]).square().mean().backward()
        theirs(x.flatten(0, 1)).square().mean().backward()
        assert_close(ours.linear.weight.grad, theirs.linear.weight.grad)
    dist.destroy_process_group()


def test_ranks_average_their_gradients(device, tmp_path):
    torch.multiprocessing.spawn(train_on_a_rank, (tmp_path / "store", device), 2)


@each_case
def test_inference_mode(place, case):
    inputs = draw(case, place.device)
    with torch.inference_mode():
        check(case, lambda f, *xs: (f(*xs), f(*(x * 2 for x in xs))), inputs)
        assert case.function(*inputs).is_inference()
    assert case.function(*inputs).requires_grad


@each_case
def test_meta_and_fake_tensors(device, case):
    def describe(function, inputs):
        y = function(*inputs)
        return [(x.shape, x.dtype, x.device, type(x)) for x in (y, *grad(y.sum(), inputs))]

    loop, real = functools.partial(case.loop, torch), draw(case, device)
    inputs = draw(case, "meta")
    assert describe(case.function, inputs) == describe(loop, inputs)
    with FakeTensorMode() as mode:
        inputs = list(map(mode.from_tensor, real))
        assert describe(case.function, inputs) == describe(loop, inputs)


@each_case
def test_opcheck(place, case):
    inputs = draw(case, place.device)
    graph = make_fx(lambda *xs: case.function(*xs))(*(x.detach() for x in inputs)).graph
    (node,) = graph.find_nodes(op="call_function", target=torch.ops.kernelfuse.call.default)
    tensors = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    results = torch.library.opcheck(node.target, torch.fx.map_arg(node.args, tensors.get))
    assert set(results.values()) == {"SUCCESS"}


@each_case
def test_changing_a_saved_input_is_an_error(place, case):
    inputs = [x * 1 for x in draw(case, place.device)]
    y = case.function(*inputs)
    inputs[1].mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_what_a_gradient_does_not_read_may_change(place):
    x = torch.ones(3, device=place.device, requires_grad=True)
    copied = x * 1
    y = kf.jit(lambda x: x.cumsum(0))(copied)
    copied.mul_(2)
    assert grad(y.mul_(3).sum(), x)[0].tolist() == [9, 6, 3]


def test_a_result_that_is_not_used_adds_nothing(place):
    x = torch.zeros(2, device=place.device, requires_grad=True)
    sums, _ = kf.jit(lambda x: (x.cumsum(0), kf.sqrt(x)))(x)
    assert grad(sums.sum(), x)[0].tolist() == [2, 1]


def test_only_what_depends_on_a_tracked_argument_is_tracked(place):
    x, y = (torch.ones(2, device=place.device, requires_grad=each) for each in (True, False))
    function = kf.jit(lambda x, y: (x * y, y + 1, x > 0, x.detach() * 2, kf.stop_gradient(x) + y))
    assert [z.requires_grad for z in function(x, y)] == [True, False, False, False, False]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x.__imul__(y).sin() + x,
        lambda x, y: (x.__setitem__(slice(1, 3), y[:2] * y[2:]), x * y)[1],
        lambda x, y: x[1:].view(1, 3) * y[0],
        lambda x, y: x[torch.tensor([3, 3, 0])] * y[:3],
        lambda x, y: (x + 1j * y).cumprod(0).real,
        lambda x, y: x,
    ],
)
def test_effects_views_indices_and_complex_numbers(place, function):
    def use(function):
        torch.manual_seed(0)
        leaves = [
            torch.rand(4, dtype=torch.float64).to(place.device).requires_grad_() for _ in "xy"
        ]
        x, y = (leaf * 1 for leaf in leaves)
        result = function(x, y)
        return result, x, grad(result.sin().sum() + (x * y).sum(), leaves)

    assert_close(use(kf.jit(function)), use(function))


def test_a_leaf_is_changed_only_with_no_gradient(place):
    x, halve = (
        torch.ones(2, device=place.device, requires_grad=True),
        kf.jit(lambda x: x.__imul__(0.5)),
    )
    with pytest.raises(RuntimeError, match="leaf Variable"):
        halve(x)
    with torch.no_grad():
        halve(x)
    assert x.tolist() == [0.5, 0.5]


def test_numbers_change_between_a_call_and_its_backward_pass(place):
    x, function = torch.ones(3, device=place.device, requires_grad=True), kf.jit(lambda x, k: x * k)
    results = [function(x, k).sum() for k in (2.0, 3.0, 4, 5)]
    assert [grad(y, x)[0][0].item() for y in results] == [2, 3, 4, 5]
