"""The upstream views, against NumPy, and the checks on shapes."""

import numpy as np
import pytest

from harness import function

M = "tensor<?x?xi32>"
SIZES = f"""%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %a0, %c0 : {M}
  %columns = tensor.dim %a0, %c1 : {M}
"""

VIEWS = {
    "slice": (
        f"""%n = arith.subi %columns, %a1 : index
        %r0 = tensor.extract_slice %x[1, %a1] [2, %n] [3, 1] : {M} to tensor<2x?xi32>""",
        "tensor<2x?xi32>",
        lambda x: x[1:5:3, 4:],
    ),
    "flipped_row": (
        f"""%last = arith.subi %columns, %c1 : index
        %r0 = tensor.extract_slice %x[%a1, %last] [1, %columns] [1, -1] : {M} to tensor<?xi32>""",
        "tensor<?xi32>",
        lambda x: x[4, ::-1],
    ),
    "collapse": (
        f"%r0 = tensor.collapse_shape %x [[0, 1]] : {M} into tensor<?xi32>",
        "tensor<?xi32>",
        np.ravel,
    ),
    "expand": (
        f"""%n = arith.divsi %columns, %a1 : index
        %r0 = tensor.expand_shape %x [[0], [1, 2]] output_shape [%rows, %n, %a1] : {M} into tensor<?x?x?xi32>""",
        "tensor<?x?x?xi32>",
        lambda x: x.reshape(6, -1, 4),
    ),
    "pad": (
        f"""%r0 = tensor.pad %x low[1, %a1] high[%a1, 0] {{
        ^bb0(%i: index, %j: index):
          %v = arith.index_cast %j : index to i32
          tensor.yield %v : i32
        }} : {M} to {M}""",
        M,
        lambda x: np.where(
            np.pad(x == x, [(1, 4), (4, 0)]), np.pad(x, [(1, 4), (4, 0)]), np.arange(24)
        ),
    ),
    "concat": (
        f"""%seven = arith.constant 7 : i32
        %s = tensor.splat %seven[%rows, %a1] : {M}
        %r0 = tensor.concat dim(1) %x, %s, %x : ({M}, {M}, {M}) -> {M}""",
        M,
        lambda x: np.hstack([x, np.full((6, 4), 7), x]),
    ),
    "transpose": (
        f"""%e = tensor.empty(%columns, %rows) : {M}
        %r0 = linalg.transpose ins(%x : {M}) outs(%e : {M}) permutation = [1, 0]""",
        M,
        np.transpose,
    ),
    "broadcast": (
        f"""%e = tensor.empty(%rows, %a1, %columns) : tensor<?x?x?xi32>
        %r0 = linalg.broadcast ins(%x : {M}) outs(%e : tensor<?x?x?xi32>) dimensions = [1]""",
        "tensor<?x?x?xi32>",
        lambda x: x[:, None].repeat(4, 1),
    ),
    "cast": (f"%r0 = tensor.cast %x : {M} to tensor<6x20xi32>", "tensor<6x20xi32>", np.copy),
}


def make_program(name, source=f"%x = arith.addi %a0, %a0 : {M}"):
    body, result, _ = VIEWS[name]
    return function([M, "index"], [result], f"{SIZES}{source}\n{body}")


@pytest.mark.parametrize("name", VIEWS)
def test_view_of_a_map_is_one_launch(run, rng, name):
    x = rng.integers(-99, 99, (6, 20), np.int32)
    np.testing.assert_array_equal(run(make_program(name), x, "index=4")[0], VIEWS[name][2](2 * x))
    run.assert_launches("pointwise")


@pytest.mark.parametrize("name", VIEWS)
def test_view_of_a_scan(run, rng, name):
    x = rng.integers(-99, 99, (6, 20), np.int32)
    (found,) = run(
        make_program(name, f"%x = kernel.scan add %a0 axis = 1 : ({M}) -> {M}"), x, "index=4"
    )
    np.testing.assert_array_equal(found, VIEWS[name][2](x.cumsum(1)))
    if name in ("slice", "collapse", "expand", "transpose", "cast"):
        run.assert_launches("row")


