"""Scans, reductions and compaction, against known values and NumPy."""

import itertools
import re

import numpy as np
import pytest

from harness import EXAMPLES, TINY_TILES, TYPES, function

AFFINE = """{
^bb0(%p0: $, %q0: $, %p1: $, %q1: $):
  %p = arith.muli %p0, %p1 : $
  %m = arith.muli %q0, %p1 : $
  %q = arith.addi %m, %q1 : $
  kernel.yield %p, %q : $, $
}""".replace("$", "i32")


def tensor(shape, element):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def scan(combiner, element, options="", rank=1, axis=0):
    t = tensor("?" * rank, element)
    return function(
        [t], [t], f"%r0 = kernel.scan {combiner} %a0 axis = {axis} {options} : ({t}) -> {t}"
    )


def reduce(combiner, element, rank, axes):
    t, r = (
        tensor("?" * rank, element),
        tensor([1 if d in axes else "?" for d in range(rank)], element),
    )
    return function(
        [t], [r], f"%r0 = kernel.reduce {combiner} %a0 axes = {list(axes)} : ({t}) -> {r}"
    )


@pytest.mark.parametrize(("options", "wanted"), [("", "1,2,6,14"), ("reverse", "35,17,6,2")])
def test_order_is_kept(run, options, wanted):
    t = "tensor<?xi32>"
    body = f"%p, %r0 = kernel.scan %a0, %a1 axis = 0 {options} : ({t}, {t}) -> ({t}, {t}) {AFFINE}"
    program = function([t, t], [t], body.replace("%p, %r0", "%unused, %r0"))
    assert run.text(program, "4xi32=2,3,1,2", "4xi32=1,-1,4,2") == [f"4xi32={wanted}"]


@pytest.mark.parametrize(
    ("combiner", "given", "wanted"),
    [
        ("max", "3xf32=1,nan,5", "3xf32=1,nan,nan"),
        ("min", "3xf64=1,nan,-5", "3xf64=1,nan,nan"),
        ("max", "3xf16=1,nan,5", "3xf16=1,nan,nan"),
        ("logaddexp", "2xf32=-inf,-inf", "2xf32=-inf,-inf"),
        ("logaddexp", "3xf32=inf,inf,1", "3xf32=inf,inf,inf"),
        ("logaddexp", "3xf32=1,nan,inf", "3xf32=1,nan,nan"),
        ("logaddexp", "3xf32=-inf,-inf,2", "3xf32=-inf,-inf,2"),
        ("add", "3xf16=2048,1,1", "3xf16=2048,2048,2050"),
        ("add", "3xbf16=256,1,1", "3xbf16=256,256,258"),
        ("add", "2xf32=-0,-0", "2xf32=-0,-0"),
    ],
)
def test_special_values(run, combiner, given, wanted):
    assert run.text(scan(combiner, given[2 : given.index("=")]), given) == [wanted]


def test_logaddexp_passes_over_minus_infinity(run):
    (found,) = run(scan("logaddexp", "f32"), "4xf32=2,-inf,-inf,1")
    np.testing.assert_allclose(found, [2, 2, 2, 2.3132617], rtol=2e-7)


@pytest.mark.parametrize(("options", "wanted"), [("", "1,2,3,1,2"), ("reverse", "3,2,1,2,1")])
def test_same_heads_serve_both_directions(run, options, wanted):
    t, h = "tensor<?xi32>", "tensor<?xi1>"
    body = f"%r0 = kernel.scan add %a0 axis = 0 {options} heads(%a1) : ({t}, {h}) -> {t}"
    assert run.text(function([t, h], [t], body), "5xi32=1", "5xi1=1,0,0,1,0") == [f"5xi32={wanted}"]


def as_unsigned(operation):
    return lambda x: operation.accumulate(x.view(f"u{x.itemsize}")).view(x.dtype)


NAMED = {
    "add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "logaddexp": np.logaddexp,
}  # fmt: skip


