"""Hands each rank the totals of the ranks before it, and hands their gradients back."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def _gather(tensors: Sequence[Tensor], group: Any) -> list[Tensor]:
    """All ranks' tensors along a new axis 0, by one collective."""
    pieces = [x.contiguous().reshape(-1).view(torch.uint8) for x in tensors]
    own = torch.cat(pieces)
    everyone = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    dist.all_gather(everyone, own, group=group)
    columns = torch.stack(everyone).split([len(piece) for piece in pieces], 1)
    return [
        column.flatten().clone().view(x.dtype).view(len(everyone), *x.shape)
        for column, x in zip(columns, tensors, strict=True)
    ]


class _Gather(torch.autograd.Function):
    """Gathers its first operands, and passes the others through.

    The first rank uses no other's total. Through those others, its backward pass comes here too.
    """

    @staticmethod
    def forward(context: Any, group: Any, count: int, *operands: Tensor) -> tuple[Tensor, ...]:
        context.group, context.count = group, count
        context.inexact = [x.is_floating_point() or x.is_complex() for x in operands[:count]]
        return *_gather(operands[:count], group), *operands[count:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        rank, stacks = dist.get_rank(context.group), cotangents[: context.count]
        chosen = [x for x, inexact in zip(stacks, context.inexact, strict=True) if inexact]
        # A reducing collective would not promise the order of the sum.
        sums = (x[:, rank].sum(0) for x in _gather(chosen, context.group))
        gradients = [next(sums) if inexact else None for inexact in context.inexact]
        return None, None, *gradients, *cotangents[context.count :]


def exchange(
    totals: Sequence[Tensor], xs: Sequence[Any], *, is_empty: bool, reverse: bool, group: Any
) -> tuple[list[list[Tensor]], list[Any]]:
    """Gives the totals of the earlier shards that are not empty, and what to use for `xs`."""
    flag = torch.tensor(is_empty, device=totals[0].device)
    tracked = [at for at, x in enumerate(xs) if getattr(x, "requires_grad", False)]
    flags, *made = _Gather.apply(group, len(totals) + 1, flag, *totals, *(xs[at] for at in tracked))  # type: ignore[no-untyped-call]
    passed, rank = dict(zip(tracked, made[len(totals) :], strict=True)), dist.get_rank(group)
    earlier = [
        [stack[other] for stack in made[: len(totals)]]
        for other, lacks in enumerate(flags.tolist())
        if not lacks and (other > rank if reverse else other < rank)
    ]
    return earlier, [passed.get(at, x) for at, x in enumerate(xs)]
