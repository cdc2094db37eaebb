"""The jobs of cpu.py: our program, the usual NumPy, SciPy or pandas code, and each peer's."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import torch
from scipy import signal, special

import kernelfuse as kf
from kernelfuse import layers
from peers import cpu_loops as loops

Function = Callable[..., Any]
ALPHA, WINDOW, STATES = 0.05, 50, 16


class Job(NamedTuple):
    """Each function takes the arguments as its own library's arrays. A peer may have none."""

    name: str
    arguments: tuple[Any, ...]
    ours: Function
    usual: Function
    numba: Function | None = None
    polars: Function | None = None
    xla: Function | None = None
    inductor: Function | None = None


class Data:
    """Arrays of about so many elements, whose shapes come from the seed."""

    def __init__(self, elements: int, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.elements = int(elements * self.random.uniform(0.95, 1.05))

    def draw(self, *ranges: tuple[int, int], elements: int = 0) -> list[int]:
        """A size from each range, and last what is left. A small job has smaller ones."""
        left, sizes = elements or self.elements, []
        for low, high in ranges:
            size = math.exp(self.random.uniform(math.log(low), math.log(high)))
            sizes.append(max(min(round(size), math.isqrt(left) * 2), 1))
            left = max(left // sizes[-1], 1)
        return [*sizes, left]

    def normal(self, *shape: int, dtype: Any = np.float32) -> Any:
        return self.random.standard_normal(shape or self.elements, dtype)

    def rows(self) -> Any:
        return self.normal(*reversed(self.draw((256, 4096))))


def _written_once(name: str, arguments: tuple[Any, ...], code: Function, **more: Any) -> Job:
    """`code` takes the module, and then the arguments."""
    given = {"usual": np, "xla": jnp, "inductor": torch, "ours": kf}
    functions = {key: functools.partial(code, module) for key, module in given.items()} | more
    return Job(name, arguments, **functions | {"ours": kf.jit(functions["ours"])})


def _scans(data: Data) -> Iterator[Job]:
    def along(axis: int) -> Function:
        return lambda xp, x: xp.cumsum(x, axis)

    yield _written_once(
        "cumsum", (data.normal(),), along(0), numba=loops.cumsum, polars=lambda x: x.cum_sum()
    )
    yield _written_once("cumsum of rows", (data.rows(),), along(1), numba=loops.cumsum_rows)
    yield _written_once(
        "cumsum of columns",
        (data.rows(),),
        along(0),
        numba=lambda x: loops.cumsum_middle(x[None])[0],
    )
    batch, columns, length = data.draw((4, 32), (32, 512))
    x = data.normal(batch, length, columns)
    yield _written_once("cumsum of the middle", (x,), along(1), numba=loops.cumsum_middle)
    yield _written_once(
        "drawdown",
        (data.normal(dtype=np.float64).cumsum(),),
        lambda xp, x: xp.maximum.accumulate(x) - x,
        ours=lambda x: kf.cummax(x, 0) - x,
        numba=loops.drawdown,
        polars=lambda x: x.cum_max() - x,
        xla=lambda x: jax.lax.cummax(x) - x,
        inductor=lambda x: x.cummax(0).values - x,
    )


def _scan_biquad(sos: Any, x: Any) -> Any:
    b0, b1, b2, _, a1, a2 = sos[0]

    def step(z: Any, x: Any) -> Any:
        y = b0 * x + z[0]
        return (b1 * x - a1 * y + z[1], b2 * x - a2 * y), y

    return jax.lax.scan(step, (jnp.zeros_like(x[:, 0]),) * 2, x.T)[1].T


def _series(data: Data) -> Iterator[Job]:
    sos = signal.butter(2, 0.1, output="sos").astype(np.float32)
    for name, shape in ("biquad", [1, data.elements]), ("biquads", data.draw((32, 128))):
        arguments = sos, data.normal(*shape)
        yield Job(name, arguments, layers.sosfilt, signal.sosfilt, loops.biquad, xla=_scan_biquad)
    for name, shape in ("EWM", [data.elements, 1]), ("EWM of columns", data.draw((16, 64))[::-1]):
        yield Job(
            name,
            (data.normal(*shape, dtype=np.float64),),
            lambda x: layers.ewm_mean(x, ALPHA),
            lambda x: pd.DataFrame(x, copy=False).ewm(alpha=ALPHA).mean(),
            lambda x: loops.ewm(x, ALPHA),
            lambda x: x.select(pl.all().ewm_mean(alpha=ALPHA)),
        )
    x = data.normal(dtype=np.float64)
    yield Job(
        "rolling mean",
        (x,),
        lambda x: layers.rolling(x, WINDOW, "mean"),
        lambda x: pd.Series(x, copy=False).rolling(WINDOW).mean(),
        lambda x: loops.rolling_mean(x, WINDOW),
        lambda x: x.rolling_mean(WINDOW),
    )
    yield Job(
        "rolling max",
        (x,),
        lambda x: layers.rolling(x, WINDOW, "max"),
        lambda x: pd.Series(x, copy=False).rolling(WINDOW).max(),
        polars=lambda x: x.rolling_max(WINDOW),
    )


def _groups(data: Data) -> Iterator[Job]:
    x, count = data.normal(dtype=np.float64), data.draw((100, 2000))[0]
    groups = data.random.permutation(np.arange(x.size) % count)

    def sum_frame(x: Any, groups: Any) -> Any:
        return pl.DataFrame({"x": x, "g": groups}).group_by("g").agg(pl.sum("x")).sort("g")["x"]

    def add_at(x: Any, groups: Any) -> Any:
        y = kf.zeros(count, x.dtype)
        np.add.at(y, groups, x)
        return y

    yield Job(
        "sums by group",
        (x, groups),
        kf.jit(add_at),
        lambda x, groups: np.bincount(groups, x, count),
        lambda x, groups: loops.group_sums(x, groups, count),
        sum_frame,
        lambda x, groups: jax.ops.segment_sum(x, groups, count),
        lambda x, groups: torch.zeros(count, dtype=x.dtype).index_add(0, groups, x),
    )
    yield Job(
        "cumsum by group",
        (x, np.sort(groups)),
        kf.jit(lambda x, g: kf.scan(kf.add, x, 0, heads=g != kf.concatenate([g[:1], g[:-1]]))),
        lambda x, groups: pd.Series(x, copy=False).groupby(groups).cumsum(),
        loops.group_cumsum,
        lambda x, g: pl.DataFrame({"x": x, "g": g}).select(pl.col("x").cum_sum().over("g"))["x"],
    )


def _standardise(xp: Any, x: Any, axis: int) -> Any:
    centred = x - x.mean(axis, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(axis, keepdims=True) + 1e-5)


def _softmax(x: Any) -> Any:
    terms = kf.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def _log_sum_exp(xp: Any, x: Any) -> Any:
    top = x.amax(-1, keepdim=True) if xp is torch else x.max(-1, keepdims=True)
    return xp.log(xp.exp(x - top).sum(-1)) + top[:, 0]


def _norms(data: Data) -> Iterator[Job]:
    yield _written_once(
        "distance",
        (data.normal(), data.normal()),
        lambda xp, x, y: xp.sqrt(((x - y) ** 2).sum()),
        usual=lambda x, y: np.linalg.norm(x - y),
        numba=loops.distance,
    )
    x = data.rows()
    gain, bias = data.normal(x.shape[1]), data.normal(x.shape[1])
    yield _written_once(
        "layer norm",
        (x, gain, bias),
        lambda xp, x, gain, bias: _standardise(xp, x, -1) * gain + bias,
        numba=loops.layer_norm,
    )
    yield _written_once(
        "RMS norm",
        (x, gain),
        lambda xp, x, gain: x / xp.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain,
        numba=loops.rms_norm,
    )
    yield _written_once("z-scores of columns", (data.rows(),), lambda xp, x: _standardise(xp, x, 0))
    yield Job(
        "softmax",
        (data.rows(),),
        kf.jit(_softmax),
        lambda x: special.softmax(x, -1),
        xla=jax.nn.softmax,
        inductor=lambda x: x.softmax(-1),
    )
    yield _written_once("logsumexp", (data.rows(),), _log_sum_exp)
    yield _written_once(
        "SwiGLU", (data.normal(), data.normal()), lambda xp, x, y: x / (1 + xp.exp(-x)) * y
    )
    x = data.rows()
    yield _written_once(
        "transposed sum", (x, data.normal(*x.shape[::-1])), lambda xp, x, y: x + y.T
    )


def _scan_in_numpy(step: Function, state: Any, xs: Any, reverse: bool = False) -> Any:
    """As `jax.lax.scan`, for one output."""
    ys = None
    for t in range(len(xs[0]))[:: -1 if reverse else 1]:
        state, y = step(state, [x[t] for x in xs])
        ys = np.empty((len(xs[0]), *y.shape), y.dtype) if ys is None else ys
        ys[t] = y
    return state, ys


def _gae(xp: Any, scan: Function, rewards: Any, values: Any, following: Any, dones: Any) -> Any:
    discounts = xp.where(dones, np.float32(0), np.float32(0.99))
    xs = rewards + discounts * following - values, 0.95 * discounts
    return scan(lambda h, x: (x[0] + x[1] * h,) * 2, xp.zeros_like(values[0]), xs, reverse=True)[1]


def _gated(xp: Any, scan: Function, a: Any, x: Any) -> Any:
    xs = a.swapaxes(0, 1), x.swapaxes(0, 1)
    return scan(lambda h, x: (x[0] * h + x[1],) * 2, xp.zeros_like(x[:, 0]), xs)[1].swapaxes(0, 1)


def _mamba(xp: Any, scan: Function, u: Any, dt: Any, rates: Any, b: Any, c: Any) -> Any:
    def step(h: Any, x: Any) -> Any:
        h = xp.exp(x[1][..., None] * rates) * h + (x[0] * x[1])[..., None] * x[2][:, None]
        return h, (h * x[3][:, None]).sum(-1)

    xs = [xp.moveaxis(each, -1, 0) for each in (u, dt, b, c)]
    return xp.moveaxis(scan(step, xp.zeros((len(u), *rates.shape), u.dtype), xs)[1], 0, -1)


def _mamba_gradient(u: Any, dt: Any, rates: Any, b: Any, c: Any, seed: Any) -> Any:
    u, dt, seed = (np.moveaxis(x, -1, 0)[..., None] for x in (u, dt, seed))
    b, c = (np.moveaxis(x, -1, 0)[:, :, None] for x in (b, c))
    decay, inflow, zero = np.exp(dt * rates), dt * u * b, np.float32(0)
    h = _scan_in_numpy(lambda h, x: (x[0] * h + x[1],) * 2, zero, (decay, inflow))[1]
    g = _scan_in_numpy(lambda g, x: (x[0] * (g + x[1]), g + x[1]), zero, (decay, seed * c), True)[1]
    slope, through = g * (h - inflow), (g * b).sum(-1)
    ddt = through * u[..., 0] + (slope * rates).sum(-1)
    parts = through * dt[..., 0], ddt, (g * dt * u).sum(2), (seed * h).sum(2)
    du, ddt, db, dc = (np.moveaxis(x, 0, -1) for x in parts)
    return du, ddt, (slope * dt).sum((0, 1)), db, dc


def _recurrences(data: Data) -> Iterator[Job]:
    def job(name: str, arguments: Any, ours: Function, code: Function, loop: Function) -> Job:
        usual = functools.partial(code, np, _scan_in_numpy)
        return Job(
            name, arguments, ours, usual, loop, xla=functools.partial(code, jnp, jax.lax.scan)
        )

    shape = data.draw((128, 2048))[::-1]
    arguments = *(data.normal(*shape) for _ in range(3)), data.random.random(shape) < 0.01
    yield job("GAE", arguments, layers.gae, _gae, loops.gae)
    batch, columns, length = data.draw((2, 16), (64, 1024))
    a, x = (data.normal(batch, length, columns) for _ in range(2))
    gated = kf.jit(lambda a, x: kf.recur(lambda h, x: (x[0] * h + x[1],) * 2, 0.0, (a, x), 1)[1])
    yield job("gated recurrence", (special.expit(a), x), gated, _gated, loops.gated)

    # Its elements are the states of all steps.
    batch, dim, length = data.draw((2, 4), (64, 512), elements=data.elements // STATES)
    u, dt, seed = (data.normal(batch, dim, length) for _ in range(3))
    b, c = (data.normal(batch, STATES, length) for _ in range(2))
    arguments = u, special.expit(dt) / 4, -np.exp(data.normal(dim, STATES)), b, c
    yield job("Mamba", arguments, layers.selective_scan_fn, _mamba, loops.mamba)
    yield Job(
        "Mamba's gradient",
        (*arguments, seed),
        kf.jit(lambda *x: kf.vjp(layers.selective_scan_fn, *x[:-1])[1](x[-1])),
        _mamba_gradient,
        loops.mamba_gradient,
        xla=lambda *x: jax.vjp(functools.partial(_mamba, jnp, jax.lax.scan), *x[:-1])[1](x[-1]),
    )


def list_jobs(elements: int, seed: int) -> Iterator[Job]:
    data = Data(elements, seed)
    for group in _scans, _series, _groups, _norms, _recurrences:
        yield from group(data)
