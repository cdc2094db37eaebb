"""h = a h + b as a custom op, with a backward pass that is one scan too."""

from typing import Any

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import JvpInterpreter, retrieve_all_functorch_interpreters
from torch.autograd import forward_ad
from torch.fx import Node

import kernelfuse as kf

from .._array import Array
from .._combining import align_heads
from .._creation import positions_along
from .._dtypes import DTYPES, as_dtype
from .._indexing import slice_along
from .._sizes import same
from .._views import with_size
from ._registry import lowers

_Affine = tuple[Array, Array]
_HALVES = tuple(getattr(torch, name) for name, each in DTYPES.items() if each.wide is not each)
_NO_SECOND_DERIVATIVE = (
    "linear_recurrence has no derivative of a derivative, and takes jvp only as the innermost "
    "transform; write the recurrence as a loop for that"
)


def _compose(earlier: _Affine, later: _Affine) -> _Affine:
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def _solve(
    a: Array,
    b: Array,
    initial: Array | None,
    heads: Array | None,
    dim: int,
    reverse: bool,
    dtype: Any,
) -> Array:
    wide = as_dtype(dtype).wide
    state = kf.astype(a, wide if a.dtype.kind == "c" else wide.part), kf.astype(b, wide)
    init = None if initial is None else (1, initial)
    return kf.astype(
        kf.scan(_compose, state, dim, reverse=reverse, init=init, heads=heads)[1], dtype
    )


def _shift(x: Array, first: Any, dim: int, reverse: bool) -> Array:
    """Each element's predecessor in the order of the scan."""
    edge = kf.broadcast_to(kf.astype(first, x.dtype), with_size(x.shape, dim, 1))
    pieces = [slice_along(x, dim, 1, None), edge] if reverse else [edge, slice_along(x, dim, -1)]
    return kf.concatenate(pieces, dim)


def _sum_to(gradient: Array, like: Array) -> Array:
    axes = [at for at, size in enumerate(like.shape) if same(size, 1)]
    axes = [at for at in axes if not same(gradient.shape[at], 1)]
    gradient = gradient if like.dtype.kind == "c" else gradient.real
    return kf.astype(kf.sum(gradient, axes, keepdims=True) if axes else gradient, like.dtype)


def _differentiate(
    dh: Array,
    h: Array,
    a: Array,
    b: Array,
    initial: Array | None,
    heads: Array | None,
    dim: int,
    reverse: bool,
    wanted: list[bool],
) -> list[Array]:
    """The gradients of those among a, b and initial that are wanted."""
    inputs = [
        x
        for x, is_wanted in zip((a, b, initial), wanted, strict=True)
        if is_wanted and x is not None
    ]
    if h.shape[dim] == 0:
        return [kf.zeros_like(x) for x in inputs]
    dh, factor = kf.astype(dh, h.dtype.wide), kf.conj(kf.astype(a, h.dtype.wide))
    # What later steps hand back obeys a recurrence with the same factors, in the other direction.
    handed = kf.scan(
        _compose,
        (factor, factor * dh),
        dim,
        reverse=not reverse,
        exclusive=True,
        init=(1, 0),
        heads=heads,
    )
    total = dh + handed[1]
    first = 0 if initial is None else initial
    before = _shift(kf.astype(h, h.dtype.wide), first, dim, reverse)
    starts = positions_along(h, dim) == (h.shape[dim] - 1 if reverse else 0)
    if heads is not None:
        flags = kf.broadcast_to(heads, with_size(heads.shape, dim, h.shape[dim]))
        starts = starts | (_shift(flags, True, dim, reverse) if reverse else flags)
        before = kf.where(starts, first, before)
    gradients = (total * kf.conj(before), total, kf.where(starts, total * factor, 0))
    kept = (each for each, is_wanted in zip(gradients, wanted, strict=True) if is_wanted)
    return [_sum_to(each, x) for each, x in zip(kept, inputs, strict=True)]


