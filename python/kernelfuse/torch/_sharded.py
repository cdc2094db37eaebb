"""A scan over a sequence that is spread across the ranks of a process group."""

from typing import Any

import torch
from torch import Tensor

import kernelfuse as kf

from .._ir.trees import flatten, flatten_like, unflatten
from .._ops.combining import align_heads
from .._ops.indexing import slice_along
from .._ops.views import as_axis, with_size
from .._tracing.array import Array
from ._exchange import exchange


def _map(function: Any, tree: Any, *others: Any) -> Any:
    leaves, structure = flatten(tree)
    rest = (flatten_like(structure, each, "a state") for each in others)
    return unflatten(structure, map(function, leaves, *rest))


def _widen(xs: Any) -> Any:
    """Totals are not rounded to 16 bits on their way."""
    return _map(lambda x: kf.astype(x, x.dtype.wide), xs)


@kf.jit(static=("axis", "options"))
def _summarise(xs: Any, heads: Any, axis: int, options: dict[str, Any]) -> Any:
    """The state that leaves the shard, and whether its first and any later element are heads."""
    bounds = (0, 1) if options["reverse"] else (-1, None)
    scanned = kf.scan(xs=_widen(xs), axis=axis, heads=heads, **options)
    total = _map(lambda x: slice_along(x, axis, *bounds), scanned)
    if heads is None:
        return total, ()
    later = slice_along(heads, axis, 1, None)
    return total, (slice_along(heads, axis, 1), kf.any(later, axis, keepdims=True))


@kf.jit(static=("axis", "exclusive", "options"))
def _finish(
    xs: Any, init: Any, heads: Any, before: Any, axis: int, exclusive: bool, options: dict[str, Any]
) -> Any:
    """`before` holds the summaries of the shards that come earlier in the scan, in rank order."""
    reverse, wide = options["reverse"], _widen(xs)

    def scan(values: Any, **more: Any) -> Any:
        return kf.scan(xs=values, axis=axis, **options, **more)

    def join(*pieces: Array) -> Array:
        return kf.concatenate(pieces[::-1] if reverse else pieces, axis)

    def take_last(tree: Any) -> Any:
        return _map(lambda x: slice_along(x, axis, *((0, 1) if reverse else (-1, None))), tree)

    if before is None:
        result = scan(wide, init=init, heads=heads, exclusive=exclusive)
    elif heads is None:
        result = scan(wide, init=take_last(scan(before[0], init=init)), exclusive=exclusive)
    else:
        # Every segment starts from init, so what is carried in becomes an element of its own.
        totals, (first, later) = before
        carry = take_last(
            scan(totals, heads=first | (kf.roll(later, 1, axis) if reverse else later))
        )

        def extend(total: Array, x: Array) -> Array:
            return join(total, kf.broadcast_to(x, with_size(total.shape, axis, x.shape[axis])))

        flags = join(slice_along(first, axis, 1), heads)
        result = scan(_map(extend, carry, wide), init=init, heads=flags, exclusive=exclusive)
        result = _map(lambda x: slice_along(x, axis, *((0, -1) if reverse else (1, None))), result)
    return _map(
        lambda y, x: kf.astype(y, x.dtype if y.dtype is x.dtype.wide else y.dtype), result, xs
    )


def sharded_scan(
    combine: Any,
    xs: Any,
    axis: int = 0,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    init: Any = None,
    heads: Tensor | None = None,
    state_ndim: int | None = None,
    group: Any = None,
) -> Any:
    """Runs `kf.scan` over a sequence that is split across the ranks of a process group.

    The sequence is the shards of all ranks, joined in rank order. Every rank of the group must make
    the call, with the same arguments except for its own `xs` and `heads`. If `xs` requires
    gradients, every rank must run the backward pass too.

    Args:
        combine: An associative function or a name, as in `kf.scan`.
        xs: This rank's shard: a tensor, or a tuple, list or dict of them. Shards may differ in
            length, and may be empty.
        axis: The axis to scan, along which the sequence is split.
        reverse: Whether to run from the end of the last rank's shard backwards.
        exclusive: Whether each result leaves out its own element.
        init: A value that comes before the first element of the sequence and of each segment.
        heads: This rank's shard of the booleans that are true at the lowest index of each segment.
        state_ndim: How many trailing dimensions belong to one element, as one number for all
            tensors. With `heads`, it is required if the elements are vectors or matrices.
        group: The `torch.distributed` process group, or None for the default one.

    Returns:
        This rank's part of the result, in the structure of `xs`.

    Example:
        >>> import torch.distributed as dist
        >>> from kernelfuse.torch import sharded_scan
        >>> dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        >>> sharded_scan("add", torch.arange(4))
        tensor([0, 1, 3, 6])
        >>> dist.destroy_process_group()
    """
    if not isinstance(state_ndim, int | None):
        raise kf.TraceError(
            f"state_ndim is {state_ndim}; give sharded_scan one number for all arrays"
        )
    shape = max((x.shape for x in flatten(xs)[0]), key=len)
    axis = as_axis(axis, len(shape))
    options = {"combine": combine, "reverse": reverse, "state_ndim": state_ndim}
    if heads is not None:
        heads = align_heads(heads.bool(), len(shape) - (state_ndim or 0), axis)
    if is_empty := shape[axis] == 0:
        # One element stands in, so that the message has the same form.
        padded = _map(lambda x: x.new_zeros(with_size(x.shape, axis, 1)), xs)
        flags = None if heads is None else heads.new_zeros(with_size(heads.shape, axis, 1))
    summary = _summarise(*((padded, flags) if is_empty else (xs, heads)), axis, options)
    (totals, nesting), (leaves, structure) = flatten(summary), flatten(xs)
    earlier, leaves = exchange(totals, leaves, is_empty=is_empty, reverse=reverse, group=group)
    xs, before = unflatten(structure, leaves), None
    if earlier and not is_empty:
        joined = (torch.cat(column, axis) for column in zip(*earlier, strict=True))
        before = unflatten(nesting, joined)
    return _finish(xs, init, heads, before, axis, exclusive, options)
