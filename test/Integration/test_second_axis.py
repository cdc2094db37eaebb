"""Regions that work along two axes, one of which is a serial loop."""

import numpy as np
import pytest

from harness import ROOT, TINY_TILES, from_bf16, function, to_bf16
from test_schedules import describe

PATTERNS = ROOT / "bench" / "suites" / "patterns"
SCHEDULES = {
    "rules": (),
    "tiny": TINY_TILES,
    "walk": ("--tune=busy-threads=1,tile-elements=4",),
    "look-back": ("--tune=schedule=look_back,threads=32,stripes=1",),
}


@pytest.mark.parametrize("flags", [(), TINY_TILES], ids=["large", "tiny"])
@pytest.mark.parametrize("shape", [(45, 512), (1003, 8), (9, 1001), (3, 20000), (0, 8), (8, 0)], ids=str)  # fmt: skip
def test_sums_of_rows_and_columns_read_the_matrix_once(launch, rng, shape, flags):
    x = rng.integers(-9, 9, shape).astype(np.float32)
    rows, columns = launch((PATTERNS / "margins.mlir").read_text(), x, results=2, flags=flags)
    np.testing.assert_array_equal(rows, x.sum(1, keepdims=True))
    np.testing.assert_array_equal(columns, x.sum(0, keepdims=True))
    assert len(launch.report["launches"]) == (2 if shape[1] else 1)
    if not flags and x.size > 10000:
        assert launch.report["scratch_bytes"] < x.nbytes / 2 + 20000


def test_the_columns_may_come_first_and_the_rows_may_have_two_dimensions(launch, rng):
    t, rows, columns = "tensor<?x?x?xi32>", "tensor<?x?x1xi32>", "tensor<1x1x?xi32>"
    body = f"""%r0 = kernel.reduce max %a0 axes = [0, 1] : ({t}) -> {columns}
      %r1 = kernel.reduce add %a0 axes = [2] : ({t}) -> {rows}"""
    x = rng.integers(-999, 999, (7, 11, 64), np.int32)
    tops, sums = launch(function([t], [columns, rows], body), x, results=2)
    np.testing.assert_array_equal(tops, x.max((0, 1), keepdims=True))
    np.testing.assert_array_equal(sums, x.sum(2, keepdims=True))
    launch.report["launches"].pop()
    assert "in parts" in describe(launch)


@pytest.mark.parametrize("shape", [(37, 256), (10, 4096), (21, 333)], ids=str)
def test_the_gradients_of_rms_norm_take_two_launches(launch, rng, shape):
    inputs = [to_bf16(rng.standard_normal(each)) for each in (shape, shape, shape[1])]
    found = launch((PATTERNS / "rmsnorm_backward.mlir").read_text(), *inputs, results=2)
    dy, x, w = map(from_bf16, inputs)
    r = ((x * x).mean(1, keepdims=True) + 1e-6) ** -0.5
    dx = r * dy * w - x * r**3 * (dy * w * x).mean(1, keepdims=True)
    for own, wanted in zip(found, (dx, (dy * x * r).sum(0, keepdims=True)), strict=True):
        np.testing.assert_allclose(from_bf16(own), wanted, rtol=2**-8, atol=1e-5)
    assert len(launch.report["launches"]) == 2


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("states", [33, 64, 256])
def test_a_selective_scan_of_many_states_stores_only_the_last(launch, rng, states, schedule):
    last = "tensor<2x3x16x1xf32>"
    source = (ROOT / "examples" / "selective_scan.mlir").read_text()
    for old, new in (
        ("?x?x1x?", "2x3x1x300"), ("?x?x16x?", "2x3x16x300"),
        ("!Shared) -> !Signal", f"!Shared) -> (!Signal, {last})"),
        ("return %y : !Signal", f"""%last = tensor.extract_slice %h[0, 0, 0, 299] [2, 3, 16, 1] [1, 1, 1, 1] : !State to {last}
          return %y, %last : !Signal, {last}"""),
        ("16", str(states)),
    ):  # fmt: skip
        source = source.replace(old, new)
    shapes = (
        (2, 3, 1, 300),
        (2, 3, 1, 300),
        (3, states, 1),
        (2, 1, states, 300),
        (2, 1, states, 300),
    )
    u, delta, a, b, c = (rng.random(shape, np.float32) for shape in shapes)
    y, final = launch(source, u, delta, -a, b, c, results=2, flags=SCHEDULES[schedule])
    h = np.zeros((2, 3, states))
    for t in range(300):
        h = (
            np.exp(-delta[..., t] * a[..., 0].astype(float)) * h
            + delta[..., t] * u[..., t] * b[..., t]
        )
        np.testing.assert_allclose(y[:, :, 0, t], (h * c[..., t]).sum(2), rtol=1e-5)
    np.testing.assert_allclose(final[..., 0], h, rtol=1e-5)
    assert f"looping over {states}," in describe(launch, SCHEDULES[schedule])
    if schedule in ("rules", "walk"):
        assert launch.report["scratch_bytes"] == 0


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_scatter_for_each_component_combines_once(launch, rng, schedule):
    t, each, total, bins = (
        f"tensor<1x{shape}xi32>" for shape in ("33x900", "33x1", "1x900", "2x1")
    )
    body = f"""%s = kernel.scan add %a0 axis = 2 init(%a1) : ({t}, {each}) -> {t}
      %r0 = kernel.reduce add %s axes = [1] : ({t}) -> {total}
      %r1 = kernel.scatter add %a1 into(%a2) at(%a1) axis = 1 : ({each}, {bins}, {each}) -> {bins}"""
    x, first = (rng.integers(0, 2, (1, 33, n), np.int32) for n in (900, 1))
    program, zeros = function([t, each, bins], [total, bins], body), np.zeros((1, 2, 1), np.int32)
    sums, counts = launch(program, x, first, zeros, results=2, flags=SCHEDULES[schedule])
    np.testing.assert_array_equal(sums, (x.cumsum(2) + first).sum(1, keepdims=True))
    assert counts.ravel().tolist() == [0, first.sum()]
