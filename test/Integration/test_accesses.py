"""Each access has its own bounds and mode."""

import re

import numpy as np
import pytest

from harness import TINY_TILES, TYPES, function, tool
from test_schedules import describe


def tensor(shape, element="i32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def draw(rng, shape, element="i32"):
    return rng.integers(-9, 10, shape).astype(TYPES[element])


def cut(name, source, shape, axis, start, count, element="i32"):
    offsets = [start * (d == axis) for d in range(len(shape))]
    sizes = [count if d == axis else size for d, size in enumerate(shape)]
    types = f"{tensor(shape, element)} to {tensor(sizes, element)}"
    return f"{name} = tensor.extract_slice {source}{offsets} {sizes} {[1] * len(shape)} : {types}\n"


@pytest.mark.parametrize("element", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_transposed_operand_moves_as_vectors(launch, rng, element, batch):
    shape, turned = (*batch, 136, 72), (*batch, 72, 136)
    t, u, n = tensor(shape, element), tensor(turned, element), len(batch)
    body = f"""%b = linalg.transpose ins(%a1 : {u}) outs(%a0 : {t}) permutation = {[*range(n), n + 1, n]}
      %r0 = arith.subi %a0, %b : {t}"""
    a, b = draw(rng, shape, element), draw(rng, turned, element)
    (found,) = launch(function([t, u], [t], body), a, b)
    np.testing.assert_array_equal(found, a - b.swapaxes(-1, -2))
    assert "packed with transposed" in describe(launch)


@pytest.mark.parametrize("orders", ["CF", "FC", "FF"])
def test_so_does_one_that_is_bound_in_column_major_order(launch, rng, orders):
    t = "tensor<?x?xi32>"
    a, b = (np.asarray(draw(rng, (100, 44)), order=order) for order in orders)
    (found,) = launch(function([t, t], [t], f"%r0 = arith.subi %a0, %a1 : {t}"), a, b)
    np.testing.assert_array_equal(found, a - b)
    assert "packed with transposed" in describe(launch)


def test_a_scan_down_columns_takes_a_transposed_operand(launch, rng):
    t, u = tensor((1000, 64)), tensor((64, 1000))
    body = f"""%b = linalg.transpose ins(%a1 : {u}) outs(%a0 : {t}) permutation = [1, 0]
      %s = arith.subi %a0, %b : {t}
      %r0 = kernel.scan add %s axis = 0 : ({t}) -> {t}"""
    a, b = draw(rng, (1000, 64)), draw(rng, (64, 1000))
    (found,) = launch(function([t, u], [t], body), a, b)
    np.testing.assert_array_equal(found, (a - b.T).cumsum(0))
    assert "packed with transposed" in describe(launch)


@pytest.mark.parametrize("element", ["i8", "i16", "i64"])
@pytest.mark.parametrize("distance", [1, 7, 48, 95])
def test_a_roll_of_each_row_stays_a_vector_access(launch, rng, element, distance):
    shape, rest = (70, 96), 96 - distance
    t, parts = tensor(shape, element), (tensor((70, n), element) for n in (distance, rest))
    body = cut("%end", "%a0", shape, 1, rest, distance, element) + cut("%front", "%a0", shape, 1, 0, rest, element)  # fmt: skip
    body += f"%r0 = tensor.concat dim(1) %end, %front : ({', '.join(parts)}) -> {t}"
    x = draw(rng, shape, element)
    (found,) = launch(function([t], [t], body), x)
    np.testing.assert_array_equal(found, np.roll(x, distance, 1))
    assert re.search("packed," if distance == 48 else "packed with covered,", describe(launch))


def test_wide_weights_leave_narrow_rows_their_width():
    t, w = "tensor<64x512xbf16>", "tensor<512xf64>"
    body = f"""%r0 = kernel.map %a0, %a1 : ({t}, {w}) -> {t} {{
      ^bb0(%x: bf16, %k: f64):
        %0 = arith.truncf %k : f64 to bf16
        %1 = arith.mulf %x, %0 : bf16
        kernel.yield %1 : bf16
      }}"""
    passes = "--kernel-fuse-ops", "--kernel-choose-variants"
    plan = tool("kernel-opt", *passes, input=function([t, w], [t], body)).stdout
    assert re.findall(r"<vector, (\d+)> : (\w+)", plan)[:3] == [
        ("2", "f64"),
        ("8", "bf16"),
        ("8", "bf16"),
    ]


@pytest.mark.parametrize("element", ["i8", "i16", "i32"])
@pytest.mark.parametrize(
    ("length", "flags"),
    [(1025, ()), (4093, ()), (32003, ()), (37, TINY_TILES), (127, TINY_TILES), (1001, TINY_TILES)],
)
def test_odd_rows_are_peeled(launch, rng, element, length, flags):
    t, top, w = tensor("??", element), tensor("?1", element), tensor("?", element)
    body = f"""%r1 = kernel.reduce add %a0 axes = [1] : ({t}) -> {top}
      %r0 = kernel.map %a0, %r1, %a1 : ({t}, {top}, {w}) -> {t} {{
      ^bb0(%x: {element}, %sum: {element}, %k: {element}):
        %0 = arith.subi %x, %sum : {element}
        %1 = arith.xori %0, %k : {element}
        kernel.yield %1 : {element}
      }}"""
    x, k = draw(rng, (17, length), element), draw(rng, length, element)
    found, sums = launch(function([t, w], [t, top], body), x, k, results=2, flags=flags)
    wanted = x.sum(1, x.dtype, keepdims=True)
    np.testing.assert_array_equal(sums, wanted)
    np.testing.assert_array_equal(found, (x - wanted) ^ k)
    if not flags:
        assert "peeled" in describe(launch)


@pytest.mark.parametrize("flags", [(), TINY_TILES], ids=["large", "tiny"])
@pytest.mark.parametrize("distance", [1, 3])
@pytest.mark.parametrize(("shape", "axis"), [((20000,), 0), ((9, 1024), 1), ((600, 8), 0)], ids=str)
def test_a_scan_and_its_shifted_difference_are_one_pass(launch, rng, shape, axis, distance, flags):
    t, count = tensor(shape), shape[axis] - distance
    fewer = tensor([count if d == axis else size for d, size in enumerate(shape)])
    body = f"%r1 = kernel.scan max %a0 axis = {axis} : ({t}) -> {t}\n"
    body += cut("%later", "%r1", shape, axis, distance, count) + cut("%earlier", "%r1", shape, axis, 0, count)  # fmt: skip
    body += f"%r0 = arith.subi %later, %earlier : {fewer}"
    x = draw(rng, shape).cumsum(axis, np.int32) + np.indices(shape, np.int32)[axis]
    found, _ = launch(function([t], [fewer, t], body), x, results=2, flags=flags)
    tops = np.maximum.accumulate(x, axis).swapaxes(0, axis)
    np.testing.assert_array_equal(found.swapaxes(0, axis), tops[distance:] - tops[:count])
    assert len(launch.report["launches"]) == 1


def test_a_scan_between_two_reversals_runs_backwards(launch, rng):
    t = "tensor<5x4000xi32>"
    flip = f"[0, 3999] [5, 4000] [1, -1] : {t} to {t}"
    body = f"""%x = tensor.extract_slice %a0{flip}
      %s = kernel.scan add %x axis = 1 exclusive : ({t}) -> {t}
      %y = tensor.extract_slice %s{flip}
      %r0 = arith.muli %y, %a0 : {t}"""
    x = rng.integers(-99, 99, (5, 4000), np.int32)
    (found,) = launch(function([t], [t], body), x)
    assert np.array_equal(found, (x[:, ::-1].cumsum(1)[:, ::-1] - x) * x)
    assert len(launch.report["launches"]) == 1
    assert "packed," in describe(launch)


def test_a_region_takes_the_order_of_its_memory(launch, rng):
    """The sums by channel of images whose channels come last."""
    given, turned, total = (f"tensor<{s}xi32>" for s in ("6x50x16", "6x16x50", "1x16x1"))
    body = f"""%e = tensor.empty() : {turned}
      %x = linalg.transpose ins(%a0 : {given}) outs(%e : {turned}) permutation = [0, 2, 1]
      %r0 = kernel.reduce add %x axes = [0, 2] : ({turned}) -> {total}"""
    x = rng.integers(-99, 99, (6, 50, 16), np.int32)
    (found,) = launch(function([given], [total], body), x)
    assert np.array_equal(found.ravel(), x.sum((0, 1)))
    assert "over [300, 16], packed," in describe(launch)


def test_a_map_after_a_reshape_stays_with_its_reduction(launch, rng):
    flat, groups, total = (f"tensor<{s}xi32>" for s in ("12x40", "3x4x40", "3x1x1"))
    body = f"""%x = tensor.expand_shape %a0 [[0, 1], [2]] output_shape [3, 4, 40] : {flat} into {groups}
      %m = kernel.reduce max %x axes = [1, 2] : ({groups}) -> {total}
      %d = kernel.map %x, %m : ({groups}, {total}) -> {groups} {{
      ^bb0(%v: i32, %top: i32):
        %0 = arith.subi %v, %top : i32
        kernel.yield %0 : i32
      }}
      %y = tensor.collapse_shape %d [[0, 1], [2]] : {groups} into {flat}
      %r0 = arith.muli %y, %a1 : {flat}"""
    x, w = rng.integers(-99, 99, (2, 12, 40), np.int32)
    (found,) = launch(function([flat, flat], [flat], body), x, w)
    assert np.array_equal(found, (x - x.reshape(3, -1).max(1).repeat(4)[:, None]) * w)
    assert len(launch.report["launches"]) == 1


def test_a_scan_that_is_cut_and_padded_is_shifted(launch, rng):
    t, cut, total = (f"tensor<7x{n}xi32>" for n in (300, 299, 1))
    body = f"""%s = kernel.scan max %a0 axis = 1 : ({t}) -> {t}
      %c = tensor.extract_slice %s[0, 0] [7, 299] [1, 1] : {t} to {cut}
      %five = arith.constant 5 : i32
      %p = tensor.pad %c low[0, 1] high[0, 0] {{
      ^bb0(%i: index, %j: index):
        tensor.yield %five : i32
      }} : {cut} to {t}
      %r0 = kernel.reduce add %p axes = [1] : ({t}) -> {total}"""
    x = rng.integers(-999, 999, (7, 300), np.int32)
    (found,) = launch(function([t], [total], body), x)
    assert np.array_equal(found.ravel(), 5 + np.maximum.accumulate(x, 1)[:, :-1].sum(1))
    assert len(launch.report["launches"]) == 1


def test_a_peeled_row_prefetches_nothing_past_its_end(launch, rng):
    t, total = "tensor<?x?xi64>", "tensor<?x1xi64>"
    body = f"%r0 = kernel.reduce add %a0 axes = [1] : ({t}) -> {total}"
    x = rng.integers(-99, 99, (3, 1025), np.int64)
    tuning = "--tune=tile-threads=32,tile-elements=8,prefetch-bytes=2048,busy-threads=1"
    (found,) = launch(function([t], [total], body), x[:2], flags=[tuning])
    assert np.array_equal(found.ravel(), x[:2].sum(1))
    (found,) = launch(function([t], [total], body), x[:, :1023].copy(), flags=[tuning])
    assert np.array_equal(found.ravel(), x[:, :1023].sum(1))


@pytest.mark.parametrize("columns", [442, 100])
def test_rows_that_are_no_multiple_of_16_bytes_take_shorter_vectors(launch, rng, columns):
    t = tensor((300, columns), "i16")
    x = draw(rng, (300, columns), "i16")
    (found,) = launch(function([t], [t], f"%r0 = kernel.scan add %a0 axis = 0 : ({t}) -> {t}"), x)
    assert np.array_equal(found, x.cumsum(0))
    assert "packed," in describe(launch)