@pytest.mark.parametrize(
    ("name", "shape", "index", "message"),
    [
        (
            "slice",
            "4x20",
            4,
            "8:15: error: a slice with offset 1, size 2 and stride 3 does not fit dimension 0, of size 4",
        ),
        (
            "slice",
            "6x20",
            21,
            "a slice with offset 21, size -1 and stride 1 does not fit dimension 1",
        ),
        (
            "slice",
            "6x20",
            -1,
            "a slice with offset -1, size 21 and stride 1 does not fit dimension 1",
        ),
        ("expand", "6x20", 3, "a dimension of size 20 cannot expand to sizes whose product is 18"),
        ("pad", "6x20", -1, "the padding is 1 and -1; each must be 0 or more"),
        ("broadcast", "6x20", -2, "sizes must be 0 or more"),
        ("broadcast", "6x20", 2**62, "the limit of 2^48 elements"),
        ("cast", "6x21", 0, "dimension 1 has size 21, but its type says 20"),
    ],
)
def test_views_that_do_not_fit_are_refused(run, name, shape, index, message):
    assert message in run.error(make_program(name), f"{shape}xi32=1", f"index={index}")


def test_static_one_broadcasts_and_dynamic_one_does_not(run):
    def add(other):
        body = f"""%r0 = kernel.map %a0, %a1 : ({M}, {other}) -> {M} {{
        ^bb0(%x: i32, %y: i32):
          %s = arith.addi %x, %y : i32
          kernel.yield %s : i32
        }}"""
        return function([M, other], [M], body)

    assert run.text(add("tensor<?x1xi32>"), "2x2xi32=1", "2x1xi32=10,20") == ["2x2xi32=11,11,21,21"]
    assert run.text(add("tensor<?xi32>"), "2x2xi32=1", "2xi32=10,20") == ["2x2xi32=11,21,11,21"]
    assert (
        "program.mlir:2:7: error: operands 0 and 1 have sizes 2 and 1 in dimension 1"
        in run.error(add(M), "2x2xi32=1", "2x1xi32=1")
    )


def test_sizes_follow_signed_arithmetic_on_narrow_scalars(run):
    body = """%c = arith.constant -4 : i8
      %up = arith.ceildivsi %a0, %c : i8
      %down = arith.floordivsi %a0, %c : i8
      %both = arith.muli %up, %down : i8
      %least = arith.minsi %both, %a1 : i8
      %n = arith.index_cast %least : i8 to index
      %r0 = tensor.splat %a0[%n] : tensor<?xi8>"""
    program = function(["i8", "i8"], ["tensor<?xi8>"], body)
    assert run(program, "i8=-9", "i8=100")[0].tolist() == [-9] * 6
    assert run(program, "i8=13", "i8=100")[0].tolist() == [13] * 12
    assert run(program, "i8=13", "i8=5")[0].tolist() == [13] * 5


def test_flip_of_a_collapse_divides_negative_indices(run):
    body = """%flat = tensor.collapse_shape %a0 [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
      %r0 = tensor.extract_slice %flat[3] [4] [-1] : tensor<6xi32> to tensor<4xi32>"""
    x = np.asfortranarray(np.arange(6, dtype=np.int32).reshape(2, 3))
    assert run.text(function(["tensor<2x3xi32>"], ["tensor<4xi32>"], body), x) == ["4xi32=3,2,1,0"]


def test_long_chains_of_views_compile(run):
    """Index expressions would double with each round, were they not cut."""
    v, rounds = "tensor<30xi32>", 40
    names = ["%a0", *(f"%x{i}" for i in range(1, rounds)), "%r0"]
    body = "%e = tensor.empty() : tensor<6x5xi32>\n" + "".join(
        f"""%m{i} = tensor.expand_shape {names[i]} [[0, 1]] output_shape [5, 6] : {v} into tensor<5x6xi32>
        %t{i} = linalg.transpose ins(%m{i} : tensor<5x6xi32>) outs(%e : tensor<6x5xi32>) permutation = [1, 0]
        %f{i} = tensor.collapse_shape %t{i} [[0, 1]] : tensor<6x5xi32> into {v}
        %d{i} = tensor.concat dim(0) %f{i}, %f{i} : ({v}, {v}) -> tensor<60xi32>
        {names[i + 1]} = tensor.extract_slice %d{i}[%a1] [30] [1] : tensor<60xi32> to {v}
        """
        for i in range(rounds)
    )
    wanted = x = np.arange(30, dtype=np.int32)
    for _ in range(rounds):
        wanted = np.roll(wanted.reshape(5, 6).T.ravel(), -7)
    np.testing.assert_array_equal(run(function([v, "index"], [v], body), x, "index=7")[0], wanted)
