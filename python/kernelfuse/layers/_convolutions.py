"""Short causal convolutions of each channel, with the arguments of causal-conv1d."""

from typing import Any

import kernelfuse as kf

from ._inputs import fast_if_narrow, find_heads, silu, widen

_MAX_WIDTH = 16


def _convolve(
    x: Any, weight: Any, bias: Any, before: Any, heads: Any, activation: str | None
) -> Any:
    """Gives the outputs, and the last inputs as a list. `before` has those that came before `x`."""
    if activation not in (None, "silu", "swish"):
        raise kf.TraceError(f"activation is {activation!r}; pass None, 'silu' or 'swish'")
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
    """`x` is (batch, dim, length) in either layout, and `weight` is (dim, width).

    The states are the (batch, dim, width - 1) inputs before `x`, or at its end. `seq_idx` is
    (batch, length), and no tap reaches back past a change in it.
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
    """Goes on from `conv_state`, the (batch, dim, kept) latest inputs, and changes that in place.

    `x` is (batch, dim) or (batch, dim, length). With `cache_seqlens`, the state is a ring that has
    taken so many inputs. `conv_state_indices` names its row for each of the batch.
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
