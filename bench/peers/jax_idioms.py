"""The workloads in JAX, but for adamw, which would be a kernel for each of its tensors."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

Idiom = Callable[..., Sequence[Array]]


def _solve(a: Array, b: Array, axis: int, reverse: bool = False) -> Array:
    def compose(p: Sequence[Array], q: Sequence[Array]) -> Sequence[Array]:
        return p[0] * q[0], p[1] * q[0] + q[1]

    h: Array = lax.associative_scan(compose, (a, b), reverse, axis)[1]
    return h


def _mingru(g: Array, c: Array) -> Sequence[Array]:
    z = jax.nn.sigmoid(g.astype(jnp.float32))
    return [_solve(1 - z, z * c, 1).astype(g.dtype)]


def _gae(r: Array, v: Array, following: Array, done: Array) -> Sequence[Array]:
    k = (~done).astype(r.dtype)
    advantage = _solve(0.9405 * k, r + 0.99 * k * following - v, 0, reverse=True)
    return advantage, advantage + v


def _top_p(x: Array) -> Sequence[Array]:
    p = jax.nn.softmax(x, 1)
    return [jnp.where(p.cumsum(1) - p > 0.9, -jnp.inf, x)]


def _transmittance(sigma: Array, delta: Array) -> Sequence[Array]:
    t = sigma * delta
    return [(1 - jnp.exp(-t)) * jnp.exp(t - t.cumsum(1))]


def _drawdown(r: Array) -> Sequence[Array]:
    wealth = (1 + r).cumprod(1)
    return [wealth / lax.cummax(wealth, 1) - 1]


def _compact(x: Array) -> Sequence[Array]:
    places = (x > 0).cumsum(dtype=jnp.int32)
    kept = jnp.empty_like(x).at[jnp.where(x > 0, places - 1, len(x))].set(x, mode="drop")
    return kept, places[-1]


def _bias_gelu(x: Array, b: Array) -> Sequence[Array]:
    return [jax.nn.gelu(x.astype(jnp.float32) + b, approximate=True).astype(x.dtype)]


def _add_rmsnorm(x: Array, r: Array, w: Array) -> Sequence[Array]:
    s = x + r
    wide = s.astype(jnp.float32)
    return s, (wide * lax.rsqrt(jnp.square(wide).mean(1, keepdims=True) + 1e-6) * w).astype(x.dtype)


IDIOMS: dict[str, list[Idiom]] = {
    "cumsum_i32": [lambda x: [x.cumsum(0)]],
    "cumsum_f32": [lambda x: [x.cumsum(0)]],
    "cumsum_rows": [lambda x: [x.cumsum(1)]],
    "cumsum_cols": [lambda x: [x.cumsum(0)]],
    "segmented": [lambda x, flags: [_solve((~flags).astype(x.dtype), x, 0)]],
    "ema": [lambda x: [_solve(jnp.full_like(x, 0.99), 0.01 * x, 0)]],
    "linrec_inner": [lambda a, b: [_solve(a, b, 2)]],
    "mingru": [_mingru],
    "gae": [_gae],
    "top_p": [_top_p],
    "transmittance": [_transmittance],
    "logcumsumexp": [lambda x: [lax.cumlogsumexp(x, 1)]],
    "drawdown": [_drawdown],
    "compact": [_compact],
    "bias_gelu": [_bias_gelu],
    "add_rmsnorm": [_add_rmsnorm],
    "softmax": [lambda x: [jax.nn.softmax(x, 1)]],
}
