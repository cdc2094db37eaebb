"""The recurrences of Griffin, RWKV-4 and DeltaNet. Time is axis 1, after the batch.

Each gives its outputs in the inputs' type, and its last state in at least float32.
"""

from typing import Any

import kernelfuse as kf

from ._inputs import fast_if_narrow, widen


@kf.jit
def rg_lru(
    x: Any,
    recurrence_gate: Any,
    input_gate: Any,
    a_param: Any,
    initial_state: Any = None,
    c: float = 8.0,
) -> tuple[Any, Any]:
    """h = a h + sqrt(1 - a²) sigmoid(input_gate) x.

    Here a = sigmoid(a_param) ** (c sigmoid(recurrence_gate)). `x` and the gates are
    (batch, length, dim), and `a_param` is (dim,).
    """

    def step(h: Any, slices: Any) -> tuple[Any, Any]:
        x, r, i = slices
        log_a = rates * kf.sigmoid(r)
        h = kf.exp(log_a) * h + kf.sqrt(-kf.expm1(2 * log_a)) * kf.sigmoid(i) * x
        return h, h

    rates = -c * kf.softplus(-widen(a_param))
    first = 0.0 if initial_state is None else widen(initial_state)
    last, y = kf.recur(
        fast_if_narrow(step, x),
        first,
        [widen(each) for each in (x, recurrence_gate, input_gate)],
        1,
    )
    return y.astype(x.dtype), last


@kf.jit
def wkv(w: Any, u: Any, k: Any, v: Any, initial_state: Any = None) -> tuple[Any, Any]:
    """The mean of `v` so far, with weights exp(k - age w), and exp(k + u) for the newest.

    `k` and `v` are (batch, length, dim), and `w` and `u` are (dim,). The state is the sums above
    and below the line, and the exponent by which both are scaled.
    """

    def add(above: Any, below: Any, scale: Any, k: Any, v: Any) -> tuple[Any, Any, Any]:
        top = kf.maximum(scale, k)
        old, new = kf.exp(scale - top), kf.exp(k - top)
        return old * above + new * v, old * below + new, top

    def step(state: Any, slices: Any) -> tuple[Any, Any]:
        (above, below, scale), (k, v) = state, slices
        now = add(above, below, scale, k + u, v)
        return add(above, below, scale - w, k, v), now[0] / now[1]

    last, y = kf.recur(
        step,
        (0.0, 0.0, -1e38) if initial_state is None else tuple(initial_state),
        (widen(k), widen(v)),
        1,
    )
    return y.astype(v.dtype), last


@kf.jit
def delta_rule(
    q: Any, k: Any, v: Any, beta: Any, scale: float | None = None, initial_state: Any = None
) -> tuple[Any, Any]:
    """S += beta k (v - Sᵀk)ᵀ, and y = scale Sᵀq. By default, `scale` is 1 / sqrt(keys).

    `q` and `k` are (batch, length, heads, keys), `v` ends in values, and `beta` lacks that axis.
    The state is (batch, heads, keys, values).
    """
    scale = q.shape[-1] ** -0.5 if scale is None else scale

    def step(s: Any, slices: Any) -> tuple[Any, Any]:
        q, k, v, beta = slices
        error = beta[..., None] * (v - (s * k[..., None]).sum(-2))
        s = s + k[..., None] * error[..., None, :]
        return s, (s * q[..., None]).sum(-2)

    first = 0.0 if initial_state is None else widen(initial_state)
    last, y = kf.recur(step, first, [widen(x) for x in (q, k, v, beta)], 1)
    return (y * scale).astype(v.dtype), last
