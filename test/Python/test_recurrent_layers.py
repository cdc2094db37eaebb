"""Each layer against its definition, written as a plain loop in float64."""

import importlib
import itertools
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import kernelfuse as kf
from kernelfuse import layers
from loops import check_slopes
from places import Place, assert_same, each

NAN = np.nan


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def draw(rng, *shapes):
    return [rng.normal(size=shape) for shape in shapes]


def check(place, layer, oracle, *arguments, rtol=1e-9):
    assert_same(place.run(layer, *arguments), oracle(*arguments), rtol)
    check_slopes(place, layer, oracle, arguments)


def selective(u, delta, a, b, c, d, z, bias, h, sequences=None):
    def at(m, t):
        m = m[..., t] if m.ndim > 2 else m[None]
        return m[:, None] if m.ndim == 2 else np.repeat(m, u.shape[1] // m.shape[1], 1)

    dt, y = np.logaddexp(delta + bias[:, None], 0), np.zeros_like(u)
    for t in range(u.shape[2]):
        if sequences is not None and t:
            h = h * (sequences[:, t] == sequences[:, t - 1])[:, None, None]
        h = np.exp(-dt[..., t, None] * a * a) * h + (dt * u)[..., t, None] * at(b, t)
        y[..., t] = (h * at(c, t)).sum(2)
    return (y + d[:, None] * u) * z * sigmoid(z), h


def draw_selective(rng, b, c):
    wide = (2, 6, 70)
    return draw(rng, wide, wide, (6, 4), b, c, (6,), wide, (6,), (2, 6, 4))


@pytest.mark.parametrize(
    ("b", "c"), [((2, 4, 70), (2, 4, 70)), ((2, 3, 4, 70), (2, 2, 4, 70)), ((6, 4), (2, 4, 70))]
)
def test_selective_scan(place, rng, b, c):
    def ours(u, delta, a, b, c, d, z, bias, h):
        return layers.selective_scan_fn(u, delta, -a * a, b, c, d, z, bias, True, True, h)

    check(place, ours, selective, *draw_selective(rng, b, c))


def test_selective_scan_starts_each_packed_sequence_afresh(place, rng):
    def ours(u, delta, a, *rest):
        return layers.selective_scan_fn(u, delta, -a * a, *rest[:5], True, True, *rest[5:])

    sequences = np.cumsum(rng.random((2, 70)) < 0.1, 1, dtype=np.int32)
    check(place, ours, selective, *draw_selective(rng, (2, 4, 70), (2, 4, 70)), sequences)


def test_selective_scan_with_complex_rates(place, rng):
    u, dt, b, c = draw(rng, (1, 3, 9), (1, 3, 9), (1, 2, 18), (1, 2, 18))
    a, h, y = -rng.random((3, 2)) + 1j * rng.random((3, 2)), 0, np.zeros_like(u)
    for t in range(9):
        bt, ct = (m[:, None, :, 2 * t] + 1j * m[:, None, :, 2 * t + 1] for m in (b, c))
        h = np.exp(dt[..., t, None] * a) * h + (dt * u)[..., t, None] * bt
        y[..., t] = 2 * (h * ct).sum(2).real
    assert_same(place.run(layers.selective_scan_fn, u, dt, a, b, c), y, 1e-9)


@pytest.mark.parametrize("has_heads", [False, True])
def test_selective_state_update_takes_one_step(place, rng, has_heads):
    u, dt, a, b, c, d, z, bias, h = draw_selective(rng, (2, 1, 4, 70), (2, 1, 4, 70))
    y, last = selective(u[..., :1], dt[..., :1], a, b, c, d, z[..., :1], bias, h)
    dim = (3, 2) if has_heads else (6,)
    states = place.put(np.concatenate([h[1:], h[:1] * 0, h[:1]]).reshape(3, *dim, 4))
    u, dt, z = (x[..., 0].reshape(2, *dim) for x in (u, dt, z))
    given = u, dt, (-a * a).reshape(*dim, 4), b[..., 0], c[..., 0], d.reshape(dim), z
    found = layers.selective_state_update(
        states, *place.put((*given, bias.reshape(dim), True, np.array([2, 0])))
    )
    assert_same(place.get(found).reshape(2, 6), y[..., 0], 1e-9)
    assert_same(place.get(states).reshape(3, 6, 4), np.stack([last[1], 0 * h[0], last[0]]), 1e-9)


def convolve(x, weight, bias, before):
    whole = np.concatenate([before, x], 2)
    taps = (weight[:, k, None] * whole[..., k : k + x.shape[2]] for k in range(weight.shape[1]))
    y = sum(taps) + bias[:, None]
    return y * sigmoid(y), whole[..., x.shape[2] :]


@pytest.mark.parametrize("width", [1, 4, 16])
def test_causal_convolution(place, rng, width):
    def ours(x, weight, bias, before):
        return layers.causal_conv1d_fn(x, weight, bias, None, before, True, activation="silu")

    check(place, ours, convolve, *draw(rng, (2, 5, 70), (5, width), (5,), (2, 5, width - 1)))


def test_causal_convolution_stops_at_each_sequence(place, rng):
    x, weight, bias = draw(rng, (1, 30, 5), (5, 3), (5,))
    x, zeros, sequences = x.mT, np.zeros((1, 5, 2)), (np.arange(30) // 10)[None]
    wanted = [convolve(part, weight, bias, zeros)[0] for part in np.split(x, 3, 2)]
    found = place.run(
        layers.causal_conv1d_fn, x, weight, bias, sequences, None, False, None, "silu"
    )
    assert_same(found, np.concatenate(wanted, 2), 1e-9)


@pytest.mark.parametrize("is_ring", [False, True])
def test_causal_convolution_goes_on_from_its_state(place, rng, is_ring):
    x, weight, bias = draw(rng, (2, 5, 12), (5, 3), (5,))
    state, found = place.put(np.zeros((2, 5, 4))), []
    for start, end in itertools.pairwise([0, 1, 3, 6, 7, 12]):
        turns = np.full(2, start) if is_ring else None
        new, *rest = place.put((x[..., start:end], weight, bias, "silu", turns))
        found.append(place.get(layers.causal_conv1d_update(new, state, *rest)))
    assert_same(np.concatenate(found, 2), convolve(x, weight, bias, 0 * x[..., :2])[0], 1e-9)
    assert_same(place.get(state), x[..., 8:])


def filter_directly(b, a, x):
    y = np.zeros_like(x)
    for t in range(x.shape[-1]):
        y[..., t] = sum(b[k] * x[..., t - k] for k in range(min(len(b), t + 1)))
        y[..., t] -= sum(a[k] * y[..., t - k] for k in range(1, min(len(a), t + 1)))
        y[..., t] /= a[0]
    return y


@pytest.mark.parametrize(("b", "a"), [([2, 1, 0.5], [2, -1, 0.3]), ([1, 2, 3, 4], [1]), ([3], [2])])
def test_lfilter(place, rng, b, a):
    arrays = np.array(b, float), np.array(a, float), rng.normal(size=(3, 70))
    check(place, layers.lfilter, filter_directly, *arrays)
    found = place.run(lambda x: layers.lfilter(b, a, x, axis=0), arrays[2].T)
    assert_same(found, filter_directly(*arrays).T, 1e-9)


def test_filters_go_on_from_their_delays(place, rng):
    sos, x = np.array([[1, 2, 1, 1, -0.5, 0.2], [1, 0, -1, 1, 0.3, 0.6]]), rng.normal(size=(3, 40))
    once = filter_directly(sos[0, :3], sos[0, 3:], x)
    twice = filter_directly(sos[1, :3], sos[1, 3:], once)
    assert_same(place.run(layers.sosfilt, sos, x), twice, 1e-9)
    for layer, given, delays, wanted in [
        (layers.sosfilt, [sos], np.zeros((2, 3, 2)), twice),
        (layers.lfilter, [sos[0, :3], sos[0, 3:]], np.zeros((3, 2)), once),
    ]:
        first, after = place.run(layer, *given, x[:, :15], -1, delays)
        second = place.run(layer, *given, x[:, 15:], -1, after)[0]
        assert_same(np.concatenate([first, second], 1), wanted, 1e-9)


@pytest.fixture
def gappy(rng):
    x = rng.normal(size=60)
    x[[0, 1, 9, 20, 21, 22, 23, 24, 25]], x[40] = NAN, np.inf
    return x


@pytest.mark.parametrize("ignore_na", [False, True])
@pytest.mark.parametrize("adjust", [False, True])
def test_exponential_weights(place, gappy, adjust, ignore_na):
    weights, wanted = np.zeros(60), np.full((2, 60), NAN)
    for t in range(60):
        seen = np.isfinite(gappy[t])
        weights *= 0.7 if seen or not ignore_na else 1
        weights[t] = seen * (1 if adjust else 0.3)
        weights /= weights.sum() if seen and not adjust else 1
        if np.count_nonzero(weights) >= 3:
            w, x = weights[weights > 0] / weights.sum(), gappy[weights > 0]
            wanted[:, t] = w @ x, w @ (x - w @ x) ** 2 / (1 - w @ w)
    for layer, own in zip((layers.ewm_mean, layers.ewm_var), wanted, strict=True):
        assert_same(place.run(layer, gappy, 0.3, 0, adjust, ignore_na, 3), own, 1e-9)


@pytest.mark.parametrize("op", ["sum", "mean", "var", "min", "max"])
@pytest.mark.parametrize(("window", "least"), [(1, None), (5, None), (5, 0), (7, 2), (100, 1)])
def test_rolling_forgets_what_has_left(place, gappy, op, window, least):
    gappy[30] = 1e150
    wanted = np.full(60, NAN)
    for t in range(60):
        own = gappy[max(t + 1 - window, 0) : t + 1]
        own = own[np.isfinite(own)]
        if len(own) >= max(window if least is None else least, {"sum": 0, "var": 2}.get(op, 1)):
            wanted[t] = own.var(ddof=1) if op == "var" else getattr(own, op)()
    found = place.run(layers.rolling, np.stack([gappy] * 2, 1), window, op, 0, least)
    assert_same(found, np.stack([wanted] * 2, 1), 1e-9)


def gated(x, r, i, a, h):
    a, y = sigmoid(a) ** (8 * sigmoid(r)), np.zeros_like(x)
    for t in range(x.shape[1]):
        h = y[:, t] = a[:, t] * h + np.sqrt(1 - a[:, t] ** 2) * sigmoid(i[:, t]) * x[:, t]
    return y, h


def test_rg_lru(place, rng):
    check(place, layers.rg_lru, gated, *draw(rng, *[(2, 70, 5)] * 3, (5,), (2, 5)))


NARROW = {
    "selective_scan": (
        lambda u, dt, a, *rest: layers.selective_scan_fn(u, dt, -a * a, *rest[:5], True, False, rest[5]),
        lambda u, dt, a, *rest: selective(u, dt, a, *rest)[0],
        [(2, 8, 72), (2, 8, 72), (8, 4), (2, 4, 72), (2, 4, 72), (8,), (2, 8, 72), (8,), (2, 8, 4)],
    ),
    "causal_conv1d": (
        lambda x, w, bias, before: layers.causal_conv1d_fn(x, w, bias, None, before, activation="silu"),
        lambda *given: convolve(*given)[0],
        [(2, 8, 72), (8, 4), (8,), (2, 8, 3)],
    ),
    "rg_lru": (
        lambda *given: layers.rg_lru(*given)[0],
        lambda *given: gated(*given)[0],
        [*[(2, 72, 8)] * 3, (8,), (2, 8)],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", NARROW)
def test_layers_in_bfloat16(place, rng, name):
    import torch

    ours, oracle, shapes = NARROW[name]
    tensors = [torch.tensor(x, device=place.device).bfloat16() for x in draw(rng, *shapes)]
    first, *rest = (x.double().cpu().numpy() for x in tensors)
    wanted = oracle(first, *rest)
    found = place.run(ours, *tensors).double().cpu().numpy()
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2**-7 * np.abs(wanted).max())

    gradient = kf.grad(lambda *given: ours(*given).astype("float32").sum())
    slopes = place.run(gradient, *tensors).double().cpu().numpy()
    direction = np.sign(slopes) * rng.random(first.shape)
    ends = [oracle(first + distance * direction, *rest).sum() for distance in (1e-6, -1e-6)]
    assert (slopes * direction).sum() == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=2**-7)


def test_wkv(place, rng):
    def oracle(w, u, k, v):
        y = np.zeros_like(v)
        for t in range(v.shape[1]):
            ages = np.arange(t)[::-1, None]
            weights = np.exp(np.concatenate([k[:, :t] - ages * w, k[:, t : t + 1] + u], 1))
            y[:, t] = (weights * v[:, : t + 1]).sum(1) / weights.sum(1)
        return y

    def in_halves(w, u, k, v):
        first, state = layers.wkv(w, u, k[:, :30], v[:, :30])
        return kf.concatenate([first, layers.wkv(w, u, k[:, 30:], v[:, 30:], state)[0]], 1)

    check(place, in_halves, oracle, rng.random(5), *draw(rng, (5,), (2, 70, 5), (2, 70, 5)))


def test_delta_rule(place, rng):
    def oracle(q, k, v, beta, s):
        y = np.zeros_like(v)
        for t in range(v.shape[1]):
            error = beta[:, t, :, None] * (v[:, t] - np.einsum("bhkv,bhk->bhv", s, k[:, t]))
            s = s + np.einsum("bhk,bhv->bhkv", k[:, t], error)
            y[:, t] = np.einsum("bhkv,bhk->bhv", s, q[:, t]) / math.sqrt(8)
        return y, s

    q, k, v, s = draw(rng, (2, 70, 3, 8), (2, 70, 3, 8), (2, 70, 3, 5), (2, 3, 8, 5))
    ours = lambda q, k, v, beta, s: layers.delta_rule(q, k, v, beta, initial_state=s)  # noqa: E731
    check(place, ours, oracle, q, k / 4, v, rng.random((2, 70, 3)), s)


def test_advantages(place, rng):
    def gae(rewards, values, next_values, dones):
        y = np.zeros((71, 3))
        for t in reversed(range(70)):
            y[t] = rewards[t] - values[t] + 0.99 * ~dones[t] * (next_values[t] + 0.95 * y[t + 1])
        return y[:70]

    def vtrace(rewards, values, next_values, discounts, log_rhos):
        rhos, ahead = np.minimum(np.exp(log_rhos), 1), np.zeros((71, 3))
        for t in reversed(range(70)):
            error = rewards[t] + discounts[t] * next_values[t] - values[t]
            ahead[t] = rhos[t] * error + discounts[t] * rhos[t] * ahead[t + 1]
        return values + ahead[:70], rhos * (
            rewards + discounts * (next_values + ahead[1:]) - values
        )

    *arrays, log_rhos = draw(rng, *[(70, 3)] * 4)
    check(place, layers.gae, gae, *arrays, rng.random((70, 3)) < 0.1)
    check(place, layers.vtrace, vtrace, *arrays, rng.random((70, 3)), log_rhos)


def sum_all_paths(scores, targets, steps, lengths):
    losses = []
    for row, (target, count, length) in enumerate(zip(targets, steps, lengths, strict=True)):
        total = 0.0
        for path in itertools.product(range(3), repeat=count):
            if [k for k, _ in itertools.groupby(path) if k] == list(target[:length]):
                total += np.exp(scores[np.arange(count), row, list(path)].sum())
        losses.append(-math.log(total) if total else math.inf)
    return np.array(losses)


def test_ctc_loss_sums_all_paths(place, rng):
    scores, targets = rng.normal(size=(6, 4, 3)), np.array([[1, 1, 2], [2, 1, 0], [0] * 3, [1] * 3])
    given = scores, targets, np.array([6, 4, 5, 4]), np.array([3, 2, 0, 3])
    wanted = sum_all_paths(*given)
    assert wanted[3] == math.inf
    assert_same(place.run(layers.ctc_loss, *given, 0, "none"), wanted, 1e-9)
    joined = scores, np.array([1, 1, 2, 2, 1, 1, 1, 1]), (6, 4, 5, 4), (3, 2, 0, 3)
    assert_same(
        place.run(layers.ctc_loss, *joined, 0, "sum", True), np.array(wanted[:3].sum()), 1e-9
    )
    check_slopes(
        place,
        lambda *given: layers.ctc_loss(*given, zero_infinity=True),
        lambda *given: (sum_all_paths(*given)[:3] / [3, 2, 1]).sum() / 4,
        given,
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: layers.rolling(x, 3, "median"), "op must be"),
        (lambda x: layers.rolling(x, 3, "sum", min_periods=4), "min_periods"),
        (lambda x: layers.ewm_mean(x, 1.5), "alpha must be"),
        (lambda x: layers.lfilter([1], [1, 2], x, zi=x), "with 1 along the axis"),
        (lambda x: layers.causal_conv1d_fn(x, x[0], activation="relu"), "pass None"),
        (lambda x: layers.ctc_loss(x, x, x, x, reduction="max"), "pass 'none'"),
        (lambda x: layers.selective_scan_fn(x, x, x[0].T, x, x), r"A .* must be \(dim, states\)"),
        (lambda x: layers.causal_conv1d_fn(x, x), r"weight .* must be \(dim, width\)"),
        (lambda x: layers.rg_lru(x, x, x, x[0, :, 0]), "x has 4 for dim"),
        (lambda x: layers.wkv(x[0], x[0], x, x), r"w .* must be \(dim\)"),
        (lambda x: layers.delta_rule(x, x, x, x), "batch, length, heads, keys"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(kf.TraceError, match=words):
        call(np.ones((2, 3, 4)))


def test_a_copy_of_the_layers_works_on_pytorch_tensors(tmp_path, monkeypatch, rng):
    import torch

    shutil.copytree(Path(layers.__file__).parent, tmp_path / "copied")
    monkeypatch.syspath_prepend(tmp_path)
    copied = importlib.import_module("copied")
    x, w, rows = rng.random((2, 4, 6)), rng.random((4, 6)), np.array([2, 2])
    for name, given in {
        "selective_scan_fn": (x, x, -w, w, w, w[:, 0], x, w[:, 0], True),
        "selective_state_update": (x, x[..., 0], x[..., 1], -w, x[:, 0], x[:, 1]),
        "causal_conv1d_fn": (x, w, w[:, 0], None, None, True, None, "silu"),
        "causal_conv1d_update": (x, x, w, None, None, rows),
        "lfilter": (w[0], w[1], x, -1, x[..., 1:]),
        "sosfilt": (w, x),
        "ewm_mean": (x, 0.5),
        "ewm_var": (x, 0.5),
        "rolling": (x, 2, "var", 2),
        "rg_lru": (x, x, x, w[0]),
        "wkv": (w[0], w[1], x, x),
        "delta_rule": (x[None], x[None], x[None], x[None, ..., 0]),
        "gae": (x, x, x, x > 0.5),
        "vtrace": (x, x, x, x, x),
        "ctc_loss": (x.swapaxes(0, 1), np.array([[1, 2], [3, 3]]), rows + 2, rows),
    }.items():
        tensors = each(lambda x: torch.tensor(x) if isinstance(x, np.ndarray) else x, given)
        wanted = Place("cpu").run(getattr(layers, name), *given)
        assert_same(each(np.asarray, getattr(copied, name)(*tensors)), each(np.asarray, wanted))
