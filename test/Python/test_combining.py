"""Scans and reductions, against NumPy and against a loop."""

import collections
import itertools

import numpy as np
import pytest

import kernelfuse as kf
from kernelfuse._ir.trees import flatten, unflatten
from places import assert_same, each


def affine(earlier, later):
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def loop(combine, xs, *, reverse=False, exclusive=False, init=None, heads=None):
    """Along axis 0, by the definition."""
    leaves, structure = flatten(xs)
    results = [np.empty_like(x) for x in leaves]
    cuts = [0, *(np.flatnonzero(heads[1:]) + 1 if heads is not None else []), len(leaves[0])]
    for start, stop in itertools.pairwise(cuts):
        state = init
        for at in range(start, stop)[:: -1 if reverse else 1]:
            element = each(lambda x, at=at: x[at], xs)
            before, state = state, element if state is None else combine(state, element)
            for result, value in zip(
                results, flatten(before if exclusive else state)[0], strict=True
            ):
                result[at] = value
    return unflatten(structure, results)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.float32])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_numpys_own(place, rng, dtype, axis):
    def function(x):
        names = "cumsum cumprod sum prod max min any all mean var std argmax argmin count_nonzero"
        along = 0 if axis is None else axis
        kin = (
            np.maximum.accumulate(x, along),
            np.minimum.reduce(x, along),
            np.add.accumulate(x, along),
        )
        return (
            [getattr(np, name)(x, axis) for name in names.split()],
            kin,
            x.sum(axis, keepdims=True),
        )

    place.check(function, rng.integers(0, 3, (4, 7)).astype(dtype))


def test_nan_is_the_extreme(place):
    x = np.array([[1, np.nan, 5, np.nan], [2, 7, 7, -np.inf]])
    place.check(lambda x: (x.argmax(1), x.argmin(1), x.max(1), np.logaddexp.accumulate(x, 1)), x)


def test_nothing_to_combine(place):
    place.check(lambda x: (x.sum(), x.prod(1), x.cumsum(1), x.any(1), x.sum(())), np.zeros((2, 0)))
    place.check(lambda x: (x.sum(), x.cumsum(), x.mean()), np.array(2.0))


@pytest.mark.parametrize(
    ("reverse", "exclusive", "segmented"), list(itertools.product([False, True], repeat=3))
)
def test_options(place, rng, reverse, exclusive, segmented):
    xs = tuple(rng.integers(-3, 4, (70, 3)) for _ in "ab")
    init, heads = (1, np.array([5, 6, 7])), rng.random(70) < 0.2 if segmented else None
    options = {"reverse": reverse, "exclusive": exclusive}

    def function(xs, init, heads):
        custom = kf.scan(affine, xs, init=init, heads=heads, **options)
        return custom, kf.cumsum(xs[1], 0, init=init[1], heads=heads, **options)

    sums = loop(np.add, xs[1], init=init[1], heads=heads, **options)
    wanted = loop(affine, xs, init=init, heads=heads, **options), sums
    assert_same(place.run(function, xs, init, heads), wanted)


def test_a_recurrence_is_one_launch(kernels, rng):
    @kf.jit
    def average(x, rate):
        return kf.scan(affine, (1 - rate, rate * x), -1)[1]

    x = rng.normal(size=9000).astype("f4")
    wanted = loop(affine, (np.full(9000, 0.75), 0.25 * x.astype("f8")))[1]
    assert_same(kernels.run(average, x, 0.25), wanted.astype("f4"))
    assert average.launch_count == 1


def test_complex_states(place, rng):
    a, b = (np.exp(1j * rng.normal(size=(50, 2))) for _ in "ab")
    assert_same(place.run(lambda *xs: kf.scan(affine, xs), a, b), loop(affine, (a, b)))
    place.check(lambda z: (z.cumprod(0), z.cumsum(1), z.prod(), z.mean(0), z.var()), a)


def test_states_keep_their_structure(place, rng):
    Best = collections.namedtuple("Best", "value at")

    def combine(a, b):
        wins = b["best"].value > a["best"].value
        best = Best(*(np.where(wins, y, x) for x, y in zip(a["best"], b["best"], strict=True)))
        return {"count": a["count"] + b["count"], "best": best}

    xs = {"best": Best(rng.normal(size=40), np.arange(40)), "count": np.ones(40, "i2")}
    found = place.run(lambda xs: kf.scan(combine, xs), xs)
    assert found["best"].at.tolist() == [np.argmax(xs["best"].value[: n + 1]) for n in range(40)]
    assert_same(found["count"], np.arange(1, 41, dtype="i2"))


