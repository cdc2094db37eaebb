"""The places where PyTorch's tracing differs from its eager mode, or is wrong."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn.functional import instance_norm, softshrink
from torch.overrides import TorchFunctionMode

from ._norms import group_norm, group_norm_backward, normalize_groups, normalize_instances, widen

#: Each gives None for what PyTorch's own form suits.
_NORMS: dict[Any, Callable[..., Any]] = {
    instance_norm: normalize_instances,
    torch.nn.functional.group_norm: normalize_groups,
}
_UPDATES = {"setitem"} | {
    name for name in vars(operator) if name[0] == "i" and name[1:] in vars(operator)
}


def _widen_on_cpu(x: Tensor) -> Tensor:
    return widen(x) if x.device.type == "cpu" else x


#: Whether this version's softshrink rounds its bound to 16 bits on the CPU, as its gradient does.
_ROUNDS_SHRINK = not softshrink(torch.tensor(0.3, dtype=torch.bfloat16, device="cpu"), 0.3)


def _shrink_narrow(x: Tensor, lambd: float = 0.5) -> Tensor:
    bound = torch.scalar_tensor(lambd, dtype=x.dtype if _ROUNDS_SHRINK else torch.float32).float()
    wide, narrow = x.detach().float(), softshrink(x, lambd)
    exact = (wide - wide.clamp(-bound, bound)).to(x.dtype) + (narrow - narrow.detach())
    return torch.where(narrow.isfinite(), exact, narrow)


def _logit_backward(own: Any, gradient: Tensor, x: Tensor, eps: float | None = None) -> Any:
    if eps is None or (x.dtype, x.device.type) != (torch.float16, "cpu"):
        return own(gradient, x, eps)
    low = torch.scalar_tensor(eps, dtype=x.dtype)
    slope = (widen(gradient) / (widen(x) * (1 - widen(x)))).to(x.dtype)
    return torch.where((x < low) | (x > 1 - low), 0, slope)


def _silu_backward(_: Any, gradient: Tensor, x: Tensor) -> Tensor:
    """As a sum, the slope has a tenth less error than as PyTorch's product."""
    share = widen(x).sigmoid()
    slope = widen(x) * share * (1 - share) + share
    return (widen(gradient) * slope).to(torch.result_type(gradient, x))


def _pad_if_contiguous(own: Any, x: Tensor, widths: Any) -> Any:
    """Tracing takes the result to be contiguous, and the CPU's kernels keep channels last."""
    return own(x, widths) if x.is_contiguous() else NotImplemented


#: Where PyTorch's rewriting differs from its kernels: in whether a bound is rounded to 16 bits
#: before it is compared, in the type of a loss on two types, and in what cancels or is rounded on
#: the way. Each takes that rewriting first.
CORRECTIONS: dict[str, Callable[..., Any]] = {
    "hardtanh_backward": lambda own, dy, x, *bounds: own(dy, widen(x), *bounds),
    "threshold": lambda _, x, bound, value: torch.where(_widen_on_cpu(x) <= bound, value, x).to(
        x.dtype
    ),
    "threshold_backward": lambda own, dy, x, bound: own(dy, _widen_on_cpu(x), bound),
    "native_group_norm.default": group_norm,
    "native_group_norm_backward.default": group_norm_backward,
    "reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d": _pad_if_contiguous,
    "linspace logspace": lambda *_, **__: NotImplemented,
    "logit_backward": _logit_backward,
    "silu_backward.default": _silu_backward,
    "huber_loss": lambda own, x, *rest: own(x, *rest).to(x.dtype),
    "binary_cross_entropy_with_logits": lambda own, x, y, *rest: own(x, y, *rest).to(y.dtype),
}


class EarlyCorrections(TorchFunctionMode):
    """For what PyTorch rewrites before it asks a backend."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        if func is softshrink and args and _widen_on_cpu(args[0]) is not args[0]:
            return _shrink_narrow(args[0], *args[1:], **options)
        if func in _NORMS and (y := _NORMS[func](*args, **options)) is not None:
            return y
        return func(*args, **options)


def restrides_after_update(module: GraphModule) -> bool:
    """PyTorch turns an update in place into a new tensor, which has other offsets than the old."""
    is_updated = False
    for node in module.graph.nodes:
        name = str(getattr(node.target, "__name__", node.target)).partition(".")[0]
        if is_updated and name.startswith("as_strided") and node.op.startswith("call"):
            return True
        is_updated |= node.op.startswith("call") and (
            name.endswith("_") or name in _UPDATES or not {"out", "inplace"}.isdisjoint(node.kwargs)
        )
    return False
