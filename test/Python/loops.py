"""What `kf.recur` means, as a plain loop in NumPy, and checks against it."""

import math

import numpy as np

import kernelfuse as kf
from kernelfuse._ir.trees import flatten, unflatten
from places import assert_same, each


def plain(step, init, xs, axis=0, reverse=False, heads=None):
    length = flatten(xs)[0][0].shape[axis]
    state, ys = init, [None] * length
    for t in reversed(range(length)) if reverse else range(length):
        if heads is not None and t + reverse < length:
            flags = np.take(heads, t + reverse, axis if heads.ndim > 1 else 0)
            pairs = zip(flatten(init)[0], flatten(state)[0], strict=True)
            state = unflatten(flatten(init)[1], [np.where(flags, *pair) for pair in pairs])
        state, ys[t] = step(state, each(lambda x, t=t: np.take(x, t, axis), xs))
    stacks = [np.stack(y, axis) for y in zip(*(flatten(y)[0] for y in ys), strict=True)]
    return state, unflatten(flatten(ys[0])[1], stacks)


def check_values(place, program, *arguments, rtol=1e-9):
    """`program` takes the function that runs its loops, and then the arguments."""
    found = place.run(lambda *given: program(kf.recur, *given), *arguments)
    assert_same(found, each(np.asarray, program(plain, *arguments)), rtol)


def check_slopes(place, traced, oracle, arguments, rtol=2e-6):
    """Each gradient of a weighted sum of the results, along a random direction, against central
    differences of the oracle."""
    rng = np.random.default_rng(3)
    weights = [rng.normal(size=np.shape(y)) for y in flatten(oracle(*arguments))[0]]
    varied = [at for at, x in enumerate(arguments) if x.dtype.kind == "f"]

    def weigh(function, weights, *given):
        pairs = zip(flatten(function(*given))[0], weights, strict=True)
        return sum((y * w).sum() for y, w in pairs)

    gradient = kf.grad(lambda w, *given: weigh(traced, w, *given), [at + 1 for at in varied])
    for at, found in zip(varied, place.run(gradient, weights, *arguments), strict=True):
        direction, ends = rng.normal(size=arguments[at].shape), []
        for distance in (1e-6, -1e-6):
            moved = [x + distance * direction if i == at else x for i, x in enumerate(arguments)]
            ends.append(weigh(oracle, weights, *moved))
        bound = rtol * (1 + np.abs(found * direction).sum())
        assert abs((found * direction).sum() - (ends[0] - ends[1]) / 2e-6) < bound, at


def check_gradients(place, program, *arguments):
    traced, oracle = (lambda *given, loop=loop: program(loop, *given) for loop in (kf.recur, plain))
    check_slopes(place, traced, oracle, arguments)


def widen(tree, dtype=np.float64):
    return each(lambda x: np.asarray(x, dtype), tree)


def assert_as_good(found, own, exact):
    """Within twice the error of the plain loop in the same type, or of one rounding."""
    for ours, theirs, right in zip(*(flatten(x)[0] for x in (found, own, exact)), strict=True):
        floor = np.finfo(ours.dtype).eps * np.abs(right).max()
        assert np.abs(ours - right).max() <= 2 * max(np.abs(theirs - right).max(), floor)


def butterworth(order, cutoff, is_high=False):
    """By the bilinear transform. `cutoff` is a share of the Nyquist rate."""
    poles = (
        math.tan(math.pi * cutoff / 2) * 1j * np.exp(1j * np.pi * (np.arange(order) + 0.5) / order)
    )
    a, b = np.poly((1 + poles) / (1 - poles)).real, np.poly([1 if is_high else -1] * order)
    edge = -1 if is_high else 1
    return b * np.polyval(a, edge) / np.polyval(b, edge), a
