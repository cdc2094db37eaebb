"""Sizes that only a GPU can hold, made there by PyTorch."""

import pytest
import torch

from harness import EXAMPLES, function
from timing.bridge import Binding

pytestmark = [pytest.mark.gpu, pytest.mark.full, pytest.mark.xdist_group("huge")]


@pytest.fixture(autouse=True)
def memory(gpu):
    yield
    torch.cuda.empty_cache()


@pytest.mark.parametrize("name", ["cumsum_f32", "complex_product"])
def test_same_bits_in_twenty_runs(name):
    angles = torch.randn(2**26, device="cuda", generator=torch.Generator("cuda").manual_seed(1))
    inputs = [angles] if name == "cumsum_f32" else [torch.stack([angles.cos(), angles.sin()], 1)]
    results = [torch.empty_like(x) for x in inputs]
    binding = Binding((EXAMPLES / f"{name}.mlir").read_text(), inputs, results)
    binding()
    first = results[0].clone()
    assert first.isfinite().all()
    for _ in range(19):
        results[0].zero_()
        binding()
        assert torch.equal(first, results[0])


def test_more_lines_than_a_grids_y_and_z_hold():
    t = "tensor<?x?x?xi8>"
    x = torch.ones(262145, 1, 16384, dtype=torch.int8, device="cuda")
    y = torch.zeros_like(x)
    Binding(function([t], [t], f"%r0 = kernel.scan add %a0 axis = 1 : ({t}) -> {t}"), [x], [y])()
    assert torch.equal(x, y)


@pytest.mark.parametrize("length", [2**30 + 1, 2**32 + 1])
@pytest.mark.parametrize("reverse", ["", "reverse"])
def test_sums_past_32_bits_write_nothing_outside(length, reverse):
    body = f"""%wide = arith.extui %a0 : tensor<?xi8> to tensor<?xi64>
      %r0 = kernel.scan add %wide axis = 0 {reverse} : (tensor<?xi64>) -> tensor<?xi64>"""
    guard, step = 4096, 2**26
    padded = torch.full((length + 2 * guard,), -1, device="cuda")
    sums = padded[guard:-guard]
    ones = torch.ones(length, dtype=torch.int8, device="cuda")
    Binding(function(["tensor<?xi8>"], ["tensor<?xi64>"], body), [ones], [sums])()
    assert sums[0 if reverse else -1] == length
    assert (padded[:guard] == -1).all() and (padded[-guard:] == -1).all()
    for start in range(0, length, step):
        index = torch.arange(start, min(start + step, length), device="cuda")
        assert torch.equal(sums[start : start + step], length - index if reverse else index + 1)


def test_rows_and_columns_past_32_bits():
    t = "tensor<?x?xi8>"
    x = torch.ones(65537, 65552, dtype=torch.int8, device="cuda")
    y = torch.zeros_like(x)
    for axis in (0, 1):
        Binding(
            function([t], [t], f"%r0 = kernel.scan add %a0 axis = {axis} : ({t}) -> {t}"), [x], [y]
        )()
        line = torch.arange(1, x.shape[axis] + 1, device="cuda").to(torch.int8)
        assert torch.equal(y, line.unsqueeze(1 - axis).expand_as(y))


@pytest.mark.parametrize("dividend", ["one", "random", "all ones"])
def test_division_is_exact_for_every_divisor(dividend):
    t, count = "tensor<?xf32>", 2**28
    one = f"%a = arith.constant 1.0 : f32\n%n = tensor.dim %a1, %i : {t}\n%x = tensor.splat %a[%n] : {t}"
    body = f"%i = arith.constant 0 : index\n{one}\n%r0 = arith.divf {'%x' if dividend == 'one' else '%a0'}, %a1 : {t}"
    a, b, found = (torch.ones(count, device="cuda") for _ in range(3))
    binding = Binding(function([t, t], [t], body), [a, b], [found])
    for first in range(-(2**31), 2**31, count):
        b.view(torch.int32).copy_(torch.arange(first, first + count, device="cuda"))
        if dividend != "one":
            a.normal_().mul_(2.0 ** (first // count * 12))
        if dividend == "all ones":
            a.view(torch.int32).bitwise_or_(0x7FFFFF)
        binding()
        # Rounding to f64 first changes no quotient of f32.
        wanted = (a.double() / b.double()).float()
        assert (
            (found.view(torch.int32) == wanted.view(torch.int32)) | (found.isnan() & wanted.isnan())
        ).all()
