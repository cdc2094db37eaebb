"""linear_recurrence, against a loop and PyTorch's own checks."""

import itertools

import pytest
import torch
from torch.testing import assert_close

from kernelfuse.torch import Backend, linear_recurrence

HEADS = [False, False, True, False, True, True, False]


def loop(a, b, *, initial=None, reverse=False, heads=None):
    """Along dimension 1."""
    a, b = torch.broadcast_tensors(a, b)
    first = 0 if initial is None else initial
    steps, h = {}, first
    for t in range(b.shape[1])[:: -1 if reverse else 1]:
        edge = t + reverse
        if heads is not None and edge < len(heads) and heads[edge]:
            h = first
        steps[t] = h = a[:, t] * h + b[:, t]
    return torch.stack([steps[t] for t in sorted(steps)], 1)


def draw(device, dtype, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    ("reverse", "segmented", "starts"), list(itertools.product([False, True], repeat=3))
)
def test_values_and_gradients(place, dtype, reverse, segmented, starts):
    options = {
        "reverse": reverse,
        "heads": torch.tensor(HEADS, device=place.device) if segmented else None,
    }
    inputs = draw(place.device, dtype, (2, 7, 2), (2, 7, 2), (2, 2))[: 2 + starts]

    def function(a, b, initial=None):
        return linear_recurrence(a, b, 1, initial=initial, **options)

    assert_close(
        function(*inputs), loop(*inputs[:2], initial=inputs[2] if starts else None, **options)
    )
    assert torch.autograd.gradcheck(function, inputs, fast_mode=place.name == "sim")


def test_operands_broadcast_and_promote(place):
    a, initial = draw(place.device, torch.complex128, (3,), ())
    (b,) = draw(place.device, torch.float64, (2, 5, 1))
    assert_close(linear_recurrence(a, b, 1, initial=initial), loop(a, b, initial=initial))
    assert torch.autograd.gradcheck(
        lambda a, b, h: linear_recurrence(a, b, 1, initial=h), (a, b, initial)
    )
    assert torch.autograd.gradcheck(lambda b, z: linear_recurrence(b, z.conj(), 1), (b, a))
    assert_close(linear_recurrence(0.5, b, 1, initial=2), loop(b.new_tensor(0.5), b, initial=2))


def test_sixteen_bits_accumulate_in_thirty_two(place):
    b = torch.ones(1, 3000, dtype=torch.bfloat16, device=place.device)
    steps = torch.arange(1, 3001, dtype=torch.float64, device=place.device)
    assert_close(linear_recurrence(0.999, b)[0], ((1 - 0.999**steps) / 0.001).bfloat16())


@pytest.mark.parametrize("length", [0, 1])
def test_the_shortest_sequences(place, length):
    inputs = draw(place.device, torch.float64, (2, length), (2, length), (2,))
    assert torch.autograd.gradcheck(lambda a, b, h: linear_recurrence(a, b, initial=h), inputs)


@pytest.mark.parametrize("compiler", ["inductor", "kernelfuse"])
def test_it_compiles(place, compiler):
    def function(solve, gate, x):
        return solve(1 - gate.sigmoid(), gate.sigmoid() * x, reverse=True).square().sum()

    def ours(gate, x):
        return function(lambda a, b, **options: linear_recurrence(a, b, 1, **options), gate, x)

    torch._dynamo.reset()
    backend = Backend() if compiler == "kernelfuse" else compiler
    compiled = torch.compile(ours, backend=backend, fullgraph=True, dynamic=True)
    for length in (7, 12):
        inputs = draw(place.device, torch.float32, (2, length, 3), (2, length, 3))
        losses = compiled(*inputs), function(loop, *inputs)
        assert_close(*((loss, torch.autograd.grad(loss, inputs)) for loss in losses))
    if compiler == "kernelfuse":
        assert (backend.groups, dict(backend.left)) == (2, {})


def test_bad_shapes_are_refused():
    x = torch.ones(2, 5)
    with pytest.raises(ValueError, match="no dimension 2"):
        linear_recurrence(x, x, 2)
    with pytest.raises(ValueError, match=r"give one step, \(2, 1\)"):
        linear_recurrence(x, x, initial=x)
    with pytest.raises(ValueError, match="give booleans along dim"):
        linear_recurrence(x, x, heads=torch.ones(4, dtype=torch.bool))


def test_a_tangent_follows_the_recurrence(place):
    b = torch.ones(3, device=place.device)
    assert torch.func.jvp(lambda b: linear_recurrence(0.5, b), (b,), (b,))[1].tolist() == [
        1,
        1.5,
        1.75,
    ]


@pytest.mark.parametrize("reverse", [False, True])
def test_tangents_agree_with_finite_differences(place, reverse):
    inputs = draw(place.device, torch.float64, (1, 7), (2, 7), (2,))
    heads = torch.tensor(HEADS, device=place.device)
    assert torch.autograd.gradcheck(
        lambda a, b, h: linear_recurrence(a, b, initial=h, reverse=reverse, heads=heads),
        inputs, check_forward_ad=True, check_backward_ad=False, check_undefined_grad=False, fast_mode=True,
    )  # fmt: skip


def test_second_derivatives(place):
    inputs = draw(place.device, torch.complex128, (2, 4), (2, 4))
    assert torch.autograd.gradgradcheck(linear_recurrence, inputs, fast_mode=True)
