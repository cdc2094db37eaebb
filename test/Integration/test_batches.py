"""Independent computations with the same body share their launches."""

import numpy as np
import pytest

from adamw import adamw, spread_sizes
from clip_by_norm import clip_by_norm
from harness import TINY_TILES, function, tool

T = "tensor<?xi32>"
STEP = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "eps": 1e-3, "decay": 0.5, "c1": 0.19, "c2": 0.0199}


def check_adamw(run, rng, shapes, stated, flags=()):
    states = [rng.random((4, *shape), np.float32) for shape in shapes]
    scalars = [f"f32={value}" for value in STEP.values()]
    tensors = [tensor for state in states for tensor in state]
    found = run(adamw(stated), *scalars, *tensors, results=3 * len(shapes), flags=flags)
    lr, beta1, beta2, eps, decay, c1, c2 = STEP.values()
    for i, state in enumerate(states):
        p, g, m, v = state.astype(np.float64)
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        p = p * (1 - lr * decay) - lr * (m / c1) / (np.sqrt(v / c2) + eps)
        for result, wanted in zip(found[3 * i : 3 * i + 3], (p, m, v), strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6, strict=False)
            assert result.shape == wanted.shape


@pytest.mark.parametrize("budget", [32764, 256, 8])
def test_update_of_many_tensors_is_one_launch(run, rng, budget):
    sizes = [size % 3000 for size in spread_sizes(40)]
    check_adamw(run, rng, [(size,) for size in sizes], sizes, [f"--param-budget={budget}"])
    run.assert_launches("batch")


@pytest.mark.full
def test_update_of_1022_tensors(run, rng):
    sizes = [size % 2048 for size in spread_sizes(1022)]
    check_adamw(run, rng, [(size,) for size in sizes], sizes)
    run.assert_launches("batch")


def test_members_may_differ_in_rank_and_be_empty_or_single(run, rng):
    shapes = [(5, 7, 9), (0,), (1,), (33, 40), (1, 1), (2000,), (3, 0)]
    check_adamw(run, rng, shapes, ["5x?x9", "?", 1, "?x?", "1x1", 2000, "?x?"])
    run.assert_launches("batch")


def test_blocks_follow_the_sizes(launch, rng):
    check_adamw(launch, rng, [(1,), (0,), (128,), (129,), (1000,)], ["?"] * 5, TINY_TILES)
    assert [each["grid"] for each in launch.report["launches"]] == [1 + 0 + 1 + 2 + 8]


def test_member_with_another_layout_leaves_the_others_their_vectors(launch):
    t = "tensor<?x?xi32>"
    body = "\n".join(f"%r{i} = arith.muli %a{i}, %a{i} : {t}" for i in range(3))
    inputs = [np.arange(12, dtype=np.int32).reshape(shape) for shape in ((3, 4), (2, 6), (4, 3))]
    inputs[1] = np.asfortranarray(inputs[1])
    for result, x in zip(
        launch(function([t] * 3, [t] * 3, body), *inputs, results=3), inputs, strict=True
    ):
        assert np.array_equal(result, x * x)
    assert [each["grid"] for each in launch.report["launches"]] == [2, 1]


def test_members_may_differ_in_constants(run):
    t = "tensor<?xf16>"
    body = "\n".join(
        f"""%r{i} = kernel.map %a{i} : ({t}) -> {t} {{
        ^bb0(%x: f16):
          %c = arith.constant {factor} : f16
          %y = arith.mulf %x, %c : f16
          kernel.yield %y : f16
        }}"""
        for i, factor in enumerate((0.5, -3.0, 0.5))
    )
    lines = run.text(function([t] * 3, [t] * 3, body), "1xf16=2", "2xf16=1,4", "1xf16=8")
    assert lines == ["1xf16=1", "2xf16=-3,-12", "1xf16=4"]
    run.assert_launches("batch")


@pytest.mark.parametrize("flags", [(), TINY_TILES])
def test_each_scan_of_a_batch_looks_back_over_its_own_tiles(run, rng, flags):
    inputs = [rng.integers(-99, 99, size, np.int32) for size in (5000, 0, 1, 20_000, 129)]
    body = "\n".join(f"%r{i} = kernel.scan add %a{i} axis = 0 : ({T}) -> {T}" for i in range(5))
    results = run(function([T] * 5, [T] * 5, body), *inputs, results=5, flags=flags)
    for result, x in zip(results, inputs, strict=True):
        assert np.array_equal(result, x.cumsum())
    run.assert_launches("batch")


