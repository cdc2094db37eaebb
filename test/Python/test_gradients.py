"""grad, vjp, jvp and stop_gradient, against formulas and central differences in NumPy."""

import numpy as np
import pytest

import kernelfuse as kf
from places import assert_same

INF, NAN = np.inf, np.nan


def differences(function, *arguments):
    """The gradients of a plain NumPy function that gives one number."""
    found = [np.zeros_like(x) for x in arguments]
    for x, gradient in zip(arguments, found, strict=True):
        for at in np.ndindex(x.shape):
            middle, values = x[at], []
            for step in (1e-6, -1e-6):
                x[at] = middle + step
                values.append(function(*arguments))
            x[at], gradient[at] = middle, (values[0] - values[1]) / 2e-6
    return tuple(found)


def pull(place, function, x, dy=None):
    y, pull_back = kf.vjp(function, place.put(np.asarray(x)))
    return place.get(pull_back(place.put(np.ones(y.shape) if dy is None else np.asarray(dy))))[0]


def assign(x, w):
    y = x * w
    y[1:, ::2] *= x[:-1, ::2]
    y[[0, 0, 2]] = x[1]
    return y


def add_at(x, w):
    y = x.copy()
    np.add.at(y, [2, 0, 2], x * w)
    return y


def centre(x):
    return x - x.max(1, keepdims=True)


PROGRAMS = {
    "cumsum": lambda x, w: np.cumsum(x * w, 1),
    "cumprod": lambda x, w: np.cumprod(x + w, 0),
    "logcumsumexp": lambda x, w: np.logaddexp.accumulate(x * w, 1),
    "softmax": lambda x, w: np.exp(x * w) / np.exp(x * w).sum(1, keepdims=True),
    "shifted softmax": lambda x, w: (e := np.exp(centre(x * w))) / e.sum(1, keepdims=True),
    "log-softmax": lambda x, w: (c := centre(x * w)) - np.log(np.exp(c).sum(1, keepdims=True)),
    "a sum the other way": lambda x, w: (e := np.exp(centre(x * w))) / e.sum(0, keepdims=True),
    "a sum with a constant": lambda x, w: (
        (e := np.exp(centre(x * w))) / (1 + e).sum(1, keepdims=True)
    ),
    "a maximum that stays": lambda x, w: (e := np.exp(centre(x * w))) * e / e.sum(1, keepdims=True),
    "norm": lambda x, w: (x - x.mean(0)) / np.sqrt(x.var(0) + 0.1) * w,
    "spread": lambda x, w: (x * w).std(1) + x.prod(1) + x.max(1) - np.abs(x).min(1),
    "views": lambda x, w: np.pad(np.concatenate([x.T[::-1], w[:, None]], 1).ravel()[1::3], 2),
    "take": lambda x, w: x[:, [3, 3, 0, -1]] * w[[1, 1, 1, 0]],
    "matmul": lambda x, w: x @ w,
    "hypot": lambda x, w: (
        np.hypot(x, w) + np.arctan2(x, w) + (np.abs(x) + 0.5) ** w + np.clip(x, w, 1)
    ),
    "complex": lambda x, w: np.abs(np.cumsum(np.exp(x + 1j * w), 1)),
    "assign": assign,
    "add_at": add_at,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_derivatives_are_the_differences(place, rng, name):
    def loss(x, w):
        return np.sin(PROGRAMS[name](x, w)).sum()

    x, w, dx, dw = (rng.normal(size=shape) for shape in [(3, 5), 5] * 2)
    wanted = differences(loss, x, w)
    assert_same(place.run(kf.grad(loss, (0, 1)), x, w), wanted, rtol=1e-6)
    value, tangent = place.get(kf.jvp(loss, place.put((x, w)), place.put((dx, dw))))
    along = (wanted[0] * dx).sum() + wanted[1] @ dw
    np.testing.assert_allclose([value, tangent], [loss(x, w), along], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("length", [1, 33, 5000])
def test_a_recurrence_against_its_adjoint_loop(place, rng, length):
    def run(a, b):
        return kf.scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b))[1]

    a, b, dh = rng.uniform(-1, 1, (3, length))
    a[::7] = 0
    h, total = np.zeros(length + 1), np.zeros(length + 1)
    for t in range(length):
        h[t + 1] = a[t] * h[t] + b[t]
    for t in reversed(range(length)):
        total[t] = dh[t] + (a[t + 1] * total[t + 1] if t + 1 < length else 0)
    found = place.run(lambda a, b, dh: kf.vjp(run, a, b)[1](dh), a, b, dh)
    assert_same(found, (total[:-1] * h[:-1], total[:-1]))


def add_logs(a, b):
    return kf.maximum(a, b) + kf.log1p(kf.exp(-abs(a - b)))


