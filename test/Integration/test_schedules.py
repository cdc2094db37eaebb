"""The tiles that the rules choose at their true sizes, and those that options ask for."""

import re

import numpy as np
import pytest

from harness import EXAMPLES, TINY_TILES, TYPES, from_bf16, function, to_bf16, tool


def describe(launch, flags=()):
    """What --explain says of the kernel that ran."""
    text = tool("kernel-compile", launch.folder / "program.mlir", "--explain", *flags).stdout
    (ran,) = launch.report["launches"]
    return re.search(rf"{ran['kernel']}: (.*?);", text)[1]


def scan(element, rank, axis, options=""):
    t = f"tensor<{'?x' * rank}{element}>"
    return function([t], [t], f"%r0 = kernel.scan add %a0 axis = {axis} {options} : ({t}) -> {t}")


def check_sum(launch, rng, element, shape, axis, options="", flags=()):
    x = rng.integers(-3, 4, shape).astype(TYPES[element])
    (found,) = launch(scan(element, len(shape), axis, options), x, flags=flags)
    turn = (lambda y: np.flip(y, axis)) if "reverse" in options else (lambda y: y)
    wanted = turn(turn(x).cumsum(axis, x.dtype))
    np.testing.assert_array_equal(found, wanted - x if "exclusive" in options else wanted)


@pytest.mark.parametrize("options", ["", "exclusive reverse"])
@pytest.mark.parametrize("element", ["i8", "i16", "f32", "f64"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 50021), 1), ((9, 1501), 1), ((40001, 3), 0), ((2, 9001, 2), 1), ((3001, 31), 0)],
    ids=str,
)
def test_odd_rows_and_few_columns_are_staged(launch, rng, element, shape, axis, options):
    check_sum(launch, rng, element, shape, axis, options)
    assert "staged" in describe(launch)


@pytest.mark.parametrize("options", ["", "reverse"])
@pytest.mark.parametrize("static", [False, True], ids=["dynamic", "static"])
@pytest.mark.parametrize("columns", [33, 36, 47, 50, 63])
def test_a_staged_thread_may_hold_several_columns(launch, rng, columns, static, options):
    """With a view of each kind: for each element, each row and each column."""
    rows = 60000 // columns | 1
    sizes = (rows, columns) if static else ("?", "?")
    shapes = sizes, sizes[:1], sizes[1:], (1, sizes[1])
    t, by_row, by_column, total = (f"tensor<{'x'.join(map(str, shape))}xi16>" for shape in shapes)
    body = f"""%b = linalg.broadcast ins(%a1 : {by_row}) outs(%a0 : {t}) dimensions = [1]
      %c = linalg.broadcast ins(%a2 : {by_column}) outs(%a0 : {t}) dimensions = [0]
      %p = arith.muli %a0, %b : {t}
      %q = arith.addi %p, %c : {t}
      %r0 = kernel.scan add %q axis = 0 {options} : ({t}) -> {t}
      %r1 = kernel.reduce add %q axes = [0] : ({t}) -> {total}"""
    x, b, c = (rng.integers(-9, 9, n, np.int16) for n in ((rows, columns), rows, columns))
    program = function([t, by_row, by_column], [t, total], body)
    sums, totals = launch(program, x, b, c, results=2)
    q, order = x * b[:, None] + c, slice(None, None, -1 if options else 1)
    np.testing.assert_array_equal(sums, q[order].cumsum(0, q.dtype)[order])
    np.testing.assert_array_equal(totals, q.sum(0, q.dtype, keepdims=True))
    assert "staged" in describe(launch)