@pytest.mark.parametrize("limit", [1.0, 1e6])
def test_clipping_by_a_global_norm_is_three_launches(run, rng, limit):
    shapes = [(17_000,), (1,), (30, 50), (0,), (4, 3, 2), *((100 + i,) for i in range(20))]
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    stated = ["?", "?", "?x?", "?", "4x3x2", *range(100, 120)]
    *results, norm = run(clip_by_norm(stated), f"f32={limit}", *inputs, results=len(shapes) + 1)
    wanted = np.sqrt(sum(np.square(x, dtype=np.float64).sum() for x in inputs))
    assert norm == pytest.approx(wanted, rel=1e-5)
    for result, x in zip(results, inputs, strict=True):
        np.testing.assert_allclose(result, x * min(1, limit / wanted), rtol=1e-5)
    run.assert_launches("batch", "pointwise", "batch")


def test_member_never_overwrites_what_another_still_reads(run):
    """Result 1 goes over argument 0, which result 0 is made from."""
    body = f"""%r0 = kernel.scan add %a0 axis = 0 : ({T}) -> {T}
      %r1 = kernel.scan add %a1 axis = 0 : ({T}) -> {T}"""
    program = function([f"{T} {{kernel.alias = 1}}", T], [T, T], body)
    first, second = run(program, "3000xi32=1", "3000xi32=2", results=2, flags=TINY_TILES)
    assert np.array_equal(first, np.arange(1, 3001))
    assert np.array_equal(second, 2 * first)
    run.assert_launches("look-back", "look-back")


def test_unlike_work_of_one_shape_shares_a_launch(run):
    t = "tensor<2xi32>"
    body = f"%r0 = arith.muli %a0, %a0 : {t}\n%r1 = arith.addi %a1, %a1 : {t}"
    assert run.text(function([t, t], [t, t], body), "2xi32=3", "2xi32=4") == [
        "2xi32=9,9",
        "2xi32=8,8",
    ]
    run.assert_launches("pointwise")


@pytest.mark.parametrize("write", [adamw, clip_by_norm])
def test_kernels_do_not_multiply_with_the_tensors(write):
    counts = {
        tool("kernel-compile", "-", "--emit=ptx", input=write(range(2, 2 + count))).stdout.count(
            ".entry"
        )
        for count in (10, 1000)
    }
    assert counts == {2 if write is adamw else 6}


def scale_each(count, define_factor):
    """Result i is argument i + 1 times %k{i}, which `define_factor` defines."""
    t = "tensor<?xf32>"
    body = "\n".join(
        f"""{define_factor(i)}
        %r{i} = kernel.map %a{i + 1}, %k{i} : ({t}, tensor<1xf32>) -> {t} {{
        ^bb0(%x: f32, %k: f32):
          %y = arith.mulf %x, %k : f32
          kernel.yield %y : f32
        }}"""
        for i in range(count)
    )
    return function(["f32", *[t] * count], [t] * count, body)


def test_schedule_of_factors_is_computed_once_before_the_batch(run):
    def add_again(i):
        return f"""%s{i} = arith.addf {f"%s{i - 1}" if i else "%a0"}, %a0 : f32
          %k{i} = tensor.splat %s{i} : tensor<1xf32>"""

    lines = run.text(scale_each(50, add_again), "f32=2", *["1xf32=1"] * 50)
    assert lines == [f"1xf32={2 * i + 4}" for i in range(50)]
    run.assert_launches("pointwise", "batch")


def test_running_total_over_tensors_is_three_launches(run):
    def add_total(i):
        return f"""%t{i} = kernel.reduce add %a{i + 1} axes = [0] : (tensor<?xf32>) -> tensor<1xf32>
          %k{i} = arith.addf %t{i}, {f"%k{i - 1}" if i else "%t0"} : tensor<1xf32>"""

    lines = run.text(scale_each(50, add_total), "f32=0", *["2xf32=1"] * 50)
    assert lines == [f"2xf32={2 * i + 4},{2 * i + 4}" for i in range(50)]
    run.assert_launches("batch", "pointwise", "batch")


def test_host_adds_up_the_sizes_that_all_members_use(run):
    lines = ["%zero = arith.constant 0 : index", "%n0 = arith.constant 0 : index"]
    for i in range(20):
        lines.append(
            f"%d{i} = tensor.dim %a{i}, %zero : {T}\n%n{i + 1} = arith.addi %n{i}, %d{i} : index"
        )
    lines.append("%all = arith.index_cast %n20 : index to i32")
    for i in range(20):
        lines.append(
            f"%s{i} = tensor.splat %all[%d{i}] : {T}\n%r{i} = arith.addi %a{i}, %s{i} : {T}"
        )
    found = run.text(
        function([T] * 20, [T] * 20, "\n".join(lines)), *(f"2xi32={i}" for i in range(20))
    )
    assert found == [f"2xi32={40 + i},{40 + i}" for i in range(20)]
    assert [each["parameter_bytes"] for each in run.report["launches"]] == [12] * (
        run.device != "reference"
    )
