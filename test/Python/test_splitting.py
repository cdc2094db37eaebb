"""Long loops with few lines run in chunks, and their answer is still the loop's."""

import numpy as np
import pytest

import kernelfuse as kf
from kernelfuse import layers
from kernelfuse._ir.trees import flatten
from loops import assert_as_good, butterworth, check_gradients, plain, widen
from places import assert_same, each

LENGTH = 4500


def twice(h):
    return h, h


def biquad_by_shifts(z, x):
    y = x[0] + z[0]
    return np.concatenate([z[1:], 0 * z[:1]]) + np.stack([1.9 * y, -0.95 * y]), y


def rotation(z, x):
    c, s = (1 - x[0] * x[0]) / (1 + x[0] * x[0]), 2 * x[0] / (1 + x[0] * x[0])
    z = (np.stack([np.stack([c, -s]), np.stack([s, c])]) * z).sum(1) * 0.99 + x[1]
    return z, z[0]


def kalman(state, x):
    mean, variance = state
    gain = (variance + 0.01) / (variance + 0.01 + x[1] * x[1] + 1)
    mean = mean + gain * (x[0] - mean)
    return (mean, (1 - gain) * (variance + 0.01)), (mean, variance)


def moments(state, x):
    mean = state[0] + (x[0] - state[0]) / 50
    spread = state[1] * 0.99 + (x[0] - mean) ** 2
    return (mean, spread), spread


def nearly_logaddexp(h, x):
    return twice(np.maximum(h, x[0]) + np.log1p(np.exp(-2 * abs(h - x[0]))))


#: Each step, its states' shapes, and the form that it has.
STEPS = {
    "gated": (lambda h, x: twice((1 - x[0] * x[0] / 128) * h + x[1]), [()], "is affine"),
    "roundabout": (lambda h, x: twice(h - (h - x[0]) / (50 + x[1]) + -x[1]), [()], "is affine"),
    "reset": (lambda h, x: twice(np.where(x[0] > 3, 1, h + x[1])), [()], "is affine"),
    "shifts": (biquad_by_shifts, [(2,)], "is affine"),
    "matrix": (rotation, [(2,)], "is affine"),
    "clamped": (lambda h, x: twice(np.maximum(h + x[0], 0)), [()], "(max, +)"),
    "by where": (lambda h, x: twice(np.where(h - x[0] < x[1], h - x[0], x[1])), [()], "(min, +)"),
    "in logs": (lambda h, x: twice(np.logaddexp(h + x[0], x[1])), [()], "(logaddexp, +)"),
    "ratio": (lambda h, x: twice(1 / (h + 2 + x[0] * x[0])), [()], "is a ratio"),
    "Kalman": (kalman, [(), ()], "a cascade: a ratio of affine forms, then affine"),
    "moments": (moments, [(), ()], "a cascade: affine, then affine"),
    "nearly in logs": (nearly_logaddexp, [()], "no closed form"),
    "none": (lambda h, x: twice(np.tanh(h) + x[0]), [()], "no closed form"),
}


def draw(rng, shapes, dtype, length=LENGTH):
    init = [rng.random(shape).astype(dtype) for shape in shapes]
    xs = tuple(rng.normal(size=length).astype(dtype) for _ in range(2))
    return each(np.asarray, init[0] if len(init) == 1 else tuple(init)), xs


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_each_form_is_found_and_is_as_good_as_the_loop(kernels, rng, name, reverse):
    step, shapes, form = STEPS[name]
    init, xs = draw(rng, shapes, np.float32)
    function = kf.jit(lambda init, xs: kf.recur(step, init, xs, reverse=reverse))
    final, ys = kernels.run(function, init, xs)
    assert form in function.explain()
    assert function.explain().count("parameter bytes") == function.launch_count
    assert (function.launch_count > 1) == (form != "no closed form")
    exact = plain(step, *widen((init, xs)), reverse=reverse)
    assert_as_good(ys, plain(step, init, xs, reverse=reverse)[1], exact[1])
    assert_same(widen(final), widen(exact[0]), 1e-4)


@pytest.mark.parametrize("name", ["gated", "roundabout", "shifts", "clamped", "moments"])
def test_f64_is_as_good_as_the_loop(kernels, rng, name):
    step, shapes, _ = STEPS[name]
    init, xs = draw(rng, shapes, np.float64)
    found = kernels.run(lambda init, xs: kf.recur(step, init, xs)[1], init, xs)
    assert_as_good(
        found, plain(step, init, xs)[1], plain(step, *widen((init, xs), np.longdouble))[1]
    )


