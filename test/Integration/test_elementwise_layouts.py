"""The tiles of elementwise regions whose operands are odd, shifted, shared or transposed."""

import numpy as np
import pytest

from harness import TYPES, function
from test_accesses import cut, draw, tensor
from test_schedules import describe


def combine(shape, element, **operands):
    """%r0 is the sum of the operands, each times its number, so that their order matters."""
    types = ", ".join(tensor(each, element) for each in operands.values())
    steps = [f"%s0 = arith.constant 0 : {element}"]
    for i in range(len(operands)):
        steps += [
            f"%c{i} = arith.constant {i + 1} : {element}",
            f"%p{i} = arith.muli %x{i}, %c{i} : {element}",
            f"%s{i + 1} = arith.addi %s{i}, %p{i} : {element}",
        ]
    given = ", ".join(f"%x{i}: {element}" for i in range(len(operands)))
    names, body = ", ".join(f"%{name}" for name in operands), "\n".join(steps)
    return f"""%r0 = kernel.map {names} : ({types}) -> {tensor(shape, element)} {{
      ^bb0({given}):
        {body}
        kernel.yield %s{len(operands)} : {element}
      }}"""


def pad(name, source, shape, low, high, element):
    padded = [sum(each) for each in zip(shape, low, high, strict=True)]
    indices = ", ".join(f"%i{d}: index" for d in range(len(shape)))
    return f"""{name}_fill = arith.constant 5 : {element}
      {name} = tensor.pad {source} low{list(low)} high{list(high)} {{
      ^bb0({indices}):
        tensor.yield {name}_fill : {element}
      }} : {tensor(shape, element)} to {tensor(padded, element)}\n"""


