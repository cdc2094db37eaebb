"""The places where PyTorch's tracing differs from its eager mode, or is wrong."""

import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn.functional import instance_norm, softshrink
from torch.overrides import TorchFunctionMode

from ._nodes import get_example

_SCAN = importlib.import_module("torch._higher_order_ops.associative_scan")
_UPDATES = {"setitem"} | {
    name for name in vars(operator) if name[0] == "i" and name[1:] in vars(operator)
}


def _widen(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _widen_on_cpu(x: Tensor) -> Tensor:
    return _widen(x) if x.device.type == "cpu" else x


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
    slope = (_widen(gradient) / (_widen(x) * (1 - _widen(x)))).to(x.dtype)
    return torch.where((x < low) | (x > 1 - low), 0, slope)


def _split_groups(x: Tensor, groups: int) -> Tensor:
    return torch.unflatten(_widen(x), 1, (groups, x.shape[1] // groups))


def _along_channels(parameter: Tensor, like: Tensor) -> Tensor:
    return _widen(parameter).reshape(*like.shape[1:3], *[1] * (like.ndim - 3))


def _find_group_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Where the channels are last, a group's are too few to read by themselves. Then each channel
    is summed first, around a guess from a 16th of the places."""
    axes = list(range(2, x.ndim))
    if x.ndim < 4 or get_example(x.stride(2)) >= get_example(x.stride(-1)):
        return torch.var_mean(x, axes, correction=0, keepdim=True)
    guess = x[:, :, :, : (x.shape[3] + 15) // 16].mean(axes, keepdim=True).nan_to_num(0, 0, 0)
    error, square = (
        each.mean(axes[1:], keepdim=True).mean(2, keepdim=True)
        for each in (x - guess, (x - guess).square())
    )
    return (square - error.square()).clamp_min(0), guess + error


def _group_norm(_: Any, x: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    *_, groups, eps = rest
    wide = _split_groups(x, groups)
    variance, mean = _find_group_moments(wide)
    scale = (variance + eps).rsqrt()
    y = (wide - mean) * scale
    y = y if weight is None else y * _along_channels(weight, y)
    y = y if bias is None else y + _along_channels(bias, y)
    kept = next(each.dtype for each in (weight, bias, x) if each is not None)
    return y.to(x.dtype).flatten(1, 2), mean.flatten(1).to(kept), scale.flatten(1).to(kept)


def _group_norm_backward(
    _: Any, dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, *rest: Any
) -> Any:
    weight, _, channels, places, groups, wanted = rest
    dy, wide = _split_groups(dy, groups), _split_groups(x, groups)
    each_group = (*wide.shape[:2], *[1] * (wide.ndim - 2))
    scale, kept = _widen(scale).reshape(each_group), mean.dtype
    normal = (wide - _widen(mean).reshape(each_group)) * scale
    spatial = list(range(3, wide.ndim))
    sums = [each.sum(spatial, keepdim=True) if spatial else each for each in (dy * normal, dy)]
    gain = 1 if weight is None else _along_channels(weight, wide)
    slope, shift = (
        (each * gain).sum(2, keepdim=True) / (channels // groups * places) for each in sums
    )
    dx = ((dy * gain - shift - normal * slope) * scale).to(x.dtype).flatten(1, 2)
    gradients = dx, *(each.sum(0).flatten().to(kept) for each in sums)
    return tuple(each if wants else None for each, wants in zip(gradients, wanted, strict=True))


def _normalize_instances(
    input: Tensor,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """PyTorch merges the batch with the channels, which no view can if the channels are last."""
    parameters = [each for each in (weight, bias) if each is not None]
    if (
        input.is_contiguous()
        or not use_input_stats
        or any(each is not None for each in (running_mean, running_var))
        or any(each.dtype != input.dtype for each in parameters)
        or torch.is_autocast_enabled(input.device.type)
        or math.prod(input.shape[2:]) < 2
    ):
        return None
    wide = _widen(input)
    variance, mean = torch.var_mean(wide, list(range(2, wide.ndim)), correction=0, keepdim=True)
    y, each_channel = (wide - mean) * (variance + eps).rsqrt(), (-1, *[1] * (wide.ndim - 2))
    y = y if weight is None else y * weight.view(each_channel)
    y = y if bias is None else y + bias.view(each_channel)
    return y.to(input.dtype).contiguous()


def _pad_if_contiguous(own: Any, x: Tensor, widths: Any) -> Any:
    """Tracing takes the result to be contiguous, and the CPU's kernels keep channels last."""
    return own(x, widths) if x.is_contiguous() else NotImplemented


#: Where PyTorch's rewriting differs from its kernels: in whether a bound is rounded to 16 bits
#: before it is compared, in the type of a loss on two types, and in what cancels or is rounded on
#: the way. Each takes that rewriting first.
CORRECTIONS: dict[str, Callable[..., Any]] = {
    "hardtanh_backward": lambda own, dy, x, *bounds: own(dy, _widen(x), *bounds),
    "threshold": lambda _, x, bound, value: torch.where(_widen_on_cpu(x) <= bound, value, x).to(
        x.dtype
    ),
    "threshold_backward": lambda own, dy, x, bound: own(dy, _widen_on_cpu(x), bound),
    "native_group_norm.default": _group_norm,
    "native_group_norm_backward.default": _group_norm_backward,
    "reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d": _pad_if_contiguous,
    "linspace logspace": lambda *_, **__: NotImplemented,
    "logit_backward": _logit_backward,
    "huber_loss": lambda own, x, *rest: own(x, *rest).to(x.dtype),
    "binary_cross_entropy_with_logits": lambda own, x, y, *rest: own(x, y, *rest).to(y.dtype),
}


class EarlyCorrections(TorchFunctionMode):
    """For what PyTorch rewrites before it asks a backend.

    Its gradient of associative_scan treats each part of a state as if it depended on no other,
    which is wrong for h = a h + b. So a scan that needs one becomes a tree of slices and combiners.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        if func is _SCAN.associative_scan_op and torch.is_grad_enabled():
            combine, xs, outside = args
            if any(getattr(each, "requires_grad", False) for each in (*xs, *outside)):
                scanned = _SCAN.generic_associative_scan(combine, xs, additional_inputs=outside)
                return tuple(each.clone() for each in scanned)
        if func is softshrink and args and _widen_on_cpu(args[0]) is not args[0]:
            return _shrink_narrow(args[0], *args[1:], **options)
        if func is instance_norm and (y := _normalize_instances(*args, **options)) is not None:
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
