"""kf.recur against the plain loop, and its gradients against central differences of that."""

import numpy as np
import pytest

import kernelfuse as kf
from loops import check_gradients, check_values, plain
from places import assert_same


def twice(h):
    return h, h


def gated(loop, a, b, h):
    return loop(lambda h, x: twice(np.tanh(x[0]) * h + x[1]), h, (a, b))


def gated_along_rows(loop, a, b, h):
    return loop(lambda h, x: twice(np.tanh(x[0]) * h + x[1]), h, (a, b), axis=2, reverse=True)


def diagonal_rnn(loop, x, w):
    return np.sin(loop(lambda h, x: twice(np.tanh(w * h + x)), 0.0, x * 2, axis=1)[1]) * x


def dense_rnn(loop, x, w, h):
    return loop(lambda h, x: twice(np.tanh((h[:, None, :] * w).sum(2) / 8 + x)), h, x)


def lstm(loop, x, w):
    def step(state, x):
        i, f, g, o = (np.tanh(x[..., k] + w[k] * state["h"]) for k in range(4))
        c = f * state["c"] + i * g
        return {"c": c, "h": o * np.tanh(c)}, (c, o)

    return loop(step, {"c": np.zeros_like(x[0, :, 0]), "h": np.zeros_like(x[0, :, 0])}, x)


def selective(loop, u, dt, a, b, c):
    def step(h, x):
        u, dt, b, c = x
        h = np.exp(-(dt * dt)[..., None] * a * a) * h + (dt * u)[..., None] * b[:, None]
        return h, (h * c[:, None]).sum(-1)

    last, y = loop(step, 0.0, (u, dt, b, c), axis=2)
    return last, y * np.tanh(u)


def delta(loop, q, k, v):
    def step(s, x):
        q, k, v = x
        error = v - (s * k[..., None]).sum(1)
        s = s + k[..., None] * error[:, None] / 64
        return s, (s * q[..., None]).sum(1)

    return loop(step, np.zeros_like(k[0, :, :, None] * v[0, :, None]), (q, k, v))


def delay_line(loop, x, w, z):
    def step(z, x):
        y = x + z[:, 0] / 4
        shifted = np.concatenate([z[:, 1:], np.zeros_like(z[:, :1])], 1)
        return shifted / 2 + np.tanh(w) * y[:, None], y

    return loop(step, z, x, axis=1)


def normalised(loop, x, h):
    def step(h, x):
        e = np.exp(x + h - (x + h).max(1, keepdims=True))
        return e / e.sum(1, keepdims=True), e.sum(1)

    return loop(step, h, x, reverse=True)


def summed(loop, x, w):
    ys = loop(lambda h, x: twice(np.tanh(h + x)), 0.0, x * w)[1]
    return ys.sum(0), ys.sum(1), ys.max(2), (ys * ys).sum()


def packed(reverse):
    def program(loop, x, h, marks):
        return loop(lambda h, x: twice(np.sin(h) + x), h, x, reverse=reverse, heads=marks > 1)

    return program


def two_loops(loop, x):
    forth = loop(lambda h, x: twice(np.sin(h) + x), 0.0, x)
    return loop(lambda h, x: twice(np.cos(h) * x), forth[0], forth[1], reverse=True)


def rolled_across_rows(loop, x, h):
    return loop(lambda h, x: twice(np.roll(h.reshape(-1), 1).reshape(h.shape) / 2 + x), h, x)


CASES = {
    "rolled across rows": (rolled_across_rows, (9, 3, 20), (3, 20)),
    "gated": (gated, (70, 40), (70, 40), (40,)),
    "gated, one line": (gated, (333,), (333,), ()),
    "gated, one step": (gated, (1, 3), (1, 3), (3,)),
    "gated along rows": (gated_along_rows, (2, 5, 136), (2, 5, 136), (2, 5)),
    "gated along odd rows": (gated_along_rows, (1, 37, 67), (1, 37, 67), (1, 37)),
    "diagonal RNN": (diagonal_rnn, (3, 75, 20), (20,)),
    "dense RNN": (dense_rnn, (21, 3, 5), (5, 5), (3, 5)),
    "wide dense RNN": (dense_rnn, (9, 2, 48), (48, 48), (2, 48)),
    "LSTM": (lstm, (66, 7, 4), (4, 7)),
    "selective": (selective, (2, 40, 72), (2, 40, 72), (40, 16), (2, 16, 72), (2, 16, 72)),
    "odd selective": (selective, (1, 5, 131), (1, 5, 131), (5, 3), (1, 3, 131), (1, 3, 131)),
    "delta": (delta, (67, 2, 16), (67, 2, 16), (67, 2, 24)),
    "delay line": (delay_line, (3, 90), (6,), (3, 6)),
    "long delay line": (delay_line, (2, 20), (100,), (2, 100)),
    "normalised": (normalised, (30, 3, 50), (3, 50)),
    "summed": (summed, (70, 300, 3), (3,)),
    "packed": (packed(False), (80, 6), (6,), (80,)),
    "packed in reverse": (packed(True), (80, 6), (6,), (80, 6)),
    "two loops": (two_loops, (65, 4)),
}