_run_forward = kf.jit(_solve, static="dim")
_run_backward = kf.jit(_differentiate, static=("dim", "wanted"))


@torch.library.custom_op("kernelfuse::linear_recurrence", mutates_args=())
def _forward(
    a: Tensor,
    b: Tensor,
    initial: Tensor | None,
    heads: Tensor | None,
    dim: int,
    reverse: bool,
    dtype: torch.dtype,
) -> Tensor:
    with torch.no_grad():
        h: Tensor = _run_forward(a, b, initial, heads, dim, reverse, dtype)
    return h


@_forward.register_fake
def _(a: Tensor, b: Tensor, *rest: Any) -> Tensor:
    return b.new_empty(torch.broadcast_shapes(a.shape, b.shape), dtype=rest[-1])


@torch.library.custom_op("kernelfuse::linear_recurrence_backward", mutates_args=())
def _backward(
    dh: Tensor,
    h: Tensor,
    a: Tensor,
    like_b: Tensor,
    initial: Tensor | None,
    heads: Tensor | None,
    dim: int,
    reverse: bool,
    wanted: list[bool],
) -> list[Tensor]:
    with torch.no_grad():
        gradients: list[Tensor] = _run_backward(
            dh, h, a, like_b, initial, heads, dim, reverse, wanted
        )
    return gradients