EDGES = {
    "one zero": (kf.prod, [2.0, 0, 3], [0, 6, 0]),
    "two zeros": (kf.prod, [2.0, 0, 0], [0, 0, 0]),
    "cumprod over zeros": (kf.cumprod, [2.0, 0, 3, 0], [1, 8, 0, 0]),
    "logcumsumexp from -inf": (kf.logcumsumexp, [-INF, -INF, 0, 0], [0, 0, 1.5, 0.5]),
    "logsumexp with -inf": (kf.logsumexp, [-INF, 0, 0], [0, 0.5, 0.5]),
    "logaddexp with -inf": (lambda x: kf.logaddexp(x, -INF), [1.0], [1]),
    "an untaken NaN": (lambda x: kf.where(x > 0, kf.sqrt(x), -x), [-4.0, 0, 4], [-1, -1, 0.25]),
    "an untaken array": (lambda x: kf.where(x > 0, x * kf.log(x)[::1], 0), [-1.0, 0, 1], [0, 0, 1]),
    "a taken NaN": (kf.sqrt, [-1.0, 0], [NAN, INF]),
    "tied maxima share": (kf.max, [1.0, 3, 3], [0, 0.5, 0.5]),
    "tied operands share": (lambda x: kf.maximum(x, 1.0), [0.0, 1, 2], [0, 0.5, 1]),
    "the last of a running tie": (kf.cummax, [1.0, 1, 0, 2], [1, 2, 0, 1]),
    "abs at 0": (kf.abs, [-1.0, 0], [-1, 0]),
    "a power at 0": (lambda x: x**2.5 + x**0, [0.0], [0]),
    "steps": (lambda x: kf.floor(x) + kf.sign(x) + x.astype(kf.int32), [0.5], [0]),
    "sigmoid far out": (kf.sigmoid, [-1000.0, 0, 1000], [0, 0.25, 0]),
    "softplus": (kf.softplus, [-1000.0, 0, 1000], [0, 0.5, 1]),
    "hypot at 0": (lambda x: kf.hypot(x, 0.0), [0.0, -2], [0, -1]),
    "exp on the real axis": (lambda x: kf.exp(1j * x + 1).imag, [0.0], [np.e]),
    "sqrt on the real axis": (lambda x: kf.sqrt(4 + 1j * x).imag, [0.0], [0.25]),
    "sqrt on the imaginary axis": (lambda x: kf.sqrt(x + 2j).real, [0.0], [0.25]),
    "a remainder of 0": (lambda x: x % 1 + x % -1, [0.0, 1, -2], [2, 2, 2]),
    "clip at its bounds": (lambda x: kf.clip(x, 0, 1), [-1.0, 0, 1, 2], [0, 1, 1, 0]),
    "std of equal values": (kf.std, [1.0, 1], [0, 0]),
    "logsumexp far out": (kf.logsumexp, [-1e20, -1e20], [0.5, 0.5]),
    "a tiny angle": (lambda x: kf.arctan2(x, 1e-200) * 1e-200, [1e-200], [0.5]),
    "a smooth combiner at a tie": (lambda x: kf.reduce(add_logs, x), [3.0, 3], [0.5, 0.5]),
    "hypot's curvature": (kf.grad(lambda x: kf.hypot(x, 1).sum()), [0.0, 1], [1, 8**-0.5]),
    "curvature of equal values": (lambda x: kf.grad(kf.var)(x)[0], [1.0, 1], [0.5, -0.5]),
    "nothing": (lambda x: kf.cumsum(x) * x.sum(), [], []),
    "stopped": (lambda x: x * kf.stop_gradient(x * x), [3.0], [9]),
}


@pytest.mark.parametrize("name", EDGES)
def test_edges(place, name):
    function, x, wanted = EDGES[name]
    assert_same(pull(place, function, x), np.array(wanted, float))


def test_narrow_gradients_are_summed_in_f32(place):
    x, w = np.ones((5000, 2), np.float16), np.ones(2, np.float16)
    found = place.run(kf.grad(lambda x, w: (x * w).astype(kf.float32).sum(), 1), x, w)
    assert_same(found, np.full(2, 5000, np.float16), rtol=1e-9)
    wanted = np.arange(5000, 0, -1).astype(np.float16)
    assert_same(pull(place, kf.cumsum, x[:, 0].copy()), wanted, rtol=1e-9)


def test_a_maximum_that_cancels_adds_no_error(kernels, rng):
    x, dy = rng.normal(size=(2, 8, 4096)).astype(np.float32)
    p = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(1, keepdims=True)
    wanted = p * (dy - (p * dy).sum(1, keepdims=True))
    found = pull(kernels, lambda x: PROGRAMS["shifted softmax"](x, 1), x, dy)
    assert np.linalg.norm(found - wanted) < 1.5e-7 * np.linalg.norm(wanted)


def test_higher_derivatives(place):
    x = np.array([0.0, 1, -2])
    slope = kf.grad(lambda x: kf.softplus(x).sum() + kf.cumprod(x)[-1])
    share = 1 / (1 + np.exp(-x))
    wanted = share * (1 - share) + [x[1] + x[2], x[0] + x[2], x[0] + x[1]]
    assert_same(place.run(kf.grad(lambda x: slope(x).sum()), x), wanted)
    assert_same(place.get(kf.jvp(slope, place.put((x,)), place.put((np.ones(3),))))[1], wanted)


