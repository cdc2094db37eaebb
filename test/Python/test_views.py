"""Subscripts, shapes and updates in place, against NumPy."""

import numpy as np
import pytest

import kernelfuse as kf
from places import assert_same

VIEWS = {
    "slices": lambda x: (x[1:], x[:-1, ::2], x[::-1, 1:, -2:], x[:, 7:1:-3], x[..., 100:], x[:2, :99]),
    "indices": lambda x: (x[0], x[-1, :, 2], x[None, ..., None, -1], x[0, 0, 0]),
    "reshapes": lambda x: (x.reshape(-1), x.reshape(x.shape[0], -1), x.reshape(-1, 2, x.shape[2]), x.T.ravel()),
    "ones": lambda x: (np.expand_dims(x, (0, 2)), x[:1].squeeze(0), x[:1, :1, :1].reshape(())),
    "transposes": lambda x: (x.T, x.transpose(1, 0, 2), np.moveaxis(x, 0, -1), x.swapaxes(1, 2)),
    "broadcasts": lambda x: (np.broadcast_to(x[:1], (2, *x.shape)), x[:, :1] + x[0], x[-1:] * x),
    "joins": lambda x: (np.concatenate([x, x[:, 1:] * 2], 1), np.stack([x, -x], 2), np.split(x, 2, 1)),
    "shifts": lambda x: (np.roll(x, 2, 1), np.roll(x, -7), np.flip(x, (0, 2)), np.diff(x, 2, 1)),
    "pads": lambda x: (np.pad(x, 1), np.pad(x, ((0, 0), (2, 0), (0, 3)), constant_values=9)),
    "sizes": lambda x: (x * 0 + np.size(x, 1), x * 0 + np.size(x, axis=-1), x * 0 + np.size(x)),
    "arrays of integers": lambda x: (np.split(x, np.array([1, 3]), 1), np.transpose(x, np.array([2, 0, 1])), x.reshape(np.array([24, 5])), np.roll(x, np.array([1, 2]), np.array([0, 2])), np.flip(x, np.array([0, 1]))),
    "stacks": lambda x: (np.hstack([x, x[:, :1]]), np.hstack([x[0, 0, 0], x[0, 0]]), np.vstack([x[0], x[1, 0]]), np.append(0, x), np.append(x, x[:1], 0), np.pad(x, 1, mode="constant")),
    "like=": lambda x: (np.arange(x.shape[1], like=x), np.array([x[0, 0], x[1, 1]], like=x)),
    "likes": lambda x: (np.zeros_like(x), np.full_like(x, 3, "f4"), np.ones_like(x[0]) + x),
}  # fmt: skip


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("dtype", [np.int32, np.complex64])
def test_views(place, name, dtype):
    values = np.arange(3 * 8 * 5).reshape(3, 8, 5)
    place.check(VIEWS[name], (values * (1 + 2j if dtype is np.complex64 else 1)).astype(dtype))


def test_one_program_serves_many_sizes(place, rng):
    def function(x):
        return x[1:, ::2] + x[:-1, ::2], x.reshape(-1)[::3] / x.shape[1], np.roll(x, 1, 0)

    jitted = kf.jit(function)
    for shape in rng.integers(3, 40, (12, 2)):
        x = rng.normal(size=shape)
        assert_same(place.run(jitted, x), function(x))
    assert jitted.program_count == 1


