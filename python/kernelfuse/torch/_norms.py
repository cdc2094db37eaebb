"""Group and instance norms, in forms that fuse."""

import math
from typing import Any

import torch
from torch import Tensor

from ._nodes import get_example


def widen(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _split_groups(x: Tensor, groups: int) -> Tensor:
    return torch.unflatten(widen(x), 1, (groups, x.shape[1] // groups))


def _along_channels(parameter: Tensor, like: Tensor) -> Tensor:
    return widen(parameter).reshape(*like.shape[1:3], *[1] * (like.ndim - 3))


def group_norm(_: Any, x: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    *_, groups, eps = rest
    wide = _split_groups(x, groups)
    variance, mean = torch.var_mean(wide, list(range(2, wide.ndim)), correction=0, keepdim=True)
    scale = (variance + eps).rsqrt()
    y = (wide - mean) * scale
    y = y if weight is None else y * _along_channels(weight, y)
    y = y if bias is None else y + _along_channels(bias, y)
    kept = next(each.dtype for each in (weight, bias, x) if each is not None)
    return y.to(x.dtype).flatten(1, 2), mean.flatten(1).to(kept), scale.flatten(1).to(kept)


def group_norm_backward(
    _: Any, dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, *rest: Any
) -> Any:
    weight, _, channels, places, groups, wanted = rest
    dy, wide = _split_groups(dy, groups), _split_groups(x, groups)
    each_group = (*wide.shape[:2], *[1] * (wide.ndim - 2))
    scale, kept = widen(scale).reshape(each_group), mean.dtype
    normal = (wide - widen(mean).reshape(each_group)) * scale
    spatial = list(range(3, wide.ndim))
    sums = [each.sum(spatial, keepdim=True) if spatial else each for each in (dy * normal, dy)]
    gain = 1 if weight is None else _along_channels(weight, wide)
    slope, shift = (
        (each * gain).sum(2, keepdim=True) / (channels // groups * places) for each in sums
    )
    dx = ((dy * gain - shift - normal * slope) * scale).to(x.dtype).flatten(1, 2)
    gradients = dx, *(each.sum(0).flatten().to(kept) for each in sums)
    return tuple(each if wants else None for each, wants in zip(gradients, wanted, strict=True))


def normalize_instances(
    input: Tensor,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    """PyTorch would merge the batch with the channels, which no view can if those are last.

    It gives None for what PyTorch should take, or refuse.
    """
    x, parameters = input, [each for each in (weight, bias) if each is not None]
    if (
        not (use_input_stats and running_mean is None and running_var is None)
        or not (x.ndim > 2 and x.is_floating_point() and math.prod(x.shape[2:]) > 1)
        or get_example(x.stride(1)) >= get_example(x.stride(-1))
        or any(
            (p.shape, p.device, p.dtype) != (x.shape[1:2], x.device, x.dtype) for p in parameters
        )
        or torch.is_autocast_enabled(x.device.type)
    ):
        return None
    wide, each_channel = widen(x), (-1, *[1] * (x.ndim - 2))
    variance, mean = torch.var_mean(wide, list(range(2, x.ndim)), correction=0, keepdim=True)
    y = (wide - mean) * (variance + eps).rsqrt()
    y = y if weight is None else y * weight.view(each_channel)
    y = y if bias is None else y + bias.view(each_channel)
    return y.to(x.dtype).contiguous()
