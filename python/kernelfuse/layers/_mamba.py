"""Mamba's selective scan, with the arguments of mamba-ssm."""

import math
from typing import Any

import kernelfuse as kf

from ._inputs import fast_if_narrow, find_heads, has_kind, require_shapes, silu, widen


@kf.jit(fastmath=True)
def _decay(dt: Any, rates: Any) -> Any:
    """exp(dt rates). In base 2, the GPU needs one instruction for it."""
    if has_kind(rates, "complex"):
        return kf.exp(dt * rates)
    return kf.exp2(dt * (rates * math.log2(math.e)))


@kf.jit
def selective_scan_fn(
    u: Any,
    delta: Any,
    A: Any,
    B: Any,
    C: Any,
    D: Any = None,
    z: Any = None,
    delta_bias: Any = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
    initial_state: Any = None,
    seq_idx: Any = None,
) -> Any:
    """Runs Mamba's selective scan, with the arguments of the mamba-ssm package.

    Each channel has a state vector `h`, and each step computes::

        h = exp(delta * A) * h + delta * B * u
        y = (sum(C * h) + D * u) * silu(z)

    Args:
        u: The input, (batch, dim, length).
        delta: The step sizes, (batch, dim, length).
        A: The decay rates, (dim, states). If it is complex, the sum becomes twice its real part,
            and a `B` or `C` that varies in time has real and imaginary parts interleaved on its
            last axis.
        B: The input weights: (dim, states), (batch, states, length) or
            (batch, groups, states, length).
        C: The output weights, in any of the shapes of `B`.
        D: The weights of the skip connection, (dim,). By default there is none.
        z: The gate, (batch, dim, length). By default there is none.
        delta_bias: Added to `delta`, (dim,).
        delta_softplus: Whether to apply softplus to `delta`, after the bias.
        return_last_state: Whether to return the last state too.
        initial_state: The state before the first step, (batch, dim, states). By default zeros.
        seq_idx: The number of the packed sequence that each step belongs to, (batch, length). The
            state is reset to 0 wherever it changes.

    Returns:
        `y`, with the shape and type of `u`. With `return_last_state`, a pair of `y` and the last
        state, (batch, dim, states).

    Example:
        >>> u = delta = np.ones((1, 1, 3))
        >>> A, B, C = np.log([[0.5]]), np.ones((1, 1)), np.ones((1, 1))
        >>> layers.selective_scan_fn(u, delta, A, B, C)
        array([[[1.  , 1.5 , 1.75]]])
    """
    require_shapes(
        u=(u, "batch, dim, length"),
        delta=(delta, "batch, dim, length"),
        z=(z, "batch, dim, length"),
        A=(A, "dim, states"),
        D=(D, "dim"),
        initial_state=(initial_state, "batch, dim, states"),
    )
    dim, is_complex = u.shape[1], has_kind(A, "complex")
    groups = math.lcm(*(int(m.shape[1]) for m in (B, C) if m.ndim == 4))

    def grouped(x: Any, axis: int) -> Any:
        if x is None:
            return None
        return widen(x).reshape(*x.shape[:axis], groups, dim // groups, *x.shape[axis + 1 :])

    def over_time(m: Any) -> Any:
        """As (batch, groups, 1, states, length), or None if it is the same in all steps."""
        if m.ndim == 2:
            return None
        m = widen(m if m.ndim == 4 else m[:, None])
        if is_complex:
            m = kf.make_complex(m[..., ::2], m[..., 1::2])
        if m.shape[1] not in (1, groups):
            m = kf.take(m, kf.arange(groups) // (groups // m.shape[1]), 1)
        return m[:, :, None]

    def step(h: Any, slices: Any) -> tuple[Any, Any]:
        x, dt, gate, b, c, head = slices
        b, c = grouped(B, 0) if b is None else b, grouped(C, 0) if c is None else c
        if head is not None:
            h = kf.where(head[:, None, None, None], 0, h)
        h = _decay(dt[..., None], rates) * h + (dt * x)[..., None] * b
        y = 2 * kf.real(h * c).sum(-1) if is_complex else (h * c).sum(-1)
        y = y if skip is None else y + skip * x
        return h, y if gate is None else y * fast_if_narrow(silu, u)(gate)

    dt = widen(delta) if delta_bias is None else widen(delta) + delta_bias[:, None]
    dt = fast_if_narrow(kf.softplus, u)(dt) if delta_softplus else dt
    heads, rates, skip = (
        None if seq_idx is None else find_heads(seq_idx),
        grouped(A, 0),
        grouped(D, 0),
    )
    xs = grouped(u, 1), grouped(dt, 1), grouped(z, 1), over_time(B), over_time(C), heads
    last, y = kf.recur(step, 0.0 if initial_state is None else grouped(initial_state, 1), xs, -1)
    y = y.reshape(u.shape).astype(u.dtype)
    return (y, last.reshape(u.shape[0], *A.shape)) if return_last_state else y


@kf.jit
def selective_state_update(
    state: Any,
    x: Any,
    dt: Any,
    A: Any,
    B: Any,
    C: Any,
    D: Any = None,
    z: Any = None,
    dt_bias: Any = None,
    dt_softplus: bool = False,
    state_batch_indices: Any = None,
) -> Any:
    """Runs one step of `layers.selective_scan_fn`, and updates `state` in place.

    If `state` has an axis of heads, each `dim` below stands for the two axes `heads, dim`.

    Args:
        state: The state, (batch, dim, states) or (batch, heads, dim, states).
        x: The input, (batch, dim).
        dt: The step sizes, (batch, dim).
        A: The decay rates, (dim, states).
        B: The input weights, (batch, states) or (batch, groups, states).
        C: The output weights, in either shape of `B`.
        D: The weights of the skip connection, (dim,). By default there is none.
        z: The gate, (batch, dim). By default there is none.
        dt_bias: Added to `dt`, (dim,).
        dt_softplus: Whether to apply softplus to `dt`, after the bias.
        state_batch_indices: For each sequence of the batch, its index along axis 0 of `state`,
            (batch,).

    Returns:
        The output, with the shape and type of `x`.

    Example:
        >>> state, one = np.array([[[4.0]]]), np.ones((1, 1))
        >>> layers.selective_state_update(state, x=one, dt=one, A=np.log([[0.5]]), B=one, C=2 * one)
        array([[6.]])
        >>> state
        array([[[3.]]])
    """

    def spread(m: Any) -> Any:
        if m.ndim == 2:
            return widen(m)[:, None] if state.ndim == 3 else widen(m)[:, None, None]
        rows = kf.take(widen(m), kf.arange(state.shape[1]) // (state.shape[1] // m.shape[1]), 1)
        return rows if state.ndim == 3 else rows[:, :, None]

    rows = ... if state_batch_indices is None else state_batch_indices
    dt = widen(dt) if dt_bias is None else widen(dt) + dt_bias
    dt = kf.softplus(dt) if dt_softplus else dt
    h = _decay(dt[..., None], widen(A)) * state[rows] + (dt * x)[..., None] * spread(B)
    state[rows] = h.astype(state.dtype)
    y = (h * spread(C)).sum(-1)
    y = y if D is None else y + D * widen(x)
    return (y if z is None else y * silu(widen(z))).astype(x.dtype)
