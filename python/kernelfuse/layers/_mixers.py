"""The recurrences of Griffin, RWKV-4 and DeltaNet. Time is axis 1, after the batch.

Each gives its outputs in the inputs' type, and its last state in at least float32.
"""

from typing import Any

import kernelfuse as kf

from ._inputs import fast_if_narrow, require_shapes, widen


@kf.jit
def rg_lru(
    x: Any,
    recurrence_gate: Any,
    input_gate: Any,
    a_param: Any,
    initial_state: Any = None,
    c: float = 8.0,
) -> tuple[Any, Any]:
    """Runs the real-gated linear recurrent unit of Griffin.

    Each step computes::

        a = sigmoid(a_param) ** (c * sigmoid(recurrence_gate))
        h = a * h + sqrt(1 - a**2) * sigmoid(input_gate) * x

    Args:
        x: The input, (batch, length, dim).
        recurrence_gate: The logits of the recurrence gate, (batch, length, dim).
        input_gate: The logits of the input gate, (batch, length, dim).
        a_param: The logit of each channel's decay, (dim,).
        initial_state: `h` before the first step, (batch, dim). By default zeros.
        c: The scale of the exponent.

    Returns:
        `(y, state)`. `y` is `h` at every step, with the shape and type of `x`. `state` is the last
        `h`, (batch, dim), in at least float32.

    Example:
        With these gates, `a` is 0.6 and the input is scaled by 0.8 * 0.5:

        >>> x, gate = np.array([[[10.0], [0.0]]]), np.zeros((1, 2, 1))
        >>> y, last = layers.rg_lru(x, gate, gate, np.log([1.5]), c=2.0)
        >>> y.ravel(), last
        (array([4. , 2.4]), array([[2.4]]))
    """

    def step(h: Any, slices: Any) -> tuple[Any, Any]:
        x, r, i = slices
        log_a = rates * kf.sigmoid(r)
        h = kf.exp(log_a) * h + kf.sqrt(-kf.expm1(2 * log_a)) * kf.sigmoid(i) * x
        return h, h

    shape = "batch, length, dim"
    require_shapes(
        x=(x, shape),
        recurrence_gate=(recurrence_gate, shape),
        input_gate=(input_gate, shape),
        a_param=(a_param, "dim"),
    )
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
    """Runs the WKV operator of RWKV-4: a weighted mean of the values so far.

    At step t, an earlier value `v[i]` has the weight `exp(k[i] - (t - 1 - i) * w)`, and the current
    value has the weight `exp(k[t] + u)`.

    Args:
        w: Each channel's decay rate, (dim,).
        u: Each channel's bonus for the current step, (dim,).
        k: The keys, (batch, length, dim).
        v: The values, (batch, length, dim).
        initial_state: The state that an earlier call returned. By default there are no earlier
            values.

    Returns:
        `(y, state)`. `y` holds the means, with the shape and type of `v`. `state` is three arrays
        of (batch, dim) in at least float32: the numerator, the denominator, and an exponent `e`.
        The first two are stored divided by `exp(e)`.

    Example:
        With equal weights, it is the running mean:

        >>> v = np.array([[[2.0], [4.0], [9.0]]])
        >>> y, state = layers.wkv(np.zeros(1), np.zeros(1), np.zeros_like(v), v)
        >>> y.ravel()
        array([2., 3., 5.])
    """

    def add(above: Any, below: Any, scale: Any, k: Any, v: Any) -> tuple[Any, Any, Any]:
        top = kf.maximum(scale, k)
        old, new = kf.exp(scale - top), kf.exp(k - top)
        return old * above + new * v, old * below + new, top

    def step(state: Any, slices: Any) -> tuple[Any, Any]:
        (above, below, scale), (k, v) = state, slices
        now = add(above, below, scale, k + u, v)
        return add(above, below, scale - w, k, v), now[0] / now[1]

    require_shapes(
        k=(k, "batch, length, dim"), v=(v, "batch, length, dim"), w=(w, "dim"), u=(u, "dim")
    )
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
    """Runs the delta rule of DeltaNet.

    Each head has a state matrix `S`, and each step computes::

        S = S + beta * outer(k, v - S.T @ k)
        y = scale * S.T @ q

    Args:
        q: The queries, (batch, length, heads, keys).
        k: The keys, (batch, length, heads, keys).
        v: The values, (batch, length, heads, values).
        beta: The strength of each update, (batch, length, heads).
        scale: The factor of the output. By default it is `1 / sqrt(keys)`.
        initial_state: `S` before the first step, (batch, heads, keys, values). By default zeros.

    Returns:
        `(y, state)`. `y` has the shape and type of `v`. `state` is the last `S`, in at least
        float32.

    Example:
        Here each step moves the state halfway to the value:

        >>> q = k = np.ones((1, 2, 1, 1))
        >>> v, beta = np.array([4.0, 8.0]).reshape(1, 2, 1, 1), np.full((1, 2, 1), 0.5)
        >>> y, state = layers.delta_rule(q, k, v, beta)
        >>> y.ravel()
        array([2., 5.])
    """
    require_shapes(
        q=(q, "batch, length, heads, keys"),
        k=(k, "batch, length, heads, keys"),
        v=(v, "batch, length, heads, values"),
        beta=(beta, "batch, length, heads"),
    )
    scale = q.shape[-1] ** -0.5 if scale is None else scale

    def step(s: Any, slices: Any) -> tuple[Any, Any]:
        q, k, v, beta = slices
        error = beta[..., None] * (v - (s * k[..., None]).sum(-2))
        s = s + k[..., None] * error[..., None, :]
        return s, (s * q[..., None]).sum(-2)

    first = 0.0 if initial_state is None else widen(initial_state)
    last, y = kf.recur(step, first, [widen(x) for x in (q, k, v, beta)], 1)
    return (y * scale).astype(v.dtype), last
