"""Group and instance norms, in forms that fuse."""

import math
from typing import Any

import torch
from torch import Tensor

from ._nodes import get_example, lay_out
from ._registry import is_plain

#: With fewer elements, the launches of a group norm by channel cost more than its accesses gain.
_LEAST_BY_CHANNEL = 2**20
_SMALL_PLANE = 256


def widen(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _split_groups(x: Tensor, groups: int) -> Tensor:
    return torch.unflatten(x, 1, (groups, x.shape[1] // groups))


def _by_channel(parameter: Tensor, like: Tensor) -> Tensor:
    return widen(parameter).reshape(*like.shape[1:3], *[1] * (like.ndim - 3))


def _is_split_badly(x: Tensor) -> bool:
    """Whether no vector divides a large tensor's groups: its channels are last, or its planes are
    an odd number of narrow elements."""
    plane = get_example(math.prod(x.shape[2:]))
    is_odd = x.itemsize == 2 and plane % 2 == 1 and plane > _SMALL_PLANE
    return get_example(x.numel()) >= _LEAST_BY_CHANNEL and (is_odd or _has_channels_last(x))


def group_norm(_: Any, x: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    *_, groups, eps = rest
    if _is_split_badly(x):
        moments = torch.var_mean(widen(x), list(range(2, x.ndim)), correction=0, keepdim=True)
        variances, means = (_split_groups(each, groups) for each in moments)
        mean = means.mean(2, keepdim=True)
        scale = ((variances + (means - mean).square()).mean(2, keepdim=True) + eps).rsqrt()
        centre, factor = (each.expand_as(means).flatten(1, 2) for each in (mean, scale))
        y = _apply(widen(x), centre, factor, weight, bias).to(x.dtype)
    else:
        wide = _split_groups(widen(x), groups)
        variance, mean = torch.var_mean(wide, list(range(2, wide.ndim)), correction=0, keepdim=True)
        scale = (variance + eps).rsqrt()
        y = (wide - mean) * scale
        y = y if weight is None else y * _by_channel(weight, y)
        y = (y if bias is None else y + _by_channel(bias, y)).to(x.dtype).flatten(1, 2)
    kept = next(each.dtype for each in (weight, bias, x) if each is not None)
    return y, mean.flatten(1).to(kept), scale.flatten(1).to(kept)


def group_norm_backward(
    _: Any, dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, *rest: Any
) -> Any:
    """Only small tensors are split into groups, so the large ones may have any layout."""
    weight, _, channels, places, groups, wanted = rest
    kept, ones = mean.dtype, [1] * (x.ndim - 2)

    def spread(each_group: Tensor) -> Tensor:
        rows = widen(each_group).reshape(x.shape[0], groups, 1, *ones)
        return rows.expand(-1, -1, channels // groups, *ones).flatten(1, 2)

    dy, centred, scale = widen(dy), widen(x) - spread(mean), spread(scale)
    sums = [y.sum(list(range(2, x.ndim)), keepdim=True) if ones else y for y in (dy * centred, dy)]
    sums[0] = sums[0] * scale
    gain = 1 if weight is None else widen(weight).view(-1, *ones)
    slope, shift = (
        spread(_split_groups(each * gain, groups).sum(2) / (channels // groups * places))
        for each in sums
    )
    dx = ((dy * gain - shift - centred * (scale * slope)) * scale).to(x.dtype)
    gradients = dx, *(each.sum(0).flatten().to(kept) for each in sums)
    return tuple(each if wants else None for each, wants in zip(gradients, wanted, strict=True))


def _can_take(x: Tensor, *parameters: Tensor | None) -> bool:
    """PyTorch takes the rest, or refuses it."""
    return (
        x.ndim > 2
        and x.is_floating_point()
        and math.prod(x.shape[2:]) > 1
        and all(
            p is None or (p.shape, p.device, p.dtype) == (x.shape[1:2], x.device, x.dtype)
            for p in parameters
        )
        and not torch.is_autocast_enabled(x.device.type)
    )


def _has_channels_last(x: Tensor) -> bool:
    return x.ndim > 2 and get_example(x.stride(1)) < get_example(x.stride(-1))


def _apply(x: Tensor, mean: Tensor, scale: Tensor, weight: Any, bias: Any) -> Tensor:
    each_channel = (-1, *[1] * (x.ndim - 2))
    y = (x - mean) * (scale if weight is None else scale * weight.view(each_channel))
    return y if bias is None else y + bias.view(each_channel)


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
    """PyTorch would merge the batch with the channels, which no view can if those are last."""
    x, is_simple = input, use_input_stats and running_mean is None and running_var is None
    if not (is_simple and _can_take(x, weight, bias) and _has_channels_last(x)):
        return None
    wide = widen(x)
    variance, mean = torch.var_mean(wide, list(range(2, x.ndim)), correction=0, keepdim=True)
    return _apply(wide, mean, (variance + eps).rsqrt(), weight, bias).to(x.dtype).contiguous()


def normalize_groups(
    input: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor | None:
    """On a GPU, PyTorch would first copy channels that are last into planes."""
    x = input
    is_own = _can_take(x, weight, bias) and is_plain(x, x.device)
    if not (is_own and _has_channels_last(x) and _is_split_badly(x)):
        return None
    # This checks the arguments, and tells the layout. Nothing uses it, so it does not run.
    like = torch.nn.functional.group_norm(x.detach(), num_groups)
    sizes = x.shape[0], x.shape[1], math.prod(x.shape[2:])
    y: Tensor = lay_out(torch.native_group_norm(x, weight, bias, *sizes, num_groups, eps)[0], like)
    return y
