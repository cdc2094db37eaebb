"""A loop's sums across many blocks are exact, whatever the order of the blocks."""

import numpy as np
import pytest

import kernelfuse as kf
from loops import plain


def latest(h, x):
    return kf.where(x == 0, h, x), h


def totals(x):
    """Row t of the result sums row t - 1 of x, where that has no 0."""
    return kf.recur(latest, 0.0, x)[1].sum(1)


def run_binned(kernels, function, x, *expected):
    jitted = kf.jit(function)
    found = kernels.run(jitted, x)
    assert all(text in jitted.explain() for text in ("rounds the exact sums", *expected))
    return found


@pytest.mark.parametrize("lines", [3001, 70001])
def test_every_exponent(kernels, rng, lines):
    scales = 2.0 ** np.array([-148, -130, -112, -96, -64, -32, 0, 31, 63, 95, 108, 0])
    x = (rng.uniform(1, 2, (len(scales), lines)) * scales[:, None]).astype(np.float32)
    x[::2] *= -1
    found = run_binned(kernels, totals, x)
    np.testing.assert_allclose(found[1:], x.sum(1, dtype=np.float64)[:-1], rtol=2e-7)
    assert found[0] == 0


def test_the_largest_terms_of_a_bin_do_not_overflow_it(kernels):
    # Each block's sum is just under a power of two, and for some row that is the top of a bin.
    x = np.outer(2.0 ** np.arange(-10, 3) * (1 - 2.0**-12), np.ones(1 << 16)).astype(np.float32)
    np.testing.assert_array_equal(run_binned(kernels, totals, x)[1:], x[:-1, 0] * (1 << 16))


def test_terms_that_are_not_finite(kernels):
    x = np.ones((7, 4000), np.float32)
    x[0, 5], x[1, 3000], x[2, 77], x[3, [0, -1]] = np.inf, -np.inf, np.nan, (np.inf, -np.inf)
    x[4, [0, -1]] = 3e38
    wanted = [0, np.inf, -np.inf, np.nan, np.nan, np.inf, 4000]
    np.testing.assert_array_equal(run_binned(kernels, totals, x), wanted)


def test_few_lines_and_many_share_a_program(kernels, rng):
    jitted = kf.jit(totals)
    for lines, launches in (5, 2), (3000, 4), (200, 2):
        x = rng.integers(1, 9, (4, lines)).astype(np.float32)
        np.testing.assert_array_equal(kernels.run(jitted, x), [0, *x.sum(1)[:-1]])
        assert (jitted.program_count, jitted.launch_count) == (1, launches)


@pytest.mark.parametrize("last", [0.5, np.nan])
def test_chunks_that_fail_their_check_add_nothing(kernels, rng, last):
    def step(h, x):
        return 0.5 * h + x, h

    x = rng.uniform(size=(4100, 600)).astype(np.float32)
    x[3000, 0] = last
    found = run_binned(
        kernels, lambda x: kf.recur(step, 0.0, x)[1].sum(1), x, "if this check fails"
    )
    wanted = plain(step, np.zeros(600), x.astype(np.float64))[1].sum(1)
    np.testing.assert_allclose(found, wanted, rtol=1e-6)
