"""Approximate functions: where 16 bits hide them, and under `fastmath`."""

import math
import pickle

import numpy as np
import pytest
import torch
from torch.nn import functional as nn

import kernelfuse as kf
from kernelfuse.torch import Backend

FUNCTIONS = {
    "exp": (kf.exp, torch.exp),
    "expm1": (kf.expm1, torch.expm1),
    "sqrt": (kf.sqrt, torch.sqrt),
    "log": (kf.log, torch.log),
    "log1p": (kf.log1p, torch.log1p),
    "tanh": (kf.tanh, torch.tanh),
    "erf": (kf.erf, torch.erf),
    "sigmoid": (kf.sigmoid, torch.sigmoid),
    "reciprocal": (lambda x: 1 / x, torch.reciprocal),
}


def list_all(dtype):
    return torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)


def assert_within(found, exact, relative):
    """Beyond the rounding to its type, of which the subnormals' steps are the least."""
    info, found = torch.finfo(found.dtype), found.cpu()
    rounded = exact.to(found.dtype)
    allowed = (rounded.double() - exact).abs() + relative * exact.abs() + info.tiny * info.eps
    is_same = (found == rounded) | (found.isnan() & exact.isnan())
    is_near = (found.double().clamp(-info.max, info.max) - exact).abs() <= allowed
    wrong = ~(is_same | (is_near & exact.isfinite()))
    assert not wrong.any(), (found[wrong][:5], exact[wrong][:5])


def overflows_on_the_way(name, x):
    return (x < -88) & (name == "sigmoid")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_16_bit_result_is_as_good_as_rounded(kernels, name, dtype):
    (ours, exact), x = FUNCTIONS[name], list_all(dtype)
    x = x[~overflows_on_the_way(name, x)]
    assert_within(kf.jit(ours)(x.to(kernels.device)), exact(x.double()), 2**-13)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_fastmath_keeps_its_bound_over_the_whole_range(kernels, rng, name):
    ours, exact = FUNCTIONS[name]
    bits = torch.from_numpy(rng.integers(-(2**31), 2**31, 2**15, np.int32)).view(torch.float32)
    near = torch.from_numpy(rng.standard_normal(2**14, np.float32))
    x = torch.cat([bits, list_all(torch.bfloat16).float(), 4 * near, near / 64, 1 + near / 64])
    x = x[~overflows_on_the_way(name, x)]
    function = kf.jit(ours, fastmath=True)
    assert_within(function(x.to(kernels.device)), exact(x.double()), 2**-13)
    assert "fastmath<afn>" in function.mlir()


def test_a_quotient_of_bf16_is_rounded_correctly(kernels, rng):
    a, b = (list_all(torch.bfloat16)[rng.permutation(2**16)] for _ in range(2))
    special = torch.tensor([0, -0.0, 1e-40, 3e-39, 1, 3e38, math.inf, math.nan]).bfloat16()
    a, b = torch.cat([a, special.repeat(8)]), torch.cat([b, special.repeat_interleave(8)])
    found = kf.jit(lambda a, b: a / b)(a.to(kernels.device), b.to(kernels.device))
    assert_within(found, a.double() / b.double(), 0)


def test_whole_quotients_stay_exact_under_fastmath(kernels):
    b = np.arange(1, 2000, dtype=np.float32)
    found = kernels.run(kf.jit(lambda a, b: a // b, fastmath=True), 7 * b, b)
    assert (found == 7).all()


def half(x):
    return x / 3


def test_fastmath_belongs_to_its_own_function():
    x, inner = np.ones(3, np.float32), kf.jit(half)
    assert kf.jit(lambda x: inner(x) / 5, fastmath=True).mlir(x).count("fastmath") == 1
    assert "fastmath" in pickle.loads(pickle.dumps(kf.jit(half, fastmath=True))).mlir(x)


def count_flags(function, x, **options):
    """In each program of the forward and the backward pass."""
    torch._dynamo.reset()
    backend = Backend(**options)
    results = torch.compile(function, backend=backend)(x)
    if x.requires_grad:
        torch.autograd.backward(results, [torch.ones_like(y) for y in results])
    return [each.traced.program.text.count("fastmath") for _, each in backend._list_programs()]


@pytest.mark.parametrize(
    ("function", "flags"),
    [
        (lambda x: [nn.silu(x)], [2]),
        (lambda x: [(nn.silu(x.float()) * 3).bfloat16()], [2]),
        (lambda x: [nn.silu(x.float())], [0]),
        (lambda x: [(x.float().exp() - 1).bfloat16()], [0]),
        (lambda x: [(y := x.float().exp()).bfloat16(), y], [0]),
        (lambda x: [x.softmax(0, dtype=torch.float32)], [0]),
    ],
)
def test_the_backend_approximates_only_what_16_bits_hide(function, flags):
    assert count_flags(function, torch.ones(8, dtype=torch.bfloat16)) == flags


def test_what_a_backward_pass_uses_in_32_bits_is_exact_in_both():
    weight = torch.ones(8, requires_grad=True)
    x = torch.ones(8, dtype=torch.bfloat16, requires_grad=True)
    assert count_flags(lambda x: [(x.float().exp() * weight).bfloat16()], x) == [0, 0]


def test_a_backend_with_fastmath_approximates_all():
    assert count_flags(lambda x: [x.exp() / 3], torch.ones(8), fastmath=True) == [2]