@pytest.mark.parametrize(
    ("combiner", "element"),
    [
        *itertools.product(["and", "or", "xor"], ["i1", "i16"]),
        *itertools.product(["add", "mul", "min", "max", "umin", "umax"], ["i8", "i64"]),
        *itertools.product(["add", "mul", "min", "max", "logaddexp"], ["f16", "f32", "f64"]),
    ],
)
def test_named_combiners_scan_and_have_identities(run, rng, combiner, element):
    dtype = TYPES[element]
    if element.startswith("f"):
        x = (1 + rng.standard_normal(700) / 50).astype(dtype)
        wanted = NAMED[combiner].accumulate(x.astype(np.float64))
    else:
        x = (
            rng.integers(-(2**63), 2**63, 700).astype(dtype)
            if element != "i1"
            else rng.random(700) < 0.7
        )
        x |= dtype(combiner == "mul")
        unsigned = {"umin": as_unsigned(np.minimum), "umax": as_unsigned(np.maximum)}
        wanted = (
            unsigned[combiner](x)
            if combiner in unsigned
            else NAMED[combiner].accumulate(x, dtype=dtype)
        )
    # Exclusive, so that each result has been combined with the identity.
    (found,) = run(scan(combiner, element, "exclusive"), np.append(x, dtype(0)), flags=TINY_TILES)
    if element.startswith("f"):
        np.testing.assert_allclose(
            found[1:], wanted, rtol={"f16": 1e-3, "f32": 1e-5, "f64": 1e-13}[element]
        )
    else:
        np.testing.assert_array_equal(found[1:], wanted)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reverse", ["", "reverse"])
@pytest.mark.parametrize("exclusive", ["", "exclusive"])
def test_segments_start_from_init(run, rng, axis, reverse, exclusive):
    shape = (300, 4) if axis == 0 else (3, 500)
    a, b = (rng.integers(-99, 99, shape, np.int32) | 1 for _ in range(2))
    heads, first = rng.random(shape) < 0.02, b.take([0], axis) * 7
    t, h, line = (
        "tensor<?x?xi32>",
        "tensor<?x?xi1>",
        "tensor<1x?xi32>" if axis == 0 else "tensor<?x1xi32>",
    )
    body = f"""%one = arith.constant 1 : i32
      %unused, %r0 = kernel.scan %a0, %a1 axis = {axis} {exclusive} {reverse} init(%one, %a3) heads(%a2)
          : ({t}, {t}, i32, {line}, {h}) -> ({t}, {t}) {AFFINE}"""
    (found,) = run(function([t, t, h, line], [t], body), a, b, heads, first, flags=TINY_TILES)

    a, b, heads, found = (np.moveaxis(x, axis, 0) for x in (a, b, heads, found))
    state = first = first.ravel()
    for i in reversed(range(len(a))) if reverse else range(len(a)):
        before = state if reverse else np.where(heads[i], first, state)
        state = a[i] * before + b[i]
        np.testing.assert_array_equal(found[i], before if exclusive else state)
        state = np.where(heads[i], first, state) if reverse else state


@pytest.mark.parametrize("axis", [0, 3, 7])
def test_rank_eight_in_fortran_order(run, rng, axis):
    x = np.asfortranarray(rng.integers(-99, 99, (3, 2, 1, 5, 2, 2, 3, 4), np.int16))
    np.testing.assert_array_equal(
        run(scan("add", "i16", rank=8, axis=axis), x)[0], x.cumsum(axis, np.int16)
    )


@pytest.mark.parametrize(
    ("shape", "axis"),
    [(shape, axis) for shape in [(0,), (0, 5), (3, 0, 4)] for axis in range(len(shape))],
)
def test_empty_shapes(run, shape, axis):
    x = np.zeros(shape, np.float32)
    assert run(scan("add", "f32", rank=len(shape), axis=axis), x)[0].shape == shape
    assert run.report["launches"] == []
    (top,) = run(reduce("max", "f32", len(shape), [axis]), x)
    np.testing.assert_array_equal(top, x.max(axis, keepdims=True, initial=-np.inf), strict=True)
    assert all(launch["grid"] > 0 for launch in run.report["launches"])


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (2, 1), (0, 1, 2)])
def test_reduces_over_any_axes(run, rng, axes):
    x = rng.integers(-99, 99, (37, 6, 52), np.int32)
    (total,) = run(reduce("add", "i32", 3, axes), x, flags=TINY_TILES)
    np.testing.assert_array_equal(total, x.sum(axes, np.int32, keepdims=True), strict=True)


def test_argmax_finds_the_first(run, rng):
    x = rng.integers(0, 50, (7, 900)).astype(np.float32)
    body = """%i = kernel.iota %a0 axis = 1 : (tensor<?x?xf32>) -> tensor<?x?xi64>
      %top, %r0 = kernel.reduce %a0, %i axes = [1]
          : (tensor<?x?xf32>, tensor<?x?xi64>) -> (tensor<?x1xf32>, tensor<?x1xi64>) {
      ^bb0(%v0: f32, %i0: i64, %v1: f32, %i1: i64):
        %later = arith.cmpf ogt, %v1, %v0 : f32
        %v = arith.select %later, %v1, %v0 : f32
        %at = arith.select %later, %i1, %i0 : i64
        kernel.yield %v, %at : f32, i64
      }"""
    program = function(["tensor<?x?xf32>"], ["tensor<?x1xi64>"], body)
    np.testing.assert_array_equal(run(program, x, flags=TINY_TILES)[0], x.argmax(1, keepdims=True))
    assert "has no elements here; give it init" in run.error(program, "7x0xf32=")


