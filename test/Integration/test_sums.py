"""Reductions that share an exchange or a sweep, or that need none."""

import numpy as np
import pytest

from harness import TINY_TILES, function, tool
from test_accesses import draw, tensor
from test_schedules import describe

FEW_BLOCKS = ("--tune=busy-threads=2048,tile-threads=64,tile-elements=8",)


def plan(program):
    return tool("kernel-opt", "--kernel-fuse-ops", "--kernel-choose-variants", input=program).stdout


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((9001, 24), (0,)), ((9001, 3), (0,)), ((9001, 67), (0,)), ((70, 3, 128), (0, 2))],
    ids=str,
)
def test_each_block_of_a_look_back_reduces_many_tiles(launch, rng, shape, axes):
    t, total = tensor(shape), tensor([1 if d in axes else n for d, n in enumerate(shape)])
    body = f"""%r0 = kernel.reduce add %a0 axes = {list(axes)} : ({t}) -> {total}
      %r1 = kernel.reduce max %a0 axes = {list(axes)} : ({t}) -> {total}
      %r2 = arith.muli %a0, %a0 : {t}"""
    x = rng.integers(-9999, 9999, shape, np.int32)
    found = launch(function([t], [total, total, t], body), x, results=3, flags=FEW_BLOCKS)
    wanted = x.sum(axes, keepdims=True), x.max(axes, keepdims=True), x * x
    assert all(map(np.array_equal, found, wanted))
    (ran,) = launch.report["launches"]
    assert ran["schedule"] == "look-back"
    assert ran["grid"] * 64 * 8 * 2 < x.size or "staged" in describe(launch, FEW_BLOCKS)


def test_independent_reductions_share_one_exchange():
    t, total = tensor((64, 4096)), tensor((64, 1))
    body = f"""%r0 = kernel.reduce add %a0 axes = [1] : ({t}) -> {total}
      %squares = arith.muli %a0, %a0 : {t}
      %r1 = kernel.reduce max %squares axes = [1] : ({t}) -> {total}"""
    kernel = plan(function([t], [total, total], body)).split("plan.fused")[1]
    assert kernel.count("plan.reduce") == 1


def exponential_sums():
    t, total = tensor("??", "f32"), tensor("?1", "f32")
    body = f"""%r0 = kernel.reduce max %a0 axes = [1] : ({t}) -> {total}
      %terms = kernel.map %a0, %r0 : ({t}, {total}) -> {t} {{
      ^bb0(%x: f32, %top: f32):
        %0 = arith.subf %x, %top : f32
        %1 = math.exp %0 : f32
        kernel.yield %1 : f32
      }}
      %r1 = kernel.reduce add %terms axes = [1] : ({t}) -> {total}"""
    return function([t], [total, total], body)


@pytest.mark.parametrize("flags", [(), TINY_TILES], ids=["large", "tiny"])
@pytest.mark.parametrize("length", [0, 1, 7, 3001])
def test_a_maximum_and_its_exponentials_take_one_sweep(launch, rng, length, flags):
    x = 30 * rng.standard_normal((6, length), np.float32)
    x[1, ::2], x[2], x[3, -1:], x[4, :1] = -np.inf, -np.inf, np.inf, np.nan
    top, total = launch(exponential_sums(), x, results=2, flags=flags)
    wanted = x.astype(np.float64).max(1, keepdims=True, initial=-np.inf)
    np.testing.assert_array_equal(top, wanted)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(total, np.exp(x - wanted).sum(1, keepdims=True), rtol=1e-6)
    assert len(launch.report["launches"]) == 1


@pytest.mark.parametrize("length", [0, 1, 5000])
def test_a_sum_of_equal_terms_but_one_is_computed(launch, length):
    t, each, chosen = tensor("??", "f32"), tensor("?1", "f32"), tensor("?1", "i64")
    places = tensor("??", "i64")
    body = f"""%i = kernel.iota %a0 axis = 1 : ({t}) -> {places}
      %terms = kernel.map %i, %a1, %a2, %a3 : ({places}, {chosen}, {each}, {each}) -> {t} {{
      ^bb0(%at: i64, %label: i64, %one: f32, %other: f32):
        %0 = arith.cmpi eq, %label, %at : i64
        %1 = arith.select %0, %one, %other : f32
        kernel.yield %1 : f32
      }}
      %r0 = kernel.reduce add %terms axes = [1] : ({t}) -> {each}"""
    labels = np.array([[0], [length - 1], [length], [-1], [0], [length]])
    one = np.float32([[3], [3], [3], [3], [3], [np.nan]])
    other = np.float32([[0], [0.5], [2], [2], [np.inf], [1]])
    program = function([t, chosen, each, each], [each], body)
    (found,) = launch(program, np.zeros((6, length), np.float32), labels, one, other)
    terms = np.where(np.arange(length) == labels, one, other)
    np.testing.assert_array_equal(found, terms.sum(1, keepdims=True))
    launch.assert_launches("pointwise")


