"""The jobs of cpu_jobs.py as Numba's users write them: plain loops, parallel over lines."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, prange

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
serial: Decorator = njit
# Sums may be reordered and products fused, but infinities keep their meaning.
parallel: Decorator = njit(parallel=True, fastmath={"reassoc", "contract", "arcp", "nsz", "afn"})
#: The columns that one thread takes through all rows.
BAND = 256


@serial
def cumsum(x: Any) -> Any:
    y, total = np.empty_like(x), np.float32(0)
    for i in range(x.size):
        total += x[i]
        y[i] = total
    return y


@parallel
def cumsum_rows(x: Any) -> Any:
    y = np.empty_like(x)
    for i in prange(x.shape[0]):
        total = np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
            y[i, j] = total
    return y


@parallel
def cumsum_middle(x: Any) -> Any:
    y, bands = np.empty_like(x), -(-x.shape[2] // BAND)
    for task in prange(x.shape[0] * bands):
        b, start = task // bands, task % bands * BAND
        total = np.zeros(min(BAND, x.shape[2] - start), np.float32)
        for i in range(x.shape[1]):
            row, out = x[b, i, start:], y[b, i, start:]
            for j in range(total.size):
                total[j] += row[j]
                out[j] = total[j]
    return y


@serial
def drawdown(x: Any) -> Any:
    y, peak = np.empty_like(x), -math.inf
    for i in range(x.size):
        peak = max(peak, x[i])
        y[i] = peak - x[i]
    return y


@parallel
def biquad(sos: Any, x: Any) -> Any:
    y = np.empty_like(x)
    b0, b1, b2, _, a1, a2 = sos[0]
    for c in prange(x.shape[0]):
        z1 = z2 = np.float32(0)
        for t in range(x.shape[1]):
            out = b0 * x[c, t] + z1
            z1, z2 = b1 * x[c, t] - a1 * out + z2, b2 * x[c, t] - a2 * out
            y[c, t] = out
    return y


@serial
def ewm(x: Any, alpha: float) -> Any:
    y, total, weight = np.empty_like(x), np.zeros(x.shape[1]), np.zeros(x.shape[1])
    for t in range(x.shape[0]):
        for c in range(x.shape[1]):
            seen = math.isfinite(x[t, c])
            total[c] = (1 - alpha) * total[c] + (x[t, c] if seen else 0)
            weight[c] = (1 - alpha) * weight[c] + seen
            y[t, c] = total[c] / weight[c]
    return y


@serial
def rolling_mean(x: Any, window: int) -> Any:
    y, total, count = np.empty_like(x), 0.0, 0
    for t in range(x.size):
        if math.isfinite(x[t]):
            total, count = total + x[t], count + 1
        if t >= window and math.isfinite(x[t - window]):
            total, count = total - x[t - window], count - 1
        y[t] = total / count if count == window else math.nan
    return y


@serial
def group_sums(x: Any, groups: Any, count: int) -> Any:
    y = np.zeros(count)
    for i in range(x.size):
        y[groups[i]] += x[i]
    return y


@serial
def group_cumsum(x: Any, groups: Any) -> Any:
    y, total = np.empty_like(x), 0.0
    for i in range(x.size):
        total = x[i] + (total if i > 0 and groups[i] == groups[i - 1] else 0)
        y[i] = total
    return y


@parallel
def distance(x: Any, y: Any) -> Any:
    total = 0.0
    for i in prange(x.size):
        total += (x[i] - y[i]) ** 2
    return math.sqrt(total)


@parallel
def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    y = np.empty_like(x)
    for i in prange(x.shape[0]):
        mean = square = np.float32(0)
        for j in range(x.shape[1]):
            mean += x[i, j]
        mean = np.float32(mean / x.shape[1])
        for j in range(x.shape[1]):
            square += (x[i, j] - mean) * (x[i, j] - mean)
        scale = np.float32(1 / math.sqrt(square / x.shape[1] + 1e-5))
        for j in range(x.shape[1]):
            y[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]
    return y


@parallel
def rms_norm(x: Any, gain: Any) -> Any:
    y = np.empty_like(x)
    for i in prange(x.shape[0]):
        square = np.float32(0)
        for j in range(x.shape[1]):
            square += x[i, j] * x[i, j]
        scale = np.float32(1 / math.sqrt(square / x.shape[1] + 1e-5))
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] * scale * gain[j]
    return y


@parallel
def gated(a: Any, x: Any) -> Any:
    y = np.empty_like(x)
    for b in prange(x.shape[0]):
        h = np.zeros(x.shape[2], np.float32)
        for t in range(x.shape[1]):
            for c in range(x.shape[2]):
                h[c] = a[b, t, c] * h[c] + x[b, t, c]
                y[b, t, c] = h[c]
    return y


@parallel
def gae(rewards: Any, values: Any, following: Any, dones: Any) -> Any:
    y = np.empty_like(rewards)
    for band in prange(-(-y.shape[1] // BAND)):
        start = band * BAND
        later = np.zeros(min(BAND, y.shape[1] - start), np.float32)
        for t in range(y.shape[0] - 1, -1, -1):
            r, v, n = rewards[t, start:], values[t, start:], following[t, start:]
            done, out = dones[t, start:], y[t, start:]
            for j in range(later.size):
                discount = np.float32(0 if done[j] else 0.99)
                later[j] = r[j] + discount * (n[j] + np.float32(0.95) * later[j]) - v[j]
                out[j] = later[j]
    return y


@parallel
def mamba(u: Any, dt: Any, rates: Any, b: Any, c: Any) -> Any:
    y = np.empty_like(u)
    for d in prange(u.shape[1]):
        for i in range(u.shape[0]):
            h = np.zeros(rates.shape[1], np.float32)
            for t in range(u.shape[2]):
                total, step = np.float32(0), dt[i, d, t]
                for n in range(h.size):
                    h[n] = np.exp(step * rates[d, n]) * h[n] + step * u[i, d, t] * b[i, n, t]
                    total += h[n] * c[i, n, t]
                y[i, d, t] = total
    return y


@parallel
def mamba_gradient(u: Any, dt: Any, rates: Any, b: Any, c: Any, seed: Any) -> Any:
    du, ddt, db, dc = np.empty_like(u), np.empty_like(u), np.zeros_like(b), np.zeros_like(c)
    (batch, dim, length), states = u.shape, rates.shape[1]
    drates = np.zeros((batch, dim, states), np.float32)
    for i in prange(batch):
        h = np.zeros((length + 1, states), np.float32)
        decay = np.empty_like(h)
        for d in range(dim):
            for t in range(length):
                for n in range(states):
                    decay[t, n] = np.exp(dt[i, d, t] * rates[d, n])
                    h[t + 1, n] = decay[t, n] * h[t, n] + dt[i, d, t] * u[i, d, t] * b[i, n, t]
            g = np.zeros(states, np.float32)
            for t in range(length - 1, -1, -1):
                inflow = slope = np.float32(0)
                for n in range(states):
                    g[n] += seed[i, d, t] * c[i, n, t]
                    dc[i, n, t] += seed[i, d, t] * h[t + 1, n]
                    db[i, n, t] += g[n] * dt[i, d, t] * u[i, d, t]
                    inflow += g[n] * b[i, n, t]
                    g[n] *= decay[t, n]
                    slope += g[n] * h[t, n] * rates[d, n]
                    drates[i, d, n] += g[n] * h[t, n] * dt[i, d, t]
                du[i, d, t], ddt[i, d, t] = inflow * dt[i, d, t], inflow * u[i, d, t] + slope
    return du, ddt, drates.sum(0), db, dc
