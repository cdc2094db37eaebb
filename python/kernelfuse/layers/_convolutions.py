"""Short causal convolutions of each channel, with the arguments of causal-conv1d."""

from typing import Any

import kernelfuse as kf

from ._inputs import fast_if_narrow, find_heads, require_shapes, silu, widen

_MAX_WIDTH = 16


def _convolve(
    x: Any, weight: Any, bias: Any, before: Any, heads: Any, activation: str | None
) -> Any:
    """Gives the outputs, and the last inputs as a list. `before` has those that came before `x`."""
    if activation not in (None, "silu", "swish"):
        raise kf.TraceError(f"activation is {activation!r}; pass None, 'silu' or 'swish'")
    require_shapes(x=(x, "batch, dim, length"), weight=(weight, "dim, width"), bias=(bias, "dim"))
    if not 1 <= (width := int(weight.shape[1])) <= _MAX_WIDTH:
        raise kf.TraceError(f"weight has {width} taps; give it from 1 to {_MAX_WIDTH}")
    taps = [widen(weight[:, k]) for k in range(width)]

    def step(window: list[Any], slices: Any) -> tuple[list[Any], Any]:
        new, head = slices
        if head is not None:
            window = [kf.where(head[:, None], 0, old) for old in window]
        window = [*window, new]
        y = widen(bias) if bias is not None else -0.0
        for tap, each in zip(taps, window, strict=True):
            y = tap * each + y
        return window[1:], fast_if_narrow(silu, x)(y) if activation else y

    zeros = kf.zeros(x.shape[:2], widen(x).dtype)
    first = [
        zeros if before is None else before[..., k].astype(zeros.dtype) for k in range(width - 1)
    ]
    last, y = kf.recur(step, first, (widen(x), heads), -1)
    return y.astype(x.dtype), last


@kf.jit
def causal_conv1d_fn(
    x: Any,
    weight: Any,
    bias: Any = None,
    seq_idx: Any = None,
    initial_states: Any = None,
    return_final_states: bool = False,
    final_states_out: Any = None,
    activation: str | None = None,
) -> Any:
    """Convolves each channel with its own short causal filter, as in the causal-conv1d package.

    Args:
        x: The input, (batch, dim, length), with either `dim` or `length` contiguous in memory.
        weight: The filters, (dim, width), with a width from 1 to 16. The last tap multiplies the
            current input.
        bias: Added to the output, (dim,).
        seq_idx: The number of the packed sequence that each step belongs to, (batch, length). The
            filter never reaches back past a change in it.
        initial_states: The inputs that came before `x`, (batch, dim, width - 1). By default zeros.
        return_final_states: Whether to return the last inputs too.
        final_states_out: An array to write those last inputs into, with `return_final_states`.
        activation: None, or "silu" or its synonym "swish" to apply that to the output.

    Returns:
        The output, with the shape and type of `x`. With `return_final_states`, a pair of that and
        the last inputs, (batch, dim, width - 1).

    Example:
        >>> layers.causal_conv1d_fn(np.array([[[1.0, 2.0, 3.0]]]), np.array([[10.0, 1.0]]))
        array([[[ 1., 12., 23.]]])
    """
    heads = None if seq_idx is None else find_heads(seq_idx)
    y, last = _convolve(x, weight, bias, initial_states, heads, activation)
    if not return_final_states:
        return y
    final = kf.stack(last, -1).astype(x.dtype) if last else x[..., :0]
    if final_states_out is None:
        return y, final
    final_states_out[...] = final
    return y, final_states_out


@kf.jit
def causal_conv1d_update(
    x: Any,
    conv_state: Any,
    weight: Any,
    bias: Any = None,
    activation: str | None = None,
    cache_seqlens: Any = None,
    conv_state_indices: Any = None,
) -> Any:
    """Continues `layers.causal_conv1d_fn` on new inputs, and updates its state in place.

    Args:
        x: The new inputs, (batch, dim) for one step or (batch, dim, length).
        conv_state: The latest inputs, (batch, dim, kept), where kept is at least width - 1.
        weight: The filters, (dim, width).
        bias: Added to the output, (dim,).
        activation: None, or "silu" or its synonym "swish" to apply that to the output.
        cache_seqlens: If given, `conv_state` is a ring buffer, and this is the number of inputs
            that each sequence has written to it so far, (batch,).
        conv_state_indices: For each sequence of the batch, its index along axis 0 of `conv_state`,
            (batch,).

    Returns:
        The output, with the shape and type of `x`.

    Example:
        >>> state = np.array([[[3.0]]])
        >>> layers.causal_conv1d_update(np.array([[4.0]]), state, np.array([[10.0, 1.0]]))
        array([[34.]])
        >>> state
        array([[[4.]]])
    """
    rows = ... if conv_state_indices is None else conv_state_indices
    new, old, kept = x if x.ndim == 3 else x[..., None], conv_state[rows], conv_state.shape[2]
    if cache_seqlens is not None:
        turns = cache_seqlens[:, None, None]
        old = kf.take_along_axis(old, (kf.arange(kept) + turns) % kept, 2)
    y = _convolve(new, weight, bias, old[..., kept - weight.shape[1] + 1 :], None, activation)[0]
    latest = kf.concatenate([old, new.astype(old.dtype)], 2)[..., new.shape[2] :]
    if cache_seqlens is not None:
        latest = kf.take_along_axis(latest, (kf.arange(kept) - turns - new.shape[2]) % kept, 2)
    conv_state[rows] = latest
    return y if x.ndim == 3 else y[..., 0]