def add_into_a_copy(a, b):
    total = a.copy()
    np.add(total, b, out=total)
    return total


def multiply_into_rows(a, b):
    product = a.copy()
    product[:] = a[0, 0]
    for row in range(2):
        np.add.reduce(a[row][:, None] * b, 0, out=product[row], initial=0)
    return product


MATRIX_COMBINERS = {
    "out=": (add_into_a_copy, [(2,)]),
    "a reduction's out=": (multiply_into_rows, [(2, 2)]),
    "where": (lambda a, b: np.where(b[0] > a[0], b, a), [(2,)]),
    "product": (lambda a, b: b @ a, [(3, 3)]),
    "with a vector": (lambda a, b: (b[0] @ a[0], b[0] @ a[1] + b[1]), [(2, 2), (2,)]),
    "with a column": (lambda a, b: (b[0] @ a[0], b[0] @ a[1] + b[1]), [(2, 2), (2, 1)]),
    "max-plus": (lambda a, b: (a[:, :, None] + b[None]).max(1), [(2, 2)]),
    "indexed": (lambda a, b: np.stack([a[0] * b[0], a[1] * b[0] + b[1]]), [(2,)]),
}


@pytest.mark.parametrize("name", MATRIX_COMBINERS)
def test_matrices_are_unrolled(place, rng, name):
    combine, shapes = MATRIX_COMBINERS[name]
    xs = [rng.integers(-2, 3, (30, *shape)) for shape in shapes]
    xs = tuple(xs) if len(xs) > 1 else xs[0]
    jitted = kf.jit(lambda xs: kf.scan(combine, xs, state_ndim=1 if name == "out=" else None))
    assert_same(place.run(jitted, xs), loop(combine, xs))
    assert jitted.launch_count <= 1


def test_batches_of_matrices_with_init(place, rng):
    x, unit = rng.integers(-2, 3, (4, 9, 2, 2)), np.eye(2, dtype=int)

    def function(x):
        running = kf.scan(lambda a, b: a @ b, x, 1, exclusive=True, init=unit)
        return running, kf.reduce(np.matmul, x, 1), running @ x[0, 0, 0]

    wanted = loop(np.matmul, x.swapaxes(0, 1), exclusive=True, init=unit).swapaxes(0, 1)
    assert_same(place.run(function, x), (wanted, wanted[:, -1] @ x[:, -1], wanted @ x[0, 0, 0]))


def test_a_small_state_is_never_stored(kernels, rng):
    @kf.jit
    def layer(a, u, c):
        return (kf.scan(affine, (a[:, None], u[None]), 1)[1] * c[:, None]).sum(0)

    a, u, c = rng.random(4), rng.normal(size=500), rng.normal(size=4)
    states = loop(affine, tuple(np.array(x) for x in np.broadcast_arrays(a, u[:, None])))[1]
    assert_same(kernels.run(layer, a, u, c), states @ c)
    assert layer.launch_count == 1


def test_half_precision_accumulates_in_single(place):
    x = np.ones(5000, "f2")
    found = place.run(lambda x: (kf.scan(lambda a, b: a + b, x), x.cumsum(), x.mean()), x)
    counts = np.arange(1, 5001).astype("f2")
    assert_same(found, (counts, counts, np.float16(1)))


def test_a_state_widens_to_what_its_combiner_gives(place):
    found = place.run(lambda *xs: kf.scan(affine, xs)[1], np.full(3, 0.5), np.array([4, 0, 1]))
    assert_same(found, np.array([4, 2, 2.0]))


def test_a_complex_product_has_an_identity(place, rng):
    z = np.exp(1j * rng.normal(size=(20, 2)))

    def function(z):
        return kf.scan("mul", z, exclusive=True), kf.reduce("mul", z[:0], 0), kf.reduce("mul", z)

    wanted = np.vstack([np.ones(2), z[:-1].cumprod(0)]), z[:0].prod(0), z.prod()
    assert_same(place.run(function, z), wanted)


@pytest.mark.parametrize("name", ["logical_and", "logical_or", "logical_xor"])
def test_logical_functions_fold(place, rng, name):
    ufunc = getattr(np, name)
    x = rng.integers(0, 3, (6, 4))
    place.check(lambda x: (ufunc.accumulate(x), ufunc.reduce(x, 1), ufunc.reduce(x > 1, None)), x)