@pytest.mark.parametrize("element", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("shape", [(67, 45), (3, 33, 41), (2, 17, 64)], ids=str)
def test_odd_sizes_are_transposed_through_shared_memory(launch, rng, element, is_known, shape):
    turned, n = (*shape[:-2], shape[-1], shape[-2]), len(shape) - 2
    own, its = (each if is_known else "?" * len(each) for each in (shape, turned))
    t, u = tensor(own, element), tensor(its, element)
    body = f"""%b = linalg.transpose ins(%a1 : {u}) outs(%a0 : {t}) permutation = {[*range(n), n + 1, n]}
      %r0 = arith.subi %a0, %b : {t}"""
    a, b = draw(rng, shape, element), draw(rng, turned, element)
    (found,) = launch(function([t, u], [t], body), a, b)
    np.testing.assert_array_equal(found, a - b.swapaxes(-1, -2))
    has_vectors = is_known and shape[-1] % 2 == 0
    assert describe(launch).endswith("tiles of 128 x 32") != has_vectors


@pytest.mark.parametrize("element", ["i8", "i16", "i32"])
@pytest.mark.parametrize("shape", [(196, 32), (32, 196), (1089, 24), (24, 1089), (50, 6)], ids=str)
def test_a_side_that_a_size_cuts_short_leaves_the_other_its_vectors(launch, rng, element, shape):
    t, u = tensor((3, *shape), element), tensor((3, *shape[::-1]), element)
    body = f"""%b = linalg.transpose ins(%a1 : {u}) outs(%a0 : {t}) permutation = [0, 2, 1]
      %r0 = arith.subi %a0, %b : {t}"""
    a, b = draw(rng, (3, *shape), element), draw(rng, (3, *shape[::-1]), element)
    (found,) = launch(function([t, u], [t], body), a, b)
    np.testing.assert_array_equal(found, a - b.swapaxes(1, 2))
    assert "packed" in describe(launch)


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("most", [0, 1024])
def test_offsets_are_right_in_32_bits_and_in_64(launch, rng, is_known, most):
    shape, row = (5, 37, 24), (5, 1, 24)
    own, its = (shape, row) if is_known else ("???", "?1?")
    x, y = draw(rng, shape), draw(rng, row)
    program = function(
        [tensor(own), tensor(its)], [tensor(own)], combine(own, "i32", a0=own, a1=its)
    )
    (found,) = launch(program, x, y, flags=[f"--tune=near-elements={most}"])
    np.testing.assert_array_equal(found, x + 2 * y)


@pytest.mark.parametrize("length", [196, 1024])
def test_a_thread_takes_several_vectors_of_a_row_that_has_many_numbers(launch, rng, length):
    shape, each = (41, length), (41, 1)
    body = combine(shape, "i16", a0=shape, a1=each, a2=each, a3=each)
    x, (a, b, c) = draw(rng, shape, "i16"), draw(rng, (3, *each), "i16")
    types = [tensor(own, "i16") for own in (shape, each, each, each)]
    (found,) = launch(function(types, types[:1], body), x, a, b, c)
    np.testing.assert_array_equal(found, x + 2 * a + 3 * b + 4 * c)
    assert "tiles of 4 x" in describe(launch)


def test_a_padded_operand_is_transposed_as_vectors(launch, rng):
    t, u = tensor((128, 72)), tensor((72, 128))
    body = pad("%p", "%a0", (69, 128), (3, 0), (0, 0), "i32")
    body += f"""%e = tensor.empty() : {t}
      %r0 = linalg.transpose ins(%p : {u}) outs(%e : {t}) permutation = [1, 0]"""
    x = draw(rng, (69, 128))
    (found,) = launch(function([tensor((69, 128))], [t], body), x)
    np.testing.assert_array_equal(found, np.pad(x, ((3, 0), (0, 0)), constant_values=5).T)
    assert "transposed" in describe(launch)


@pytest.mark.parametrize(
    ("element", "how"), [("i8", "staged"), ("i16", "staged"), ("i32", "unaligned")]
)
def test_differences_along_odd_rows(launch, rng, element, how):
    shape, fewer = (9, 1302), (9, 1301)
    body = cut("%a", "%a0", shape, 1, 1, 1301, element) + cut("%b", "%a0", shape, 1, 0, 1301, element)  # fmt: skip
    body += combine(fewer, element, a=fewer, b=fewer)
    x = draw(rng, shape, element)
    (found,) = launch(function([tensor(shape, element)], [tensor(fewer, element)], body), x)
    np.testing.assert_array_equal(found, x[:, 1:] + 2 * x[:, :-1])
    assert how in describe(launch)


@pytest.mark.parametrize("element", ["i8", "i16", "i64"])
def test_odd_rows_that_move_in_step_are_peeled(launch, rng, element):
    body = combine("??", element, a0="??", a1="?1")
    x, shifts = draw(rng, (19, 2051), element), draw(rng, (19, 1), element)
    t = tensor("??", element)
    (found,) = launch(function([t, tensor("?1", element)], [t], body), x, shifts)
    np.testing.assert_array_equal(found, x + 2 * shifts)
    assert "peeled" in describe(launch)


@pytest.mark.parametrize("element", ["i16", "i32"])
@pytest.mark.parametrize("channels", [32, 248])
def test_rows_share_what_is_the_same_down_their_columns(launch, rng, element, channels):
    shape, row = (3, 77, channels), (channels,)
    body = pad("%p", "%a0", shape, (0, 2, 0), (0, 0, 0), element)
    body += cut("%earlier", "%p", (3, 79, channels), 1, 0, 77, element)
    body += combine(shape, element, a0=shape, earlier=shape, a1=row, a2=row, a3=row)
    x, (a, b, c) = draw(rng, shape, element), draw(rng, (3, channels), element)
    types = [tensor(each, element) for each in (shape, row, row, row)]
    (found,) = launch(function(types, types[:1], body), x, a, b, c)
    earlier = np.pad(x, ((0, 0), (2, 0), (0, 0)), constant_values=5)[:, :77]
    np.testing.assert_array_equal(found, x + 2 * earlier + 3 * a + 4 * b + 5 * c)
    assert "tiles of 1 x" not in describe(launch)


@pytest.mark.parametrize("element", ["i8", "i16", "i32"])
@pytest.mark.parametrize("step", [2, 3])
def test_every_other_element_is_loaded_as_vectors(launch, rng, element, step):
    shape, fewer, wider = (21, 48 * step), (21, 48), (21, 48 * step + 2)
    body = pad("%p", "%a0", shape, (0, 1), (0, 1), element)
    for at in range(3):
        body += f"""%w{at} = tensor.extract_slice %p[0, {at}] [21, 48] [1, {step}]
          : {tensor(wider, element)} to {tensor(fewer, element)}\n"""
    body += combine(fewer, element, w0=fewer, w1=fewer, w2=fewer)
    x = draw(rng, shape, element)
    (found,) = launch(function([tensor(shape, element)], [tensor(fewer, element)], body), x)
    padded = np.pad(x, ((0, 0), (1, 1)), constant_values=5)
    wanted = sum((at + 1) * padded[:, at::step][:, :48] for at in range(3))
    np.testing.assert_array_equal(found, wanted.astype(TYPES[element]))
    assert ("covered" in describe(launch)) == (2 * step * x.itemsize <= 16)


def test_a_join_of_expensive_parts_stores_each_where_it_is_made(launch, rng):
    half, whole = tensor((50, 64)), tensor((50, 128))
    body = f"%v0 = arith.addi %a0, %a0 : {half}\n"
    body += "".join(f"%v{i + 1} = arith.addi %v{i}, %a0 : {half}\n" for i in range(12))
    body += f"%r0 = tensor.concat dim(1) %v12, %v3 : ({half}, {half}) -> {whole}"
    x = draw(rng, (50, 64))
    (found,) = launch(function([half], [whole], body), x)
    np.testing.assert_array_equal(found, np.hstack([14 * x, 5 * x]))
    assert "over [50, 64]" in describe(launch)
