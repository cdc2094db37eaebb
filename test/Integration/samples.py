"""For each example: small inputs, and the results in float64 by NumPy."""

import numpy as np

from harness import from_bf16, to_bf16


def recurrence(a, b, axis):
    """h = a h + b, one step at a time."""
    a, b = (np.moveaxis(t, axis, 0) for t in np.broadcast_arrays(a, b))
    h = np.array(b, np.result_type(a, b, np.float64))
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


def as_complex(pairs):
    return pairs[..., 0] + 1j * pairs[..., 1]


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


def rle_encode(x):
    starts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
    return x[starts], np.diff(np.r_[starts, len(x)]), np.int64(len(starts))


def rle_decode(values, lengths, n):
    return [np.r_[np.repeat(values, lengths), np.zeros(n, np.int32)][:n]]


def packed_sequences(lengths, x):
    offsets = lengths.cumsum() - lengths
    positions = np.concatenate([np.arange(length) for length in lengths])
    sums = np.array([part.sum() for part in np.split(x, offsets[1:])])
    return offsets, positions == 0, positions, sums


def expert_routing(expert, rows, outputs, experts, capacity):
    slot = np.full(expert.shape, -1)
    there, back = np.zeros((experts * capacity, rows.shape[1])), np.zeros(rows.shape)
    for e in range(experts):
        for i, token in enumerate(np.flatnonzero(expert == e)[:capacity]):
            slot[token] = i
            there[e * capacity + i], back[token] = rows[token], outputs[e * capacity + i]
    return slot, there, back


def diagonal_ssm(u, *weights):
    a, b, c = map(as_complex, weights)
    return [(c * recurrence(a, b * u, 2)).real.sum(3, keepdims=True)]


def selective_scan(u, delta, a, b, c):
    return [(c * recurrence(np.exp(delta * a), delta * u * b, 3)).sum(2, keepdims=True)]


def filter_in_order(x, b0, b1, b2, a1, a2):
    y = np.zeros(x.shape)
    for row, out in zip(x.tolist(), y, strict=True):
        x1 = x2 = y1 = y2 = 0.0
        for n, value in enumerate(row):
            out[n] = b0 * value + b1 * x1 + b2 * x2 - a1 * y1 - a2 * y2
            x1, x2, y1, y2 = value, x1, out[n], y1
    return y.astype(x.dtype)


def count_depths(text):
    depths, depth, quoted, escaped = [], 0, False, False
    for c in text.tobytes().decode("latin1"):
        if escaped:
            escaped = False
        elif c == '"':
            quoted = not quoted
        elif quoted:
            escaped = c == "\\"
        else:
            depth += (c in "([{") - (c in ")]}")
        depths.append(depth)
    return np.array(depths, "i4")


def running_max(x):
    at = np.array([x[: end + 1].argmax() for end in range(len(x))], int)
    return x[at], at


def radix_pass(keys, values, shift):
    order = np.argsort(keys >> shift & 15, kind="stable")
    return keys[order], values[order]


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
    lengths = rng.integers(0, 9, 9000, np.int32)
    decay = as_pairs(np.exp(-uniform(3, 1, 16) / 10 + 1j * normal(3, 1, 16))).astype(np.float32)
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
        "complex_product": (
            [as_pairs(np.exp(1j * angles))],
            lambda z: [as_pairs(as_complex(z).cumprod())],
        ),
        "rle_encode": ([np.repeat(rng.integers(0, 3, 9000, np.int32), lengths)], rle_encode),
        "rle_decode": ([rng.integers(1, 99, 9000, np.int32), lengths, np.int64(n)], rle_decode),
        "packed_sequences": ([lengths, normal(lengths.sum())], packed_sequences),
        "expert_routing": (
            [
                rng.integers(0, 6, (700, 1), np.int32),
                half(700, 40),
                half(660, 40),
                np.int64(6),
                np.int64(110),
            ],
            expert_routing,
        ),
        "diagonal_ssm": (
            [normal(2, 3, 1500, 1), decay, normal(3, 1, 16, 2), normal(3, 1, 16, 2)],
            diagonal_ssm,
        ),
        "selective_scan": (
            [
                normal(2, 3, 1, 1500),
                uniform(2, 3, 1, 1500) / 10,
                -uniform(3, 16, 1),
                normal(2, 1, 16, 1500),
                normal(2, 1, 16, 1500),
            ],
            selective_scan,
        ),
        "summed_area": (
            [rng.integers(0, 256, (70, 301), np.uint8)],
            lambda image: [image.cumsum(1).cumsum(0)],
        ),
        "biquad": (
            [normal(3, 5000), *np.float32([0.2, 0.4, 0.2, -0.6, 0.3])],
            lambda *inputs: [filter_in_order(*inputs)],
        ),
        "running_max": ([np.floor(normal(n) + np.arange(n, dtype="f4") / 999)], running_max),
        "bracket_depth": (
            [rng.choice(np.frombuffer(b'()[]{}""\\a\xe9', np.uint8), n)],
            lambda text: [count_depths(text)],
        ),
        "radix_pass": ([rng.integers(0, 2**31, n, np.int32), normal(n), np.int32(8)], radix_pass),
        "line_numbers": ([rng.integers(0, 40, n, np.uint8)], lambda x: [np.cumsum(x == 10)]),
    }


def widen(array):
    if array.dtype == np.uint16:
        return from_bf16(array)
    return array.astype(np.float64) if array.dtype == np.float32 else array


SAMPLES = make_samples()
# The examples that take more than one launch.
LAUNCHES = {
    "rle_decode": 3,
    "packed_sequences": 4,
    "expert_routing": 5,
    "summed_area": 2,
    "radix_pass": 3,
}
