"""PyTorch's own functions and methods on traced tensors, against eager PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import kernelfuse as kf

SPELLINGS = [
    lambda x: torch.exp(x) + x.sigmoid(),
    lambda x: x.unsqueeze(1) * x.unsqueeze(-1).squeeze(2)[:, None],
    lambda x: x.transpose(0, 1).contiguous().view(-1) * x.numel() / x.size(1) + x.dim(),
    lambda x: x.std() + x.var(1, keepdim=True) + x.sum(dim=0) + x.mean(dim=(0, 1)),
    lambda x: x.max(0).values + x.min(dim=0)[1] + torch.amax(x, 0),
    lambda x: F.softplus(x) * F.silu(x) + F.gelu(x, approximate="tanh") + F.logsigmoid(x),
    lambda x: F.layer_norm(x, x.shape[-1:]) + x.softmax(-1) + torch.log_softmax(x, 0),
    lambda x: torch.cat([x, x.flip(1)], dim=1).cumsum(dim=1).roll(1, 1),
    lambda x: torch.stack(x.chunk(2, 0)).permute(2, 0, 1).flatten(1),
    lambda x: torch.where(x > 0, x, torch.zeros_like(x)) + x.masked_fill(x < 0, 2).clamp(max=1),
    lambda x: x.float().to(x.dtype).type_as(x).round() + x.new_ones(x.shape[1]).expand_as(x) * x,
    lambda x: F.pad(x, (1, 2), value=3.0)[:, 1:] * 2,
    lambda x: x.gather(1, x.argmax(1, keepdim=True)) + torch.logcumsumexp(x, 1),
    lambda x: x.clone().mul_(2).add_(x, alpha=3),
    lambda x: torch.lerp(x, x.square(), 0.25) - torch.addcmul(x, x, x),
    lambda x: F.linear(x, x, x[:, 0]) + torch.einsum("ij,kj->ik", x, x).type(x.dtype),
    lambda x: torch.addmm(x, x, x.T @ x, beta=0.5, alpha=2),
    lambda x: F.batch_norm(x, None, None, training=True) + F.instance_norm(x[None])[0],
]


@pytest.mark.parametrize("function", SPELLINGS)
def test_values_and_gradients(place, function):
    jitted = kf.jit(function)
    torch.manual_seed(0)
    for shape in (4, 5), (6, 7), (2, 1 + 2):
        x = torch.randn(shape, dtype=torch.float64).to(place.device).requires_grad_()
        results = jitted(x), function(x)
        assert_close(*((y, torch.autograd.grad(y.sin().sum(), x)) for y in results))


def test_sizes_stay_free():
    jitted = kf.jit(lambda x: torch.exp(x).unsqueeze(1).flatten().softmax(0) / x.size(0))
    for rows in range(2, 9):
        assert_close(jitted(torch.zeros(rows, 3)), torch.full((3 * rows,), 1 / (3 * rows**2)))
    assert jitted.program_count == 1


def test_in_a_step_and_in_a_combiner(place):
    @kf.jit
    def function(x):
        def step(h, x):
            h = torch.tanh(h.softmax(0) + F.relu(x))
            return h, h

        hs = kf.recur(step, torch.zeros_like(x[0]), x)[1]
        return kf.scan(lambda a, b: torch.maximum(a, b), hs)

    x, hs = torch.linspace(-1, 1, 12, device=place.device).view(4, 3).sin(), []
    for row in x:
        hs.append(torch.tanh((hs[-1] if hs else 0 * row).softmax(0) + row.relu()))
    assert_close(function(x), torch.stack(hs).cummax(0).values)


@pytest.mark.parametrize("kind", [torch.nn.RNNCell, torch.nn.GRUCell, torch.nn.LSTMCell])
def test_a_cell_is_a_step(place, kind):
    torch.manual_seed(0)
    cell = kind(3, 4, dtype=torch.float64, device=place.device)
    xs = torch.randn(5, 2, 3, dtype=torch.float64).to(place.device)
    zeros = xs.new_zeros(2, 4)
    state = first = (zeros, zeros) if kind is torch.nn.LSTMCell else zeros
    for x in xs:
        state = cell(x, state)
    last = kf.jit(lambda xs: kf.recur(lambda h, x: (cell(x, h), None), first, xs)[0])(xs)
    assert_close(
        *((h, torch.autograd.grad(h[0].sum(), [*cell.parameters()])) for h in (last, state))
    )


def test_a_product_of_narrow_floats_rounds_once(place, capfd):
    def full(value, *shape):
        return torch.full(shape, value, dtype=torch.float16, device=place.device)

    assert kf.jit(F.linear)(full(200, 1, 4), full(100, 1, 4), full(-40000, 1)).item() == 40000
    scaled = kf.jit(lambda bias, a, b: torch.baddbmm(bias, a, b, alpha=0.125))
    assert scaled(full(0, 2), full(50, 2, 2, 32), full(50, 2, 32, 2)).unique().item() == 10000
    a, b = full(300, 2), torch.tensor([300, -300]).to(place.device).half()
    assert kf.jit(torch.matmul)(a, b).item() == 0
    assert capfd.readouterr().err == ""


def test_a_batch_norm_in_inference(place):
    norm = torch.nn.BatchNorm1d(3, device=place.device).eval()
    norm.running_mean += 2
    x = torch.arange(6.0, device=place.device).view(2, 3)
    assert_close(kf.jit(lambda x: norm(x))(x), (x - 2) / (1 + norm.eps) ** 0.5)


def test_a_method_changes_the_callers_tensor(place):
    x = torch.ones(2, 3, device=place.device)
    kf.jit(lambda x: x[0].mul_(2).add_(1))(x)
    assert x.tolist() == [[3, 3, 3], [1, 1, 1]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sort(), "sort needs aten.sort.*outside the function"),
        (lambda x: torch.nonzero(x), "nonzero"),
        (lambda x: torch.rand_like(x), "rand"),
        (lambda x: x.unsqueeze(5), "unsqueeze refuses these operands"),
        (lambda x: x.data_ptr(), "data_ptr"),
        (lambda x: x.cuda(), "call it outside the function"),
        (lambda x: x.sum().item(), "return it and convert it"),
    ],
)
def test_what_cannot_be_fused_is_refused_at_its_line(function, message):
    line = function.__code__.co_firstlineno
    with pytest.raises(kf.TraceError, match=f"{__file__}:{line}: .*{message}"):
        kf.jit(function)(torch.ones(2, 2))
