"""The ops that are first rewritten into those that have lowerings."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

from ._corrections import CORRECTIONS
from ._registry import find_overloads

#: PyTorch's own rewriting of these needs nothing but ops that fuse.
COMPOSITE = """
    _softmax _softmax_backward_data _safe_softmax _log_softmax _log_softmax_backward_data
    native_layer_norm native_layer_norm_backward _fused_rms_norm _fused_rms_norm_backward
    native_dropout_backward
    gelu gelu_backward silu silu_backward mish mish_backward softplus softplus_backward
    elu elu_backward celu leaky_relu leaky_relu_backward hardtanh hardtanh_backward
    hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardshrink softshrink
    threshold threshold_backward sigmoid_backward tanh_backward glu glu_backward
    log_sigmoid_forward log_sigmoid_backward logit logit_backward
    mse_loss mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss huber_loss_backward
    binary_cross_entropy_with_logits
    frac heaviside isneginf isposinf nan_to_num xlogy deg2rad rad2deg sinc
    aminmax count_nonzero nansum tril triu
"""

#: Each of these `_foreach_` ops is the op of that name on each member of its lists.
FOREACH = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min copy cos cosh div erf erfc exp
    expm1 floor frac lerp log log10 log1p log2 max maximum minimum mul neg norm pow reciprocal round
    rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc zero
"""


def _raise_bools(base: Any, exponent: Any) -> Any:
    """PyTorch traces a bool to the power of a bool as int64, but runs it as bool."""
    if isinstance(exponent, bool) and isinstance(base, torch.Tensor) and base.dtype == torch.bool:
        return base | (not exponent)
    return NotImplemented


def _power(base: Any, exponent: Any) -> Any:
    raised = _raise_bools(base, exponent)
    return torch.pow(base, exponent) if raised is NotImplemented else raised


_MEMBER_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "pow": _power,
    "copy": torch.ops.aten.copy,
    "zero": torch.zeros_like,
}


def _for_each(name: str, *arguments: Any, **options: Any) -> Any:
    function = _MEMBER_FUNCTIONS.get(name) or getattr(torch, name)
    count = len(next(each for each in arguments if isinstance(each, list | tuple)))
    if name in ("addcmul", "addcdiv") and len(arguments) == 4:
        if isinstance(value := arguments[3], torch.Tensor):
            return NotImplemented
        arguments, options = arguments[:3], {"value": value}

    def pick(value: Any, at: int) -> Any:
        return value[at] if isinstance(value, list | tuple) else value

    return [
        function(
            *(pick(each, at) for each in arguments), **{k: pick(v, at) for k, v in options.items()}
        )
        for at in range(count)
    ]


@functools.cache
def get_table() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = get_decompositions(list(find_overloads(COMPOSITE)))
    for name, correction in CORRECTIONS.items():
        for op in find_overloads(name):
            table[op] = functools.partial(correction, table[op])
    table[torch.ops.aten.pow.Tensor_Scalar] = _raise_bools
    for name in FOREACH.split():
        overloads = find_overloads("_foreach_" + name)
        table |= dict.fromkeys(overloads, functools.partial(_for_each, name))
    return table
