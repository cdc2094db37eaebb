"""Scans and reductions that multiply give the loop's answer, though a GPU regroups them."""

import numpy as np
import pytest

import kernelfuse as kf
from loops import assert_as_good, butterworth, plain, widen
from places import assert_same

FLOATS = [np.float16, np.float32, np.float64]


def affine(earlier, later):
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def step(h, x):
    h = x[0] * h + x[1]
    return h, h


@pytest.mark.parametrize("dtype", [*FLOATS, np.complex64])
@pytest.mark.parametrize("shape", [(2000,), (2000, 3), (40, 50)])
def test_a_product_that_starts_at_zero_stays_there(kernels, dtype, shape):
    x = (np.arange(np.prod(shape)).reshape(shape) % 2000).astype(dtype)
    found = kernels.run(lambda x: (np.prod(x), np.cumprod(x)), x)
    assert_same(found, (np.zeros((), dtype), np.zeros(x.size, dtype)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_factors_after_a_tiny_one_do_not_overflow(kernels, dtype):
    count = np.finfo(dtype).maxexp - 8
    x = np.ones(3000, dtype)
    x[0], x[2048 : 2048 + 2 * count] = 2.0**-count, 2
    wanted = np.ldexp(dtype(1), np.cumsum(np.log2(x)).astype(int))
    assert_same(kernels.run(lambda x: (np.cumprod(x), np.prod(x)), x), (wanted, wanted[-1]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_true_infinity_times_zero_is_nan(kernels, dtype):
    x = np.ones(2000, dtype)
    x[3], x[1500] = 0, np.inf
    wanted = np.array([1] * 3 + [0] * 1497 + [np.nan] * 500, dtype)
    assert_same(kernels.run(lambda x: (np.cumprod(x), np.prod(x)), x), (wanted, wanted[-1]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [300, 5000])
@pytest.mark.parametrize("reverse", [False, True])
def test_growth_from_zero_gives_no_nan(kernels, dtype, length, reverse):
    order = slice(None, None, -1 if reverse else 1)
    b = np.array([0] * (length - 3) + [1, 0, 0], dtype)
    found = kernels.run(
        lambda a, b: kf.scan(affine, (a, b), reverse=reverse)[1], np.full_like(b, 2), b[order]
    )
    assert_same(found[order], np.array([0] * (length - 3) + [1, 2, 4], dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exclusive", [False, True])
def test_each_segment_grows_from_its_own_start(kernels, dtype, exclusive):
    heads, b = np.arange(4000) % 2000 == 0, np.array(([0] * 1997 + [1, 0, 0]) * 2, dtype)
    found = kernels.run(
        lambda a, b, heads: kf.scan(affine, (a, b), heads=heads, init=(1, 0), exclusive=exclusive),
        np.full_like(b, 2),
        b,
        heads,
    )
    wanted = ([0] * (1997 + exclusive) + [1, 2, 4])[:2000] * 2
    assert_same(found[1], np.array(wanted, dtype))


@pytest.mark.parametrize("pole", [0.999, 0.99999, -0.9999])
def test_a_slow_pole_is_as_good_as_the_loop(kernels, rng, pole):
    xs = np.full(20000, pole, np.float32), rng.normal(size=20000).astype(np.float32)
    found = kernels.run(lambda xs: kf.scan(affine, xs)[1], xs)
    assert_as_good(found, plain(step, np.float32(0), xs)[1], plain(step, 0.0, widen(xs))[1])


@pytest.mark.parametrize(
    ("filter", "dtype"),
    [
        (butterworth(2, 20 / 24000), np.float32),
        (butterworth(2, 5 / 24000, is_high=True), np.float32),
        (butterworth(6, 0.02), np.float64),
    ],
)
def test_a_filter_as_a_matrix_scan_is_as_good_as_the_loop(kernels, rng, filter, dtype):
    def compose(earlier, later):
        return later[0] @ earlier[0], later[0] @ earlier[1] + later[1]

    def run(matrix, drives):
        return plain(lambda z, x: (matrix @ z + x,) * 2, 0 * drives[0], drives)[1][:, 0]

    b, a = filter
    matrix = np.eye(len(a) - 1, k=1)
    matrix[:, 0] = -a[1:]
    given = widen((matrix, np.outer(rng.normal(size=48000), b[1:] - a[1:] * b[0])), dtype)
    found = kernels.run(lambda *xs: kf.scan(compose, xs, state_ndim=(2, 1))[1][:, 0], *given)
    assert_as_good(found, run(*given), run(*widen(given, np.longdouble)))