def test_welford_over_two_axes(run, rng):
    x = 1000 + rng.standard_normal((30, 3, 50))
    r = "tensor<1x?x1xf64>"
    body = f"""%one = arith.constant 1.0 : f64
      %zero = arith.constant 0.0 : f64
      %count, %r0, %r1 = kernel.reduce %one, %a0, %zero axes = [0, 2] : (f64, tensor<?x?x?xf64>, f64) -> ({r}, {r}, {r}) {{
      ^bb0(%n0: f64, %m0: f64, %s0: f64, %n1: f64, %m1: f64, %s1: f64):
        %n = arith.addf %n0, %n1 : f64
        %d = arith.subf %m1, %m0 : f64
        %share = arith.divf %n1, %n : f64
        %step = arith.mulf %d, %share : f64
        %m = arith.addf %m0, %step : f64
        %0 = arith.mulf %d, %step : f64
        %1 = arith.mulf %0, %n0 : f64
        %2 = arith.addf %s0, %s1 : f64
        %s = arith.addf %2, %1 : f64
        kernel.yield %n, %m, %s : f64, f64, f64
      }}"""
    mean, squares = run(
        function(["tensor<?x?x?xf64>"], [r, r], body), x, results=2, flags=TINY_TILES
    )
    np.testing.assert_allclose(mean.ravel(), x.mean((0, 2)), rtol=1e-13)
    np.testing.assert_allclose(squares.ravel() / 1500, x.var((0, 2)), rtol=1e-10)


@pytest.mark.parametrize("length", [0, 1, 1000])
def test_compacts_several_operands_and_fills(run, rng, length):
    rows, ids, keep = (
        rng.random((length, 3)),
        np.arange(length, dtype=np.int16),
        rng.random(length) < 0.4,
    )
    m, v = "tensor<?x3xf64>", "tensor<?xi16>"
    body = f"""%r0, %r1, %r2 = kernel.compact %a0, %a1 mask(%a2) fill(%a3, %a4)
        : ({m}, {v}, tensor<?xi1>, f64, i16) -> ({m}, {v}, tensor<i64>)"""
    program = function([m, v, "tensor<?xi1>", "f64", "i16"], [m, v, "tensor<i64>"], body)
    kept_rows, kept_ids, count = run(
        program, rows, ids, keep, "f64=9", "i16=-1", results=3, flags=TINY_TILES
    )
    assert count == keep.sum()
    np.testing.assert_array_equal(
        kept_rows, np.pad(rows[keep], [(0, length - count), (0, 0)], constant_values=9)
    )
    np.testing.assert_array_equal(
        kept_ids, np.pad(ids[keep], (0, length - count), constant_values=-1)
    )


def test_widest_state(run, rng):
    t, width = "tensor<?x?xi64>", 64
    inputs = [rng.integers(-99, 99, (70, 8)) for _ in range(width)]
    names = [", ".join(f"%{prefix}{i}" for i in range(width)) for prefix in "ra"]
    types = ", ".join([t] * width)
    body = f"{names[0]} = kernel.scan add {names[1]} axis = 0 : ({types}) -> ({types})"
    found = run(function([t] * width, [t] * width, body), *inputs, results=width)
    np.testing.assert_array_equal(found, np.cumsum(inputs, 1))