def test_arrays_of_axes(place, rng):
    x = rng.integers(9, size=(2, 3, 4))
    assert_same(place.run(lambda x: x.sum(np.array([0, 2])), x), x.sum((0, 2)))


def test_python_integers_in_a_state_are_weak(place, rng):
    def halve(a, b):
        return a[0] * b[0] / 1, a[1] * b[0] + b[1]

    def count(a, b):
        return a[0] + b[0], (a[0] * a[1] + b[0] * b[1]) / (a[0] + b[0])

    def function(x, n):
        scans = (affine, (1, x)), (affine, (n, x)), (halve, (n, x)), (count, (1, x))
        return [kf.scan(combine, xs) for combine, xs in scans]

    x = rng.normal(size=40).astype("f4")
    signs, steps = (-1) ** np.arange(1, 41), np.arange(1, 41)
    alternating = ((x * signs).cumsum() * signs).astype("f4")
    wanted = [
        (np.ones(40, int), x.cumsum()),
        (signs, alternating),
        (signs.astype("f4"), alternating),
        (steps, (x.cumsum() / steps).astype("f4")),
    ]
    assert_same(place.run(function, x, -1), wanted)


def compose_maps(earlier, later):
    return later[0] @ earlier[0], later[0] @ earlier[1] + later[1]


@pytest.mark.parametrize("state_ndim", [None, "each"])
@pytest.mark.parametrize("state", [(2,), (2, 1)])
@pytest.mark.parametrize("lines", [(3, 5), (2, 2), (5,), (2,)])
def test_one_matrix_serves_all_elements(place, rng, lines, state, state_ndim):
    matrix, v = np.array([[1, 2], [-1, 0]]), rng.integers(-3, 4, lines + state)
    axis, ranks = len(lines) - 1, state_ndim and (2, len(state))

    def function(given, v):
        return [kf.scan(compose_maps, (m, v), axis, state_ndim=ranks)[1] for m in (matrix, given)]

    wanted = v.reshape(-1, lines[-1], 2).copy()
    for at in range(1, lines[-1]):
        wanted[:, at] += wanted[:, at - 1] @ matrix.T
    assert_same(place.run(function, matrix, v), [wanted.reshape(v.shape)] * 2)


def test_a_shared_matrix_leaves_the_length_free(place):
    jitted = kf.jit(
        lambda v: kf.scan(lambda a, b: compose_maps(a[::-1], b[::-1])[::-1], (v, np.eye(2)))[0]
    )
    for n in (3, 9, 50):
        assert_same(place.run(jitted, np.ones((n, 2))), np.ones((n, 2)).cumsum(0))
    assert jitted.program_count == 1


def test_where_chooses_whole_states(place, rng):
    def combine(a, b):
        return kf.where(b["best"][0] > a["best"][0], b, a)

    x = rng.integers(0, 30, 60)
    found = place.run(lambda x: kf.scan(combine, {"best": (x, kf.arange(x.size))}), x)
    at = np.array([x[: n + 1].argmax() for n in range(60)])
    assert_same(found, (x[at], at))


