"""Random steps, with and without a closed form, against the plain loop and its differences."""

import numpy as np
import pytest

from loops import check_gradients, check_values

#: Each takes a state, another state or an input, an input and a weight, and keeps values bounded.
AFFINE = [
    lambda h, other, x, w: h * np.tanh(x) * 0.6 + other * 0.3,
    lambda h, other, x, w: (other - h) / (3 + w * w) - x,
    lambda h, other, x, w: np.where(x > 1, w, h * 0.9),
    lambda h, other, x, w: h[..., ::-1] * 0.7 + x,
    lambda h, other, x, w: np.concatenate([other[..., 1:], h[..., :1]], -1) * 0.8,
    lambda h, other, x, w: (h * np.tanh(w)).mean(-1, keepdims=True) * 0.8 + x,
    lambda h, other, x, w: (h[..., None, :] * np.tanh(w[:, None] + w)).mean(-1) * 0.9 + x,
]
OTHERS = [
    lambda h, other, x, w: np.maximum(h - 0.5, x + w),
    lambda h, other, x, w: np.logaddexp(h - 1, x),
    lambda h, other, x, w: np.tanh(h * 0.7 + other * x * 0.1),
    lambda h, other, x, w: h * 0.4 - h.max(-1, keepdims=True) * 0.4 + x,
    lambda h, other, x, w: h * 0.5 + np.sin(x * w).sum(-1, keepdims=True),
]
ENDINGS = [
    lambda y, x, axis: y,
    lambda y, x, axis: np.sin(y) * x,
    lambda y, x, axis: y.sum(-1),
    lambda y, x, axis: (y * x).sum(axis),
    lambda y, x, axis: y.max(1 - axis),
    lambda y, x, axis: np.flip(y, axis)[..., ::2],
    lambda y, x, axis: y.reshape(-1),
]


def draw_program(rng, is_long):
    def pick(options):
        return options[rng.integers(len(options))]

    length = rng.integers(4096, 4400) if is_long else pick([1, 2, 7, 16, 64, 65, 96, 150])
    lines, width = (
        (pick([1, 2]), pick([1, 2, 3]))
        if is_long
        else (pick([1, 3, 40]), pick([1, 2, 5, 8, 33, 70]))
    )
    count, axis, reverse = rng.integers(1, 4), int(rng.integers(2)), bool(rng.integers(2))
    pool = AFFINE if rng.random() < 0.5 else AFFINE + OTHERS
    moves = [
        (rng.integers(count), rng.integers(count), pick(pool), rng.integers(2))
        for _ in range(rng.integers(1, 5))
    ]
    endings, has_heads = [pick(ENDINGS) for _ in range(2)], rng.random() < 0.3

    def program(loop, x, shared, w, marks, *init):
        def step(states, slices):
            states = list(states)
            for to, other, move, source in moves:
                states[to] = move(states[to], states[other], slices[source], w) + 0 * slices[0]
            return tuple(states), (states[0], states[-1] * slices[1])

        heads = marks > 1.5 if has_heads else None
        last, ys = loop(step, init, (x, np.cos(shared)), axis=axis, reverse=reverse, heads=heads)
        return last, [ending(y, x, axis) for ending, y in zip(endings, ys, strict=True)]

    def over_steps(*shape):
        return np.moveaxis(rng.normal(size=(length, *shape)), 0, axis).copy()

    arguments = (
        over_steps(lines, width),
        over_steps(1, width),
        rng.normal(size=width),
        rng.normal(size=length),
    )
    return program, *arguments, *rng.normal(size=(count, lines, width))


@pytest.mark.parametrize(
    "seed",
    [
        *range(16),
        109,
        *(pytest.param(k, marks=pytest.mark.full) for k in range(16, 200) if k != 109),
    ],
)
def test_random_steps(kernels, seed):
    drawn = draw_program(np.random.default_rng(seed), is_long=seed % 8 == 0)
    check_values(kernels, *drawn, rtol=1e-8)
    check_gradients(kernels, *drawn)