@pytest.mark.parametrize(
    ("shape", "flags", "schedules"),
    [
        ((6, 100), [], ["row"]),
        ((6, 1000), TINY_TILES, ["row"]),
        ((6, 1100), [*TINY_TILES, "--tune=busy-threads=64"], ["walk"]),
        ((2, 1100), TINY_TILES, ["look-back", "look-back", "pointwise"]),
    ],
)
def test_one_program_takes_the_fewest_launches_for_each_shape(launch, rng, shape, flags, schedules):
    x = rng.standard_normal(shape, np.float32)
    (found,) = launch(EXAMPLES / "softmax.mlir", x, flags=flags)
    np.testing.assert_allclose(found, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    launch.assert_launches(*schedules)


@pytest.mark.parametrize(
    ("flags", "schedules"),
    [
        ([], ["row"]),
        (TINY_TILES, ["row"]),
        ([*TINY_TILES, "--tune=tile-blocks=1"], ["look-back"] * 2),
    ],
)
def test_forward_then_backward(launch, rng, flags, schedules):
    t, x = "tensor<?xi32>", rng.integers(-9, 9, 1001, np.int32)
    body = f"""%s = kernel.scan add %a0 axis = 0 : ({t}) -> {t}
      %r0 = kernel.scan min %s axis = 0 reverse : ({t}) -> {t}"""
    (found,) = launch(function([t], [t], body), x, flags=flags)
    np.testing.assert_array_equal(found, np.minimum.accumulate(x.cumsum()[::-1])[::-1])
    launch.assert_launches(*schedules)


def test_last_element_of_a_scan_needs_no_temporary(launch):
    body = """%s = kernel.scan add %a0 axis = 0 : (tensor<100000xi32>) -> tensor<100000xi32>
      %r0 = tensor.extract_slice %s[99999] [1] [1] : tensor<100000xi32> to tensor<i32>"""
    assert launch.text(function(["tensor<100000xi32>"], ["tensor<i32>"], body), "100000xi32=2") == [
        "i32=200000"
    ]
    launch.assert_launches("look-back")
    assert launch.report["scratch_bytes"] < 2000


def test_temporaries_share_scratch_by_lifetime(launch):
    t = "tensor<64x64xi32>"
    names = ["%a0", *(f"%s{i}" for i in range(7)), "%r0"]
    body = "\n".join(
        f"{names[i + 1]} = kernel.scan add {names[i]} axis = {i % 2} : ({t}) -> {t}"
        for i in range(8)
    )
    wanted = x = np.ones((64, 64), np.int32)
    for i in range(8):
        wanted = wanted.cumsum(i % 2, np.int32)
    np.testing.assert_array_equal(launch(function([t], [t], body), x)[0], wanted)
    # Seven temporaries, of which two are alive at once.
    assert 2 * x.nbytes <= launch.report["scratch_bytes"] < 3 * x.nbytes


def test_a_combiner_that_is_not_associative_is_refused_with_values_that_show_it(run):
    t = "tensor<?xf32>"
    body = f"""%r0 = kernel.scan %a0 axis = 0 {{}}: ({t}) -> {t} {{{{
    ^bb0(%a: f32, %b: f32):
      %old = arith.constant 0.9 : f32
      %new = arith.constant 0.1 : f32
      %0 = arith.mulf %a, %old : f32
      %1 = arith.mulf %b, %new : f32
      %2 = arith.addf %0, %1 : f32
      kernel.yield %2 : f32
    }}}}"""
    message = run.error(function([t], [t], body.format("")), "5xf32=1,-2,3,1,-4")
    assert message.startswith("program.mlir:2:7: error: this combiner is not associative")
    a, b, c, left, right = map(float, re.findall(r"= (-?[\d.]+)", message))
    assert left == pytest.approx(0.81 * a + 0.09 * b + 0.1 * c, abs=1e-5)
    assert right == pytest.approx(0.9 * a + 0.09 * b + 0.01 * c, abs=1e-5)
    assert abs(left - right) > 0.01
    # It is associative on equal values.
    (promised,) = run(function([t], [t], body.format("associative ")), "5xf32=2")
    np.testing.assert_allclose(promised, 2, rtol=1e-6)


@pytest.mark.parametrize("name", ["min", "max"])
@pytest.mark.parametrize("element", ["i8", "i16", "i32"])
def test_extremes_of_negated_integers(run, rng, name, element):
    t, r = tensor([9, 1000], element), tensor([9, 1], element)
    body = f"""%zero = arith.constant dense<0> : {t}
    %negated = arith.subi %zero, %a0 : {t}
    %r0 = kernel.reduce {name} %negated axes = [1] : ({t}) -> {r}
    %inner = arith.{name}si %a1, %negated : {t}
    %r1 = arith.{name}si %inner, %a2 : {t}"""
    limits = np.iinfo(TYPES[element])
    x, y, z = rng.integers(limits.min, limits.max, (3, 9, 1000), limits.dtype, endpoint=True)
    x[::2] = abs(x[::2] // 2)
    total, each = run(function([t] * 3, [r, t], body), x, y, z, results=2)
    choose = getattr(np, name)
    np.testing.assert_array_equal(total, choose(-x, 1, keepdims=True))
    np.testing.assert_array_equal(each, choose([-x, y, z], 0))