def test_an_inner_derivative_takes_the_outer_variable_for_a_constant(place):
    def outer(x):
        return (x * kf.grad(lambda y: (x * y * y).sum())(x)).sum()

    assert_same(place.run(kf.grad(outer), np.array([2.0])), np.array([24.0]))


def test_a_step_of_descent_is_one_kernel(kernels, rng):
    @kf.jit
    def step(x, rate):
        return x - rate * kf.grad(lambda x: (kf.cumsum(x, 1) ** 2).sum())(x)

    x = rng.normal(size=(4, 100))
    wanted = x - 0.1 * np.cumsum(2 * np.cumsum(x, 1)[:, ::-1], 1)[:, ::-1]
    assert_same(kernels.run(step, x, 0.1), wanted, rtol=1e-10)
    assert step.launch_count == 1


def test_structures_numbers_and_aux(place):
    def loss(weights, scale, *, power):
        total = scale * (weights["a"] ** power * weights["at"]).sum()
        return total, {"total": total}

    weights = place.put({"a": np.array([1, 2], np.float32), "at": np.array([1, 3], np.int32)})
    (found, by_scale), aux = place.get(kf.grad(loss, (0, -1), has_aux=True)(weights, 0.5, power=2))
    assert (found["at"], found["a"].dtype, found["a"].tolist()) == (None, np.float32, [1, 6])
    assert (by_scale, aux["total"]) == (13, 6.5)


def test_numbers_alone():
    assert kf.grad(kf.sin)(0.0) == 1
    assert kf.grad(lambda x, sign: x * x if sign > 0 else -x)(2.0, 1.0) == 4
    assert kf.jvp(lambda x: x * x, (3.0,), (1.0,)) == (9, 6)
    assert kf.vjp(lambda x: x * x, 3.0)[1](2.0) == (12,)


def test_a_complex_gradient_is_conjugated_as_in_jax(place):
    z = np.array([1 + 2j])
    assert_same(place.run(kf.grad(lambda z: (abs(z) ** 2).sum()), z), 2 * z.conj())
    assert_same(pull(place, lambda z: z * z, z, [1j]), 2j * z)


def test_a_pullback_keeps_what_the_function_saw(place):
    x, pullbacks = place.put(np.array([1.0, 2])), []
    for scale in (2.0, 3.0, 4.0):
        w = place.put(np.array([scale, 1]))
        pullbacks.append(kf.vjp(lambda x: x * x * w + scale * x, x)[1])  # noqa: B023
        w[:] = 0
    x[:] = 0
    found = [place.get(each(place.put(np.ones(2))))[0].tolist() for each in pullbacks]
    assert found == [[6, 6], [9, 7], [12, 8]]


def test_what_the_function_reads_is_read_in_each_call(place):
    w = place.put(np.ones(2))
    slope = kf.grad(lambda x: (x * w).sum())
    for value in (1.0, 5.0):
        w = place.put(np.full(2, value))
        assert_same(place.run(slope, np.ones(2)), np.full(2, value))
    assert slope.program_count == 1


def test_the_function_changes_only_its_own_copy(place):
    def loss(x):
        x *= x
        return x.sum()

    x = place.put(np.array([3.0]))
    assert_same(place.get((kf.grad(loss)(x), x)), (np.array([6.0]), np.array([3.0])))


REFUSED = {
    "grad needs one real number": lambda x: kf.grad(kf.sin)(x),
    "no float to differentiate by": lambda x: kf.grad(kf.sum)(x.astype(int)),
    "gives no float": lambda x: kf.vjp(kf.argmax, x),
    "argnums is 1": lambda x: kf.grad(kf.sum, 1)(x),
    r"a cotangent has the shape \(2,\)": lambda x: kf.vjp(kf.sin, x)[1](x[:2]),
    "does not match the result": lambda x: kf.vjp(lambda x: (x, x), x)[1](x),
    "primals is no tuple": lambda x: kf.jvp(kf.sin, x, x),
    "state of 36 values has 72": lambda x: kf.vjp(
        lambda x: kf.scan(kf.matmul, x), x[:, None, None] * np.eye(6)
    )[1](np.ones((3, 6, 6))),
    "return a pair": lambda x: kf.grad(kf.sum, has_aux=True)(x),
}


@pytest.mark.parametrize("message", REFUSED)
def test_mistakes(message):
    with pytest.raises(kf.Error, match=message):
        REFUSED[message](np.ones(3))


@pytest.mark.parametrize(("combine", "wanted"), [("max", [0, 1, 0]), ("min", [1, 0, 1])])
def test_only_the_winner_of_a_scatter_has_a_gradient(place, combine, wanted):
    def function(values):
        return kf.scatter(kf.array([2.0, 9.0]), kf.array([0, 0, 1]), values, combine=combine)

    assert pull(place, function, [1.0, 3.0, 5.0]).tolist() == wanted