def test_integers_are_exact(kernels, rng):
    def step(h, x):
        return twice(np.where(x % 700 == 0, x, h * 31 - x))

    x = rng.integers(0, 1 << 30, (LENGTH, 3), dtype=np.int32)
    function = kf.jit(lambda h, x: kf.recur(step, h, x))
    assert_same(kernels.run(function, x[0], x), plain(step, x[0], x))
    assert function.launch_count > 1


@pytest.mark.parametrize("name", ["gated", "shifts", "moments", "none"])
@pytest.mark.parametrize("reverse", [False, True])
def test_gradients_run_in_chunks_too(kernels, rng, name, reverse):
    step, shapes, _ = STEPS[name]

    def program(loop, w, a, b, *init):
        first = init[0] if len(init) == 1 else init
        return loop(lambda h, x: step(h, (x[0] * w, x[1])), first, (a, b), reverse=reverse)

    init, xs = draw(rng, shapes, np.float64, 4200)
    check_gradients(kernels, program, np.array(0.7), *xs, *flatten(init)[0])


def test_a_loop_with_other_work_runs_in_chunks(kernels, rng):
    def program(loop, x, w, at):
        shifted = np.pad(x, [(0, 0), (1, 0)])[:, :-1] + w[at] * np.arange(x.shape[1])
        last, ys = loop(lambda h, x: twice(h / 2 + x), 0.0, shifted, axis=1)
        return last * 2, np.sin(ys[:, ::-1]), ys.sum(1)

    arguments = rng.normal(size=(3, LENGTH)), rng.normal(size=5) / 999, rng.integers(0, 5, LENGTH)
    found = kernels.run(lambda *given: program(kf.recur, *given), *arguments)
    assert_same(found, program(plain, *arguments), 1e-9)


@pytest.mark.parametrize("lines", [3, 70])
def test_a_loop_that_sums_across_its_lines_runs_in_chunks(kernels, rng, lines):
    def program(loop, x, w):
        return loop(lambda h, x: (h * w + x, (h * h).sum()), 0 * w, x)

    arguments = rng.normal(size=(LENGTH, lines)), rng.random(lines)
    function = kf.jit(lambda *given: program(kf.recur, *given))
    assert_same(kernels.run(function, *arguments), program(plain, *arguments), 1e-9)
    assert "these states are affine" in function.explain()


def test_growth_from_zero_gives_no_nan(kernels):
    b = np.zeros(LENGTH, np.float32)
    b[-3] = 1
    found = kernels.run(lambda b: kf.recur(lambda h, b: twice(2 * h + b), 0.0, b)[1], b)
    assert_same(found, np.float32([0] * (LENGTH - 3) + [1, 2, 4]))


def test_a_nan_ends_at_a_reset(kernels):
    x, heads = np.ones(LENGTH, np.float32), np.arange(LENGTH) == 1000
    x[700] = np.nan
    found = kernels.run(
        lambda x, heads: kf.recur(lambda h, x: twice(h + x), 0.0, x, heads=heads)[1], x, heads
    )
    assert_same(found, np.float32([*range(1, 701), *[np.nan] * 300, *range(1, LENGTH - 999)]))


@pytest.mark.parametrize(
    ("filter", "dtype"),
    [
        (butterworth(2, 20 / 24000), np.float32),
        (butterworth(2, 5 / 24000, is_high=True), np.float32),
        (butterworth(4, 0.002), np.float64),
        (butterworth(6, 0.02), np.float64),
    ],
)
def test_narrow_filters_are_as_good_as_the_loop(kernels, rng, filter, dtype):
    def run(b, a, x):
        def step(z, x):
            y = b[0] * x + z[0]
            return np.append(z[1:], 0 * y) + b[1:] * x - a[1:] * y, y

        return plain(step, 0 * a[1:], x)[1]

    given = widen((*filter, rng.normal(size=12000)), dtype)
    assert_as_good(
        kernels.run(layers.lfilter, *given), run(*given), run(*widen(given, np.longdouble))
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_chunks_round_less_than_one_long_run(kernels, dtype):
    """So this also shows that the chunks' answer stands, and that the loop has not run whole."""
    x = np.full(4 * LENGTH, 0.1, dtype)
    exact = np.arange(1, len(x) + 1) * np.longdouble(x[0])
    found = kernels.run(lambda x: kf.recur(lambda h, x: twice(h + x), 0.0, x)[1], x)
    assert np.abs(found - exact).max() < np.abs(np.cumsum(x) - exact).max() / 4