@_backward.register_fake
def _(dh: Tensor, h: Tensor, a: Tensor, b: Tensor, initial: Tensor, *rest: Any) -> list[Tensor]:
    inputs = zip((a, b, initial), rest[-1], strict=True)
    return [x.new_empty(x.shape) for x, is_wanted in inputs if is_wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, initial, heads, ctx.dim, ctx.reverse, _ = inputs
    ctx.b_shape, ctx.b_dtype = b.shape, b.dtype
    ctx.save_for_backward(output, a, initial, heads)


def _propagate(ctx: Any, dh: Tensor) -> tuple[Tensor | None, ...]:
    h, a, initial, heads = ctx.saved_tensors
    if any(
        x is not None and forward_ad.unpack_dual(x).tangent is not None for x in (dh, h, a, initial)
    ):
        raise kf.TraceError(_NO_SECOND_DERIVATIVE)
    wanted = list(ctx.needs_input_grad[:3])
    # Only the shape and the type of b matter, so it need not be kept.
    is_like = h.dtype == ctx.b_dtype and h.shape == ctx.b_shape
    like_b = h if is_like else h.new_empty((), dtype=ctx.b_dtype).expand(ctx.b_shape)
    gradients = iter(_backward(dh, h, a, like_b, initial, heads, ctx.dim, ctx.reverse, wanted))
    return (*(next(gradients) if is_wanted else None for is_wanted in wanted), *[None] * 4)


_forward.register_autograd(_propagate, setup_context=_save)


def _solve_with_tangents(
    a: Tensor,
    b: Tensor,
    initial: Tensor | None,
    heads: Tensor | None,
    dim: int,
    reverse: bool,
    dtype: torch.dtype,
) -> Tensor:
    """A custom op would drop them. The tangent obeys a recurrence with the same factors."""
    if any(isinstance(each, JvpInterpreter) for each in retrieve_all_functorch_interpreters()[:-1]):
        raise kf.TraceError(_NO_SECOND_DERIVATIVE)
    (a, da), (b, db) = forward_ad.unpack_dual(a), forward_ad.unpack_dual(b)
    initial, dinitial = (None, None) if initial is None else forward_ad.unpack_dual(initial)
    h: Tensor = _forward(a, b, initial, heads, dim, reverse, dtype)
    if da is None and db is None and dinitial is None:
        return h
    drive = torch.zeros_like(h) if db is None else db.expand(h.shape)
    if da is not None:
        length = h.shape[dim]
        steps = torch.arange(length, device=h.device).view(with_size((1,) * h.ndim, dim, length))
        starts = steps == (length - 1 if reverse else 0)
        if heads is not None:
            starts = starts | (heads.roll(-1, dim) if reverse else heads)
        before = torch.where(
            starts, 0 if initial is None else initial, h.roll(-1 if reverse else 1, dim)
        )
        drive = drive + da * before
    dual: Tensor = forward_ad.make_dual(h, _forward(a, drive, dinitial, heads, dim, reverse, dtype))
    return dual


@lowers("kernelfuse::linear_recurrence")
def _lower_forward(_: Node, *arguments: Any) -> Array:
    return _solve(*arguments)


@lowers("kernelfuse::linear_recurrence_backward")
def _lower_backward(_: Node, *arguments: Any) -> list[Array]:
    return _differentiate(*arguments)


def _fits(x: Tensor, shape: tuple[int, ...]) -> bool:
    aligned = zip(x.shape[::-1], shape[::-1], strict=False)
    return x.ndim <= len(shape) and all(own == size or own == 1 for own, size in aligned)


def _promote(dtype: torch.dtype, x: Tensor | complex) -> torch.dtype:
    """As `torch.result_type`, which Dynamo cannot trace: a single number changes only the kind."""
    if isinstance(x, Tensor):
        own = x.dtype
    elif isinstance(x, int):
        return dtype
    else:
        own = torch.complex64 if isinstance(x, complex) else torch.get_default_dtype()
    if (dtype.is_floating_point or dtype.is_complex) and not (isinstance(x, Tensor) and x.ndim):
        own = torch.complex64 if own.is_complex else dtype
    return torch.promote_types(dtype, own)


def linear_recurrence(
    a: Tensor | complex,
    b: Tensor,
    dim: int = -1,
    *,
    initial: Tensor | complex | None = None,
    reverse: bool = False,
    heads: Tensor | None = None,
) -> Tensor:
    """Solves h[t] = a[t] h[t - 1] + b[t] along `dim`, or with `reverse` from h[t + 1].

    `a` and `b` broadcast, and are real or complex. `initial`, 0 by default, comes before the first
    step. It has size 1 on `dim`, or lacks that dimension. `heads` flags each segment's lowest
    index, and every segment starts afresh from `initial`. Gradients reach `a`, `b` and `initial`,
    and their tangents reach the result.
    """

    def as_tensor(x: Tensor | complex) -> Tensor:
        if isinstance(x, Tensor):
            return x
        # A decay near 1 would not survive rounding to 16 bits.
        own = _promote(dtype, x)
        return b.new_full((), x, dtype=torch.float32 if own in _HALVES else own)

    dtype = _promote(a.dtype, b) if isinstance(a, Tensor) and a.ndim else _promote(b.dtype, a)
    a = as_tensor(a)
    shape = tuple(torch.broadcast_shapes(a.shape, b.shape))
    if not -len(shape) <= dim < len(shape):
        raise ValueError(f"the shape {shape} has no dimension {dim}; name one of its own")
    dim %= len(shape)
    if initial is not None:
        dtype = _promote(dtype, initial)
        initial = as_tensor(initial)
        if initial.ndim < len(shape):
            initial = initial[(None,) * (len(shape) - 1 - initial.ndim)].unsqueeze(dim)
        if not _fits(initial, first := (*shape[:dim], 1, *shape[dim + 1 :])):
            raise ValueError(
                f"initial has the shape {tuple(initial.shape)}; give one step, {first}"
            )
    if heads is not None:
        given, heads = tuple(heads.shape), align_heads(heads, len(shape), dim)
        if heads.dtype != torch.bool or not _fits(heads, shape):
            raise ValueError(
                f"heads is {heads.dtype} of shape {given}; give booleans along dim, "
                f"or that broadcast to {shape}"
            )
    a, b = (x[(None,) * (len(shape) - x.ndim)] if x.ndim < len(shape) else x for x in (a, b))
    solve = _solve_with_tangents if forward_ad._current_level >= 0 else _forward
    h: Tensor = solve(a, b, initial, heads, dim, reverse, dtype)
    return h
