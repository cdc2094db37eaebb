"""Gathers and scatters, against NumPy."""

import numpy as np
import pytest

from harness import TINY_TILES, TYPES, function

UFUNCS = {
    "add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum, "umin": np.minimum,
    "umax": np.maximum, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip


def gather(source, indices, result, axis):
    body = f"%r0 = kernel.gather %a0 at(%a1) axis = {axis} : ({source}, {indices}) -> {result}"
    return function([source, indices], [result], body)


def scatter(values, base, indices, combiner="", axis=0, alias=""):
    body = f"%r0 = kernel.scatter {combiner} %a0 into(%a1) at(%a2) axis = {axis} : ({values}, {base}, {indices}) -> {base}"
    return function([values, base + alias, indices], [base], body)


def wild(name):
    """Indices that wrap into range if any step of the address is too narrow, and two that are in."""
    limits = np.iinfo(TYPES[name])
    powers = [sign * 2**bits + 1 for bits in (8, 16, 30, 32, 61, 62) for sign in (1, -1)]
    inside = [p for p in powers if limits.min <= p <= limits.max]
    return np.array([3, 0, -1, 5, limits.min, limits.max, *inside], TYPES[name])


@pytest.mark.parametrize("name", ["i8", "i16", "i32", "i64"])
def test_no_index_reaches_outside(run, name):
    x, at = np.arange(1, 41, dtype=np.int64).reshape(5, 8), wild(name)[:, None]
    rows, places = "tensor<?x?xi64>", f"tensor<?x1x{name}>"
    (taken,) = run(gather(rows, places, rows, 0), x, at)
    assert np.array_equal(taken[:2], x[[3, 0]]) and not taken[2:].any()
    for combiner in ("", "add"):
        (put,) = run(scatter(rows, rows, places, combiner), taken + (taken == 0), 0 * x, at)
        assert np.array_equal(put, x * np.isin(np.arange(5), [0, 3])[:, None])


def test_nothing_is_in_range_of_an_empty_tensor(run):
    t = "tensor<?xi32>"
    assert run.text(gather(t, t, t, 0), "0xi32=", "2xi32=0,1") == ["2xi32=0,0"]
    assert run.text(scatter(t, t, t), "2xi32=7", "0xi32=", "2xi32=0,1") == ["0xi32="]
    assert run.text(scatter(t, t, t), "0xi32=", "2xi32=4,5", "0xi32=") == ["2xi32=4,5"]


@pytest.mark.parametrize("axis", [0, 1])
def test_gather_takes_along_an_axis(run, rng, axis):
    x, shape = rng.standard_normal((37, 50), np.float32), [37, 50]
    shape[axis] = 300
    at = rng.integers(0, 37, shape, np.int32)
    t = "tensor<?x?xf32>"
    (found,) = run(gather(t, "tensor<?x?xi32>", t, axis), x, at)
    assert np.array_equal(found, np.take_along_axis(x, at, axis))
    run.assert_launches("pointwise")


@pytest.mark.parametrize("name", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("combiner", UFUNCS)
def test_integers_combine_at_equal_indices(run, rng, name, combiner):
    values, base = (rng.integers(-128, 128, n, TYPES[name]) | 1 for n in (400, 101))
    at, t = rng.integers(0, 101, 400, np.int32), f"tensor<?x{name}>"
    (found,) = run(scatter(t, t, "tensor<?xi32>", combiner), values, base, at)
    kind = f"u{base.itemsize}" if combiner[0] == "u" else base.dtype
    UFUNCS[combiner].at(base.view(kind), at, values.view(kind))
    assert np.array_equal(found, base)


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
@pytest.mark.parametrize("combiner", ["min", "max"])
def test_floats_combine_with_nan_and_infinities(run, rng, name, combiner):
    values, base = (rng.standard_normal(n).astype(TYPES[name]) for n in (300, 101))
    values[:4] = base[:4] = np.nan, -np.nan, np.inf, -np.inf
    at, t = rng.integers(0, 101, 300, np.int32), f"tensor<?x{name}>"
    (found,) = run(scatter(t, t, "tensor<?xi32>", combiner), values, base, at)
    with np.errstate(invalid="ignore"):
        UFUNCS[combiner].at(base, at, values)
    np.testing.assert_array_equal(found, base)


def test_scan_and_scatter_by_its_result_are_one_kernel(launch, rng):
    t = "tensor<?xi32>"
    body = f"""%at = kernel.scan add %a0 axis = 0 : ({t}) -> {t}
      %r0 = kernel.scatter %a0 into(%a1) at(%at) axis = 0 unique : ({t}, {t}, {t}) -> {t}"""
    steps, base = rng.integers(1, 4, 5000, np.int32), np.full(16000, -1, np.int32)
    (found,) = launch(function([t, t], [t], body), steps, base, flags=TINY_TILES)
    base[steps.cumsum()] = steps
    assert np.array_equal(found, base)
    # The first copies the base.
    launch.assert_launches("pointwise", "look-back")


def test_the_last_of_many_rows_at_one_index_wins(run):
    t, i = "tensor<?x?xi32>", "tensor<?x1xi32>"
    rows = np.repeat(np.arange(3000, dtype=np.int32)[:, None], 3, 1)
    (found,) = run(scatter(t, t, i), rows, "2x3xi32=-1", "3000x1xi32=0")
    assert found.tolist() == [[2999] * 3, [-1] * 3]


@pytest.mark.parametrize("shape", [(700, 5), (700, 1), (1, 5), (1, 1)])
@pytest.mark.parametrize("alias", ["", " {kernel.alias = 0}"])
def test_the_later_value_wins_however_indices_broadcast(run, rng, shape, alias):
    t, i = "tensor<?x?xf32>", f"tensor<{'x'.join('?' if n > 1 else '1' for n in shape)}xi8>"
    values, base = rng.random((700, 5), np.float32), np.zeros((9, 5), np.float32)
    at = rng.integers(-1, 10, shape, np.int8) if shape[0] > 1 else np.full(shape, 3, np.int8)
    (found,) = run(scatter(t, t, i, alias=alias), values, base, at, flags=TINY_TILES)
    for (row, column), to in np.ndenumerate(np.broadcast_to(at, values.shape)):
        if 0 <= to < 9:
            base[to, column] = values[row, column]
    assert np.array_equal(found, base)


def test_scatter_in_place_may_read_its_own_base(run, rng):
    t = "tensor<?xi32>"
    body = f"%r0 = kernel.scatter %a0 into(%a0) at(%a1) axis = 0 : ({t}, {t}, {t}) -> {t}"
    x, at = np.arange(5000, dtype=np.int32), rng.permutation(5000).astype(np.int32)
    program = function([t + " {kernel.alias = 0}", t], [t], body)
    assert np.array_equal(run(program, x, at)[0], np.argsort(at))


def test_scatter_in_place_does_not_copy_its_base(launch):
    t = "tensor<?xi32>"
    program = scatter(t, t, t, "add", alias=" {kernel.alias = 0}")
    assert launch.text(program, "2xi32=5", "3xi32=1", "2xi32=2") == ["3xi32=1,1,11"]
    assert len(launch.report["launches"]) == 1


def test_sizes_that_must_agree_are_checked(run):
    t = "tensor<?xi32>"
    assert "must be equal" in run.error(scatter(t, t, t), "2xi32=1", "5xi32=0", "3xi32=1")


@pytest.mark.parametrize("index", [-(2**40), 2**40])
def test_a_single_index_far_out_of_range_scatters_nothing(run, index):
    t, one = "tensor<3xi32>", "tensor<1xi64>"
    body = f"%r0 = kernel.scatter add %a2 into(%a0) at(%a1) axis = 0 : (i32, {t}, {one}) -> {t}"
    found = run.text(function([t, one, "i32"], [t], body), "3xi32=1,2,3", f"1xi64={index}", "i32=7")
    assert found == ["3xi32=1,2,3"]
