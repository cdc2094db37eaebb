"""For each example: small inputs, and the results in float64 by NumPy."""

import numpy as np

from harness import from_bf16, to_bf16


def recurrence(a, b, axis):
    """h = a h + b, one step at a time."""
    a, b = (np.moveaxis(t, axis, 0) for t in np.broadcast_arrays(a, b))
    h = np.array(b, np.float64)
    for i in range(1, len(h)):
        h[i] += a[i] * h[i - 1]
    return np.moveaxis(h, 0, axis)


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def gae(r, v, following, done):
    advantage = recurrence((0.9405 * ~done)[::-1], (r + 0.99 * ~done * following - v)[::-1], 0)[
        ::-1
    ]
    return advantage, advantage + v


def mingru(g, c):
    z = 1 / (1 + np.exp(-g))
    return [recurrence(1 - z, z * c, 1)]


def drawdown(r):
    wealth = np.cumprod(1 + r, 1)
    return [wealth / np.maximum.accumulate(wealth, 1) - 1]


def gelu(v):
    return 0.5 * v * (1 + np.tanh(np.sqrt(2 / np.pi) * (v + 0.044715 * v**3)))


def add_rmsnorm(x, r, w):
    s = from_bf16(to_bf16(x + r))
    return s, s / np.sqrt(np.mean(s**2, 1, keepdims=True) + 1e-6) * w


def complex_product(re, im):
    product = np.cumprod(re + 1j * im)
    return product.real, product.imag


def make_samples():
    """From each example's name to its inputs, and to a function of them with floats widened."""
    rng = np.random.default_rng(11)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    def uniform(*shape):
        return rng.random(shape, np.float32)

    def half(*shape):
        return to_bf16(normal(*shape))

    n, angles = 40_001, normal(20_000)
    return {
        "cumsum_i32": (
            [rng.integers(-(2**31), 2**31, n, np.int32)],
            lambda x: [x.cumsum(dtype=np.int32)],
        ),
        "cumsum_f32": ([normal(n)], lambda x: [x.cumsum()]),
        "cumsum_rows": ([normal(9, 4096)], lambda x: [x.cumsum(1)]),
        "cumsum_cols": ([normal(700, 128)], lambda x: [x.cumsum(0)]),
        "segmented": ([normal(n), uniform(n) < 1e-3], lambda x, f: [recurrence(~f, x, 0)]),
        "ema": ([normal(n)], lambda x: [recurrence(0.99, 0.01 * x, 0)]),
        "linrec_inner": (
            [uniform(2, 3, 8192), normal(2, 3, 8192)],
            lambda a, b: [recurrence(a, b, 2)],
        ),
        "mingru": ([half(2, 300, 96), half(2, 300, 96)], mingru),
        "gae": ([*(normal(300, 128) for _ in range(3)), uniform(300, 128) < 0.01], gae),
        "top_p": (
            [-np.sort(3 * normal(3, 1000))],
            lambda x: [np.where(softmax(x).cumsum(1) - softmax(x) > 0.9, -np.inf, x)],
        ),
        "transmittance": (
            [uniform(70, 192), uniform(70, 192) / 10],
            lambda s, d: [-np.expm1(-s * d) * np.exp(s * d - (s * d).cumsum(1))],
        ),
        "logcumsumexp": ([normal(3, 8192)], lambda x: [np.logaddexp.accumulate(x, 1)]),
        "drawdown": ([normal(3, 8192) / 100], drawdown),
        "compact": ([normal(n)], lambda x: [x[x > 0], np.sum(x > 0)]),
        "bias_gelu": ([half(9, 4096), half(4096)], lambda x, b: [gelu(x + b)]),
        "add_rmsnorm": ([half(5, 4096), half(5, 4096), half(4096)], add_rmsnorm),
        "softmax": ([normal(5, 4096)], lambda x: [softmax(x)]),
        "complex_product": ([np.cos(angles), np.sin(angles)], complex_product),
        "line_numbers": ([rng.integers(0, 40, n, np.uint8)], lambda x: [np.cumsum(x == 10)]),
    }


def widen(array):
    if array.dtype == np.uint16:
        return from_bf16(array)
    return array.astype(np.float64) if array.dtype == np.float32 else array


SAMPLES = make_samples()