@pytest.mark.parametrize("options", ["", "exclusive init(%seven)"])
@pytest.mark.parametrize(("length", "flags"), [(9001, ()), (33333, ()), (37, TINY_TILES), (1001, TINY_TILES)])  # fmt: skip
def test_a_scan_skips_what_comes_before_a_peeled_line(launch, rng, length, flags, options):
    t, total = tensor("??", "i16"), tensor("?1", "i16")
    first = ", i16" if options else ""
    body = f"""%seven = arith.constant 7 : i16
      %top = kernel.reduce max %a0 axes = [1] : ({t}) -> {total}
      %gaps = kernel.map %a0, %top : ({t}, {total}) -> {t} {{
      ^bb0(%x: i16, %y: i16):
        %0 = arith.subi %x, %y : i16
        kernel.yield %0 : i16
      }}
      %r0 = kernel.scan add %gaps axis = 1 {options} : ({t}{first}) -> {t}"""
    x = draw(rng, (9, length), "i16")
    (found,) = launch(function([t], [t], body), x, flags=flags)
    gaps = x - x.max(1, keepdims=True)
    np.testing.assert_array_equal(found, gaps.cumsum(1, np.int16) + (7 - gaps if options else 0))
    if not flags:
        assert "peeled" in describe(launch)


@pytest.mark.parametrize("sizes", [(3, 5), ("?", "?")], ids=["static", "dynamic"])
def test_work_on_merged_and_on_split_dimensions_fuses(launch, rng, sizes):
    rows = "?" if "?" in sizes else 15
    split, flat, total = tensor((*sizes, 40)), tensor((rows, 40)), tensor((rows, 1))
    shape = "%b, %t" if "?" in sizes else "3, 5"
    body = f"""%zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %squares = arith.muli %a0, %a0 : {split}
      %x = tensor.collapse_shape %squares [[0, 1], [2]] : {split} into {flat}
      %top = kernel.reduce max %x axes = [1] : ({flat}) -> {total}
      %d = kernel.map %a1, %top : ({flat}, {total}) -> {flat} {{
      ^bb0(%v: i32, %w: i32):
        %0 = arith.subi %v, %w : i32
        kernel.yield %0 : i32
      }}
      %b = tensor.dim %a0, %zero : {split}
      %t = tensor.dim %a0, %one : {split}
      %y = tensor.expand_shape %d [[0, 1], [2]] output_shape [{shape}, 40] : {flat} into {split}
      %r0 = arith.addi %y, %a0 : {split}"""
    x, y = draw(rng, (3, 5, 40)), draw(rng, (15, 40))
    (found,) = launch(function([split, flat], [split], body), x, y)
    np.testing.assert_array_equal(found, y.reshape(x.shape) - (x * x).max(2, keepdims=True) + x)
    assert len(launch.report["launches"]) == 1
    assert "packed," in describe(launch)


def test_equal_types_of_other_sizes_do_not_cancel(launch, rng):
    split, flat = tensor(("?", "?", 4)), tensor(("?", 4))
    body = f"""%x = tensor.collapse_shape %a0 [[0, 1], [2]] : {split} into {flat}
      %y = tensor.collapse_shape %a1 [[0, 1], [2]] : {split} into {flat}
      %d = arith.subi %x, %y : {flat}
      %r0 = kernel.scan add %d axis = 1 : ({flat}) -> {flat}"""
    x, y = draw(rng, (2, 3, 4)), draw(rng, (3, 2, 4))
    (found,) = launch(function([split, split], [flat], body), x, y)
    np.testing.assert_array_equal(found, (x.reshape(6, 4) - y.reshape(6, 4)).cumsum(1))