COMPOSITIONS = {
    "subscript": lambda f, g: g[f],
    "take": lambda f, g: np.take(g, f),
    "take_along_axis": lambda f, g: np.take_along_axis(g, f, -1),
    "one at a time": lambda f, g: np.stack([g[f[at]] for at in range(3)]),
    "from the end": lambda f, g: g[f.astype("i1") - 3],
    "a later axis": lambda f, g: np.stack([g, g])[..., f][1],
    "two indices": lambda f, g: np.stack([f, g])[1, f],
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_a_combiner_indexes_its_state(place, rng, name):
    moves = np.argsort(rng.random((200, 3)), 1).astype("u1")
    jitted = kf.jit(lambda moves: kf.scan(COMPOSITIONS[name], moves, state_ndim=1))
    assert_same(place.run(jitted, moves), loop(lambda f, g: g[f], moves))


def test_a_combiner_indexes_a_constant_table(place, rng):
    table = (np.add.outer(np.arange(5), np.arange(5)) % 5).astype("i1")

    def function(x):
        outside = kf.asarray(table.tolist(), "i1")
        combiners = (
            lambda a, b: kf.asarray(table)[a, b],
            lambda a, b: outside[a][b],
            lambda a, b: kf.take(table, 5 * a + b),
            lambda a, b: kf.take(table[0], a + b, fill=4),
        )
        return [kf.scan(combine, x) for combine in combiners]

    x = np.append([1, 0, 2], rng.integers(0, 5, 99)).astype("i1")
    wanted = [x.cumsum() % 5] * 3 + [np.minimum(x.cumsum(), 4)]
    assert_same(place.run(function, x), [each.astype("i1") for each in wanted])


def test_a_table_that_was_assigned_to_is_not_a_constant():
    def function(x):
        table = kf.asarray([0, 1])
        table[:1] = x[0]
        return kf.scan(lambda a, b: table[b], x)

    with pytest.raises(kf.TraceError, match="cannot use whole arrays"):
        kf.jit(function)(np.ones(3, int))


def welford(a, b):
    count, gap = a[0] + b[0], b[1] - a[1]
    return count, a[1] + gap * b[0] / count, a[2] + b[2] + gap * gap * a[0] * b[0] / count


def kalman(first, second):
    """Filtering elements of two dimensions, which are associative only while C and J are symmetric."""
    (a1, b1, c1, e1, j1), (a2, b2, c2, e2, j2) = first, second
    m = np.eye(2) + c1 @ j2
    inverse = kf.array([[m[1, 1], -m[0, 1]], [-m[1, 0], m[0, 0]]]) / (
        m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]
    )
    ahead, back = a2 @ inverse, (inverse @ a1).T
    return (
        ahead @ a1,
        ahead @ (b1 + c1 @ e2) + b2,
        ahead @ c1 @ a2.T + c2,
        back @ (e2 - j2 @ b1) + e1,
        back @ j2 @ a1 + j1,
    )


def test_combiners_that_are_associative_where_they_are_used_pass(place):
    x = np.array([1.0, -2, 3, 1, -4])
    count, mean, spread = place.run(lambda x: kf.reduce(welford, (1.0, x, 0.0)), x)
    assert_same((count, mean, spread), (5.0, x.mean(), 5 * x.var()))
    matrices, vectors = np.tile(np.eye(2) / 2, (3, 1, 1)), np.ones((3, 2))
    state = matrices, vectors, matrices, vectors, matrices
    found = place.run(lambda state: kf.scan(kalman, state, state_ndim=(2, 1, 2, 1, 2)), state)
    # In one dimension, A = a2 a1 / (1 + c1 j2).
    assert_same(found[0][1], np.eye(2) / 5)
    flagged = place.run(
        lambda x, f: kf.scan(lambda a, b: (b[0] + (1 - b[1]) * a[0], kf.maximum(a[1], b[1])), (x, f))[0],
        x, np.array([1.0, 0, 1, 0, 0]),
    )  # fmt: skip
    assert flagged.tolist() == [1, -1, 3, 4, 0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: kf.scan(lambda a, b: 0.9 * a + 0.1 * b, x),
        lambda x, k: kf.scan(lambda a, b: k * a + (1 - k) * b, x),
        lambda x, k: kf.scan(lambda a, b: kf.tanh(a + b), x),
        lambda x, k: kf.scan(lambda a, b: (a[0] * b[0], a[1] * a[0] + b[1]), (x, x)),
        lambda x, k: kf.reduce(lambda a, b: (a + b) // 2, x.astype("i4")),
    ],
)
def test_a_combiner_that_is_not_associative_is_refused(place, function):
    line = function.__code__.co_firstlineno
    with pytest.raises(
        kf.Error, match=f"{__file__}:{line}:.*not associative.* for a = .*associative=True"
    ):
        place.run(function, np.array([1.0, -2, 3, 1, -4]), 0.9)


def test_a_promise_skips_the_check(place):
    found = place.run(
        lambda x: kf.scan(lambda a, b: (a + b) / 2, x, associative=True), np.full(9, 3.0)
    )
    assert found.tolist() == [3] * 9


@pytest.mark.parametrize("rows", [2**15, 40001])
def test_a_variance_across_many_rows_reads_them_once(place, rng, rows):
    """Far from 0, with an outlier or a step where the guess looks, and with what it misses."""
    x = (1e4 + rng.standard_normal((rows, 8))).astype(np.float32)
    x[0, 1], x[: rows // 32, 2], x[-1, 3], x[0, 4], x[-1, 4] = 1e7, 0, np.inf, np.inf, -np.inf
    x[-1, 5], x[:, 6], x[: rows // 32, 7] = np.nan, 12345.678, 2e17
    found = place.run(lambda x: x.var(0), x)
    with np.errstate(invalid="ignore"):
        wanted = x.astype(np.float64).var(0)
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-9)