@pytest.mark.parametrize("options", ["", "exclusive reverse"])
@pytest.mark.parametrize("schedule", ["row", "walk", "look_back"])
@pytest.mark.parametrize(("columns", "lanes"), [(3, 1), (7, 2), (45, 4)])
def test_any_schedule_takes_a_staged_row_in_turns(launch, rng, columns, lanes, schedule, options):
    x = rng.integers(-3, 4, (2, 50 if schedule == "row" else 2001, columns), np.int8)
    t = f"tensor<?x?x{columns}xi8>"
    program = function([t], [t], f"%r0 = kernel.scan add %a0 axis = 1 {options} : ({t}) -> {t}")
    flags = [f"--tune=schedule={schedule},staged=1,threads=64,column-lanes={lanes},run=5"]
    (found,) = launch(program, x, flags=flags)
    wanted = x[:, ::-1].cumsum(1, x.dtype)[:, ::-1] - x if options else x.cumsum(1, x.dtype)
    np.testing.assert_array_equal(found, wanted)
    lines = -(-columns // lanes) * lanes
    assert re.match(rf"{schedule[:3]}.* staged, tiles of {lines} x", describe(launch, flags))


@pytest.mark.parametrize("levels", [1, 2, 3, 4])
@pytest.mark.parametrize("group", [2, 4])
def test_groups_of_groups_keep_their_order(launch, rng, group, levels):
    t = "tensor<?x?xi32>"
    body = f"""%p, %r0 = kernel.scan %a0, %a1 axis = 0 : ({t}, {t}) -> ({t}, {t}) {{
      ^bb0(%f0: i32, %t0: i32, %f1: i32, %t1: i32):
        %f = arith.muli %f0, %f1 : i32
        %carried = arith.muli %t0, %f1 : i32
        %t = arith.addi %carried, %t1 : i32
        kernel.yield %f, %t : i32, i32
      }}"""
    # Odd factors never forget, and there are tiles for several groups at the top.
    factors, wanted = rng.integers(0, 2**31, (2, 2 * 777 + 1, 16), np.int32)
    factors |= 1
    tuning = f"threads=32,columns=1,column-lanes=16,run=1,stripes=1,group={group},levels={levels}"
    flags = [f"--tune=schedule=look_back,{tuning}"]
    (found,) = launch(function([t, t], [t], body), factors, wanted.copy(), flags=flags)
    assert launch.report["launches"][0]["grid"] == 778
    for row in range(1, len(wanted)):
        wanted[row] += wanted[row - 1] * factors[row]
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("element", ["i8", "i16", "f32", "f64"])
@pytest.mark.parametrize("length", [70001, 65536 + 15, 65536 + 513])
def test_a_partial_vector_may_lie_in_any_stripe(launch, rng, element, length):
    check_sum(launch, rng, element, [length], 0)
    assert "packed" in describe(launch)


@pytest.mark.parametrize("element", ["i8", "f32"])
def test_a_long_sum_is_loaded_again_after_its_look_back(launch, rng, element):
    check_sum(launch, rng, element, [2**23 // np.dtype(TYPES[element]).itemsize + 77], 0)
    assert launch.report["launches"][0]["grid"] < 150


@pytest.mark.parametrize("length", [17, 261, 701])
def test_a_walk_of_a_few_known_steps_stops_at_the_end(launch, rng, length):
    """ptxas would unroll it, and get the sign of the length that is left wrong."""
    t, x = f"tensor<5x{length}xi8>", rng.integers(-3, 4, (5, length), np.int8)
    program = function([t], [t], f"%r0 = kernel.scan add %a0 axis = 1 : ({t}) -> {t}")
    flags = ["--tune=schedule=walk,staged=1,threads=64,run=4"]
    (found,) = launch(program, x, flags=flags)
    np.testing.assert_array_equal(found, x.cumsum(1, x.dtype))
    assert re.match("walk .* staged", describe(launch, flags))
    ptx = tool("kernel-compile", "-", "--emit=ptx", *flags, input=program).stdout
    assert '.address_size 64\n.pragma "nounroll";' in ptx


@pytest.mark.parametrize("length", [2, 4, 8])
def test_rows_shorter_than_a_vector_move_whole(launch, rng, length):
    check_sum(launch, rng, "i8", [5001, length], 1)
    assert "packed" in describe(launch)


@pytest.mark.parametrize(("length", "blocks"), [(40000, 4), (100000, 8), (32003, 4)])
def test_a_long_softmax_is_one_launch_of_clusters(launch, rng, length, blocks):
    x = rng.standard_normal((2, length), np.float32)
    (found,) = launch((EXAMPLES / "softmax.mlir").read_text(), x)
    np.testing.assert_allclose(found, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert f"clusters of {blocks}" in describe(launch)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize("flags", [(), TINY_TILES], ids=["large", "tiny"])
def test_compaction_appends_operands_of_every_width(launch, rng, share, flags):
    keep, names = rng.random(20003) < share, ["i1", "i8", "f16", "i64"]
    inputs = [rng.integers(-99, 99, len(keep)).astype(TYPES[name]) for name in names]
    types = [f"tensor<?x{name}>" for name in names]
    body = f"""%r0, %r1, %r2, %r3, %r4 = kernel.compact %a0, %a1, %a2, %a3 mask(%a4)
      : ({", ".join(types)}, tensor<?xi1>) -> ({", ".join(types)}, tensor<i64>)"""
    program = function([*types, "tensor<?xi1>"], [*types, "tensor<i64>"], body)
    *kept, count = launch(program, *inputs, keep, results=5, flags=flags)
    assert count == keep.sum()
    for found, x in zip(kept, inputs, strict=True):
        np.testing.assert_array_equal(found[:count], x[keep])


@pytest.mark.parametrize("dividend", ["%a0", "%ones"])
def test_division_is_exact_over_all_exponents(launch, rng, dividend):
    t, count = "tensor<40000xf32>", 40000
    # Neighbours have like exponents, so that whole groups fall on each side of every limit.
    exponents = rng.integers(0, 256, (2, count // 8), np.uint32).repeat(8, 1)
    bits = rng.integers(0, 2**32, (2, count), np.uint32) & 0x807FFFFF | exponents << 23
    bits[:, ::5] |= 0x7FFFFF
    bits[:, ::41] &= 0xFF800000
    a, b = bits.view(np.float32)
    body = f"%ones = arith.constant dense<1.0> : {t}\n%r0 = arith.divf {dividend}, %a1 : {t}"
    (found,) = launch(function([t, t], [t], body), a, b)
    with np.errstate(all="ignore"):
        wanted = (a if dividend == "%a0" else np.float32(1)) / b
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(*(np.signbit(x[~np.isnan(x)]) for x in (found, wanted)))


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_paired_halves_keep_every_rounding(launch, rng, element):
    t = f"tensor<4096x{element}>"
    encode = to_bf16 if element == "bf16" else np.float16
    decode = from_bf16 if element == "bf16" else np.float64
    a, b = (encode(rng.standard_normal(4096) * 2.0 ** rng.integers(-9, 4, 4096)) for _ in "ab")
    body = f"""%r0 = arith.mulf %a0, %a1 : {t}
      %s = arith.addf %r0, %a0 : {t}
      %r1 = arith.subf %s, %a1 : {t}"""
    product, rest = launch(function([t, t], [t, t], body), a, b, results=2)
    np.testing.assert_array_equal(product, encode(decode(a) * decode(b)))
    wanted = encode(decode(encode(decode(product) + decode(a))) - decode(b))
    np.testing.assert_array_equal(rest, wanted)


def test_logaddexp_keeps_a_tiny_excess_and_survives_large_gaps(launch):
    x = np.array([[0, -30, -31, -200], [-1e30, -500, 80, 80], [1e30, -1e30, 0, 1e30]], np.float32)
    (found,) = launch(EXAMPLES / "logcumsumexp.mlir", x)
    np.testing.assert_allclose(found, np.logaddexp.accumulate(x.astype(float), 1), rtol=3e-6)


@pytest.mark.parametrize(
    ("tuning", "wanted"),
    [
        ("schedule=walk,threads=64,stripes=3", "walk over [n0, n1], packed, tiles of 1 x 768"),
        ("schedule=row,threads=32,blocks=2,stripes=5", "row over [n0, n1], packed, clusters of 2"),
        ("schedule=look_back,threads=32,run=8,stripes=1", "look-back over [n0, n1], packed, tiles of 1 x 256"),
    ],
)  # fmt: skip
def test_options_override_the_rules(launch, rng, tuning, wanted):
    check_sum(launch, rng, "i32", [3, 1200], 1, flags=[f"--tune={tuning}"])
    assert describe(launch, [f"--tune={tuning}"]).startswith(wanted)


def test_the_last_variant_needs_no_cluster():
    source = """
func.func @sums(%x: tensor<100xi32>) -> tensor<100xi32> {
  %y = kernel.scan add %x axis = 0 : (tensor<100xi32>) -> tensor<100xi32>
  return %y : tensor<100xi32>
}"""
    done = tool("kernel-compile", "-", "--explain", "--tune=schedule=row,blocks=2", input=source)
    first, *_, last = (line for line in done.stdout.splitlines() if line.startswith("  variant"))
    assert "clusters of 2" in first
    assert "any strides" in last
    assert "clusters" not in last


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ("schedule=hop", "there is no schedule 'hop'"),
        ("schedule=row,threads=48", "powers of two"),
        ("schedule=row,threads=0,warps=0,lanes=0", "powers of two"),
        ("schedule=row,blocks=16", "a cluster has up to 8 blocks"),
        ("schedule=look_back,group=24", "a group with which"),
        ("schedule=look_back,levels=5", "from 1 to 4 levels"),
        ("schedule=walk,stripes=900", "the tile is too large"),
    ],
)
def test_an_impossible_override_is_refused(tuning, message):
    done = tool("kernel-compile", EXAMPLES / "cumsum_rows.mlir", "--explain", f"--tune={tuning}")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.parametrize("length", [196, 1089, 40])
def test_columns_of_a_known_length_are_centred_by_tall_tiles(launch, rng, length):
    t, row = f"tensor<3x{length}x24xi32>", "tensor<3x1x24xi32>"
    body = f"""%sum = kernel.reduce add %a0 axes = [1] : ({t}) -> {row}
      %r0 = kernel.map %a0, %sum : ({t}, {row}) -> {t} {{
      ^bb0(%x: i32, %s: i32):
        %0 = arith.subi %x, %s : i32
        kernel.yield %0 : i32
      }}"""
    x = rng.integers(-99, 99, (3, length, 24), np.int32)
    (found,) = launch(function([t], [t], body), x, flags=["--tune=busy-threads=1"])
    np.testing.assert_array_equal(found, x - x.sum(1, keepdims=True))
    launch.assert_launches("row")


def test_a_warp_walks_each_of_many_lines_of_an_expensive_scan(launch, rng):
    t = "tensor<?x?xf32>"
    x = rng.normal(size=(5, 2576)).astype(np.float32)
    program = function([t], [t], f"%r0 = kernel.scan logaddexp %a0 axis = 1 : ({t}) -> {t}")
    (found,) = launch(program, x, flags=["--tune=busy-threads=64"])
    np.testing.assert_allclose(found, np.log(np.exp(x.astype(float)).cumsum(1)), atol=2e-6)
    launch.assert_launches("walk")


@pytest.mark.parametrize(
    ("element", "shape", "axis", "wanted"),
    [
        ("f32", (1100, 128), 0, "packed, tiles of 32 x 256"),
        ("f16", (1100, 128), 0, "packed, tiles of 32 x 512"),
        ("f32", (700, 131), 0, "any strides, tiles of 32 x 192"),
        ("f16", (700, 131), 0, "any strides, tiles of 32 x 256"),
        ("f16", (2100, 33), 0, "any strides"),
        ("f32", (3, 8192), 1, "packed"),
        ("f16", (1, 2**21 + 16), 1, "packed, tiles of 1 x 12288"),
    ],
    ids=str,
)
def test_a_state_in_f64_keeps_its_tiles_large(launch, rng, element, shape, axis, wanted):
    t, wide = f"tensor<?x?x{element}>", "tensor<?x?xf32>"
    body = f"""%a = arith.extf %a0 : {t} to {wide}
      %b = arith.extf %a1 : {t} to {wide}
      %p, %h = kernel.scan %a, %b axis = {axis} : ({wide}, {wide}) -> ({wide}, {wide}) {{
      ^bb0(%f0: f32, %t0: f32, %f1: f32, %t1: f32):
        %f = arith.mulf %f0, %f1 : f32
        %carried = arith.mulf %t0, %f1 : f32
        %t = arith.addf %carried, %t1 : f32
        kernel.yield %f, %t : f32, f32
      }}
      %r0 = arith.truncf %h : {wide} to {t}"""
    if element == "f32":
        body = re.sub(r"arith.\w+f (%\w+) : (\S+) to", r"tensor.cast \1 : \2 to", body)
    # With factors of 1 and -1, every order of the sums is exact.
    a, b = rng.choice([-1, 1], shape), rng.integers(-1, 2, shape)
    (found,) = launch(function([t, t], [t], body), *(x.astype(TYPES[element]) for x in (a, b)))
    signs = a.cumprod(axis)
    np.testing.assert_array_equal(found, (signs * (signs * b).cumsum(axis)).astype(found.dtype))
    assert wanted in describe(launch)