@pytest.mark.parametrize("name", CASES)
def test_values_are_the_loops(place, rng, name):
    program, *shapes = CASES[name]
    check_values(place, program, *(rng.normal(size=shape) for shape in shapes))


@pytest.mark.parametrize("name", CASES)
def test_gradients_are_the_loops(place, rng, name):
    program, *shapes = CASES[name]
    check_gradients(place, program, *(rng.normal(size=shape) for shape in shapes))


@pytest.mark.parametrize("turned", [[0], [0, 1], [1]])
@pytest.mark.parametrize("length", [64, 37])
def test_transposed_arguments(place, rng, turned, length):
    given = [rng.normal(size=shape) for shape in [(2, 24, length), (2, 24, length), (2, 24)]]
    ours = [place.put(x.mT).mT if at in turned else place.put(x) for at, x in enumerate(given)]
    found = kf.jit(lambda *given: gated_along_rows(kf.recur, *given))(*ours)
    assert_same(place.get(found), gated_along_rows(plain, *given), 1e-9)


def test_each_output_of_a_line_is_counted_once(place, rng):
    def program(loop, x, counts):
        signs = loop(lambda h, x: (h / 2 + x, (h > 0).sum(-1)), x[0], x)[1]
        np.add.at(counts, signs, 1)
        return counts

    x = rng.normal(size=(50, 3, 16))
    found = place.run(lambda *given: program(kf.recur, *given), x, np.zeros(17, np.int64))
    assert_same(found, program(plain, x, np.zeros(17, np.int64)))


def test_no_steps_leave_the_first_state(place):
    found = place.run(lambda *given: gated(kf.recur, *given), *[np.ones((0, 3))] * 2, np.ones(3))
    assert_same(found, (np.ones(3), np.ones((0, 3))))


@pytest.mark.parametrize(
    ("reverse", "wanted"), [(False, [11, 13, 23, 34, 39]), (True, [13, 12, 23, 39, 35])]
)
@pytest.mark.parametrize("first", [0, 1])
def test_each_segment_may_have_its_own_first_state(place, reverse, wanted, first):
    def program(init, x, heads):
        step = lambda h, x: twice(h + x)  # noqa: E731
        return kf.recur(step, init, x, reverse=reverse, heads=heads, per_segment=True)[1]

    found = place.run(
        program, np.array([10, 20, 30]), np.arange(1, 6), np.array([first, 0, 1, 1, 0]) > 0
    )
    assert_same(found, np.array(wanted))


def test_a_gradient_runs_the_forward_loop_once(rng):
    def program(x, dy):
        y, pull_back = kf.vjp(lambda x: kf.recur(lambda h, x: twice(np.tanh(h + x)), 0.0, x)[1], x)
        return y, pull_back(dy)

    function, x = kf.jit(program), rng.normal(size=(200, 8))
    with kf.simulate():
        function(x, x)
    assert function.launch_count == 2
    assert "recomputing 32 steps at a time on chip" in function.explain()


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda h, x: h + x, "return the next state and the output"),
        (lambda h, x: twice(np.concatenate([h, x])), "broadcast"),
        (lambda h, x: twice(h.astype(np.int32)), "turns a state of float64 into int32"),
        (lambda h, x: kf.recur(lambda h, x: twice(h + x), h, x), "cannot hold another recurrence"),
        (lambda h, x: twice(np.cumsum(h) + x), "write it as a sum over a mask"),
    ],
)
def test_a_bad_step_is_refused_with_its_remedy(step, words):
    with kf.simulate(), pytest.raises(kf.Error, match=words):
        kf.jit(lambda x: kf.recur(step, x[0], x))(np.ones((4, 3)))