def draw_slice(rng):
    return slice(
        *(rng.choice([None, *range(-6, 7)]) for _ in "ab"), rng.choice([None, 1, 2, -1, -3])
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_slices_read_and_write_at_every_size(place, seed):
    rng = np.random.default_rng(seed)
    keys = [(draw_slice(rng), draw_slice(rng)) for _ in range(2)]

    def function(x):
        before = x[keys[0]] + 0
        x[keys[1]] *= -2
        return before, x[keys[0]]

    jitted = kf.jit(function)
    for shape in [(9, 9), (4, 2), (0, 3), (1, 8), (12, 10), (2, 5)]:
        x = np.arange(np.prod(shape)).reshape(shape)
        ours = place.put(x)
        assert_same((place.get(jitted(ours)), place.get(ours)), (function(x), x))


def test_a_size_that_comes_out_as_one_broadcasts(place):
    jitted = kf.jit(lambda x, y: x[1:] + y)
    for x, y in [(2, 5), (6, 5), (2, 3), (4, 1), (2, 1)]:
        x, y = np.arange(x), np.arange(y)
        assert_same(place.run(jitted, x, y), x[1:] + y)


def test_writes_reach_bases_and_views(place):
    def function(x, y):
        row, turned, copy = x[1], x.T, x.copy()
        x += 1
        row[::2] = -y[::2]
        turned[0] *= 10
        x.reshape(-1)[-3:] = 7
        x[x > 9] = 0
        y[[0, -1]] = row[:2]
        np.multiply(y, 2, out=y)
        return row + 0, copy, turned + 0

    place.check(function, np.arange(15).reshape(3, 5), np.arange(5) + 1)


def test_parts_of_complex_numbers_are_views(place):
    def function(z):
        z.imag[1:] += z.real[:-1]
        z *= 1j

    place.check(function, np.array([1 + 2j, 3 - 1j, 0.5j]))


def test_updates_read_first(place):
    def shift(x):
        x[1:] = x[:-1]

    place.check(shift, np.arange(5000))


def test_an_updated_argument_comes_back_itself(place):
    def step(x):
        x += 1
        return x

    x = place.put(np.zeros(3))
    assert kf.jit(step)(x) is x
    assert_same(place.get(x), np.ones(3))


def test_lists_of_tensors_are_one_launch(kernels, rng):
    @kf.jit
    def descend(parameters, gradients, *, rate):
        for p, g in zip(parameters, gradients, strict=True):
            p -= rate * g

    parameters, gradients = ([rng.normal(size=n).astype("f4") for n in range(2, 42)] for _ in "pg")
    ours = kernels.put(parameters)
    descend(ours, kernels.put(gradients), rate=0.5)
    assert_same(
        kernels.get(ours), [p - 0.5 * g for p, g in zip(parameters, gradients, strict=True)]
    )
    assert descend.launch_count == 1


def test_integers_give_sizes(place):
    jitted = kf.jit(
        lambda x, n: (kf.arange(n) * x[0], kf.zeros((n, 2), "int8"), x[:n], n + x.shape[0])
    )
    x = np.arange(3, 9)
    for n in (2, 5, 3):
        assert_same(
            place.run(jitted, x, n), (np.arange(n) * 3, np.zeros((n, 2), "i1"), x[:n], n + 6)
        )
    assert jitted.program_count == 1


def test_take(place, rng):
    def function(x, i):
        return (
            x[i],
            x[:, i[0]],
            np.take(x, i),
            np.take(x, i, 1),
            np.take_along_axis(x, i[:1], 0),
            x[[2, 0]],
        )

    place.check(function, rng.normal(size=(6, 7)), rng.integers(-6, 6, (2, 7), np.int32))
    found = place.run(lambda x, i: kf.take(x, i, fill=-1), np.arange(3), np.array([-4, -3, 2, 3]))
    assert found.tolist() == [-1, 0, 2, -1]


@pytest.mark.parametrize(
    ("combine", "ufunc"), [("add", np.add), (kf.maximum, np.maximum), (np.bitwise_xor,) * 2]
)
def test_scatter_combines(place, rng, combine, ufunc):
    base, at, values = (
        np.ones((5, 3), "u4"),
        rng.integers(-5, 5, 40),
        rng.integers(0, 2**32, (40, 3), "u4"),
    )
    found = place.run(lambda *operands: kf.scatter(*operands, combine=combine), base, at, values)
    ufunc.at(base, at, values)
    assert_same(found, base)


def test_scatter_drops_what_is_out_of_range(place):
    found = place.run(kf.scatter, np.zeros(3), np.array([2, 3, -4, 0]), np.array([1.0, 2, 3, 4]))
    assert found.tolist() == [4, 0, 1]


def test_compact(place, rng):
    x, rows = rng.normal(size=300), rng.integers(0, 9, (300, 2))
    kept, count = place.run(
        lambda x, rows: kf.compact({"x": x, "rows": rows}, x > 0, fill=0), x, rows
    )
    assert count == (x > 0).sum()
    rest = 300 - count
    assert_same(kept, (np.pad(x[x > 0], (0, rest)), np.pad(rows[x > 0], ((0, rest), (0, 0)))))


def test_scatter_takes_trees(place, rng):
    at, keys, values = rng.permutation(50), rng.integers(99, size=50), rng.random((50, 2))

    def function(at, keys, values):
        bases = {"keys": kf.empty_like(keys), "values": kf.empty(values.shape)}
        return kf.scatter(bases, at, {"values": values, "keys": keys}), kf.scatter([7, 8], [1], 9)

    order = np.argsort(at)
    wanted = keys[order], values[order], np.array([7, 9])
    assert_same(place.run(function, at, keys, values), wanted)


def test_a_scatter_into_an_empty_array_is_one_launch(kernels, rng):
    @kf.jit
    def invert(order):
        return kf.scatter(np.empty_like(order), order, kf.arange(order.size), unique=True)

    order = rng.permutation(300)
    assert_same(kernels.run(invert, order), np.argsort(order))
    assert invert.launch_count == 1


def test_indices_that_are_plainly_distinct_need_no_promise(kernels):
    @kf.jit
    def spread(x):
        return kf.scatter(kf.empty(2 * x.size), kf.arange(x.size) * 2 + 1, x)

    x = np.arange(300.0)
    assert_same(kernels.run(spread, x)[1::2], x)
    assert spread.launch_count == 1


def test_the_last_row_at_an_index_wins(place):
    def function(out, at, rows):
        out[at] = rows

    place.check(
        function, np.zeros((2, 3)), np.zeros(3000, int), np.arange(3000.0)[:, None] * np.ones(3)
    )


def test_ufuncs_combine_at_indices(place, rng):
    def function(counts, peaks, seen, at, values):
        np.add.at(counts, at, 1)
        np.multiply.at(counts, slice(1, 3), 2)
        np.bitwise_xor.at(counts, counts > 9, 5)
        np.maximum.at(peaks, (slice(None), at), values)
        np.logical_or.at(seen, at, values[0] > 1)

    bases = np.zeros(6, "i4"), np.zeros((2, 6)), np.zeros(6, bool)
    place.check(function, *bases, rng.integers(-6, 6, 50), rng.normal(size=(2, 50)))


def test_put_along_axis(place, rng):
    def function(x, order):
        np.put_along_axis(x, order, x * 2, 1)
        np.put_along_axis(x, order[:1, :1] % 3, -1, 0)
        np.put_along_axis(x, order[0], 7, None)

    place.check(function, rng.normal(size=(3, 5)), np.argsort(rng.random((3, 5)), 1))


def test_views_as_other_types(place, rng):
    def function(x, h, flags):
        bits = x.view(np.uint32)
        before = bits + 0, h.view("i2"), flags.view("i1"), bits.view("i4"), x[0].view("i4")
        bits[1:] ^= 1 << 31
        return before, (bits >> 1).view("f4")

    x = rng.normal(size=9)
    place.check(function, x.astype("f4"), x.astype("f2"), x > 0)


def test_array_copies(place):
    def function(x):
        copy, same = kf.array(x), kf.asarray(x)
        x += 1
        return copy, same + 0

    assert_same(place.run(function, np.arange(3)), (np.arange(3), np.arange(1, 4)))
