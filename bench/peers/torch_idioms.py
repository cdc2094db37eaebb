"""The workloads in PyTorch, eager and for torch.compile. Where one has several idioms, the fastest
counts."""

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._higher_order_ops.associative_scan import associative_scan
from torch.nn import functional

from suites.workloads import BETA1, BETA2, DECAY, EPS, LR, STEP, recurrence

Idiom = Callable[..., Sequence[Tensor]]
# Solves h = a h + b along a dimension.
Solver = Callable[[Tensor, Tensor, int], Tensor]


def compose(p: Sequence[Tensor], q: Sequence[Tensor]) -> Sequence[Tensor]:
    return p[0] * q[0], p[1] * q[0] + q[1]


def _by_scan(a: Tensor, b: Tensor, dim: int) -> Tensor:
    if a.dim() > 1:
        h: Tensor = associative_scan(compose, (a, b), dim)[1]
        return h
    # Inductor gives each line to one block, so a single line is cut into rows.
    rows = tuple(t.view(-1, math.gcd(len(a), 4096)) for t in (a, b))
    a, b = associative_scan(compose, rows, 1)
    ends: Tensor = associative_scan(compose, (a[:, -1].clone(), b[:, -1].clone()), 0)[1]
    return (b + a * functional.pad(ends[:-1], (1, 0))[:, None]).flatten()


def _by_chunks(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """Steps through all chunks at once, and joins them by doubling."""
    steps = math.gcd(a.shape[dim], 16)
    # Steps first, so that each is contiguous.
    a, b = (
        t.unflatten(dim, (-1, steps))
        .movedim(dim + 1, 0)
        .clone(memory_format=torch.contiguous_format)
        for t in (a, b)
    )
    for i in range(1, steps):
        b[i].addcmul_(a[i], b[i - 1])
        a[i].mul_(a[i - 1])
    before = recurrence(a[-1], b[-1], dim).roll(1, dim)
    before.select(dim, 0).zero_()
    return b.addcmul_(a, before).movedim(0, dim + 1).flatten(dim, dim + 1)


def _get_recurrences(solve: Solver) -> dict[str, list[Idiom]]:
    def mingru(g: Tensor, c: Tensor) -> Sequence[Tensor]:
        z = g.float().sigmoid()
        return [solve(1 - z, z * c, 1).bfloat16()]

    def gae(r: Tensor, v: Tensor, following: Tensor, done: Tensor) -> Sequence[Tensor]:
        k = (~done).float()
        advantage = solve(0.9405 * k.flip(0), (r + 0.99 * k * following - v).flip(0), 0).flip(0)
        return advantage, advantage + v

    return {
        "segmented": [lambda x, flags: [solve((~flags).float(), x, 0)]],
        "ema": [lambda x: [solve(torch.full_like(x, 0.99), 0.01 * x, 0)]],
        "linrec_inner": [lambda a, b: [solve(a, b, 2)]],
        "mingru": [mingru],
        "gae": [gae],
    }


def _cumsum_in_blocks(x: Tensor) -> Sequence[Tensor]:
    inner = x.unflatten(0, (-1, math.gcd(len(x), 512))).cumsum(1)
    totals = inner[:, -1:]
    return [(inner + (totals.cumsum(0) - totals)).flatten(0, 1)]


def _top_p(x: Tensor) -> Sequence[Tensor]:
    p = x.softmax(1)
    return [x.masked_fill(p.cumsum(1) - p > 0.9, -torch.inf)]


def _transmittance(sigma: Tensor, delta: Tensor) -> Sequence[Tensor]:
    t = sigma * delta
    return [(1 - (-t).exp()) * (t - t.cumsum(1)).exp()]


def _drawdown(r: Tensor) -> Sequence[Tensor]:
    wealth = (1 + r).cumprod(1)
    return [wealth / wealth.cummax(1).values - 1]


def _compact_by_mask(x: Tensor) -> Sequence[Tensor]:
    kept = x[x > 0]
    return kept, x.new_full((), len(kept), dtype=torch.int64)


def _compact_by_scatter(x: Tensor) -> Sequence[Tensor]:
    places = (x > 0).cumsum(0, dtype=torch.int32)
    # What is dropped goes to a spare place.
    kept = x.new_empty(len(x) + 1).index_put_([torch.where(x > 0, places - 1, len(x))], x)
    return kept[:-1], places[-1].long()


def _add_rmsnorm(x: Tensor, r: Tensor, w: Tensor) -> Sequence[Tensor]:
    s = x + r
    return s, functional.rms_norm(s, w.shape, w, 1e-6)


@functools.cache
def _get_steps(count: int, device: torch.device) -> list[Tensor]:
    return [torch.tensor(float(STEP), device=device)] * count


def _fused_adamw(*inputs: Tensor) -> Sequence[Tensor]:
    """What `AdamW(fused=True)` calls."""
    p, g, m, v = (inputs[i::4] for i in range(4))
    options = {"lr": LR, "beta1": BETA1, "beta2": BETA2, "weight_decay": DECAY, "eps": EPS}
    steps = _get_steps(len(p), p[0].device)
    torch.ops.aten._fused_adamw_(p, g, m, v, [], steps, amsgrad=False, maximize=False, **options)
    return [x for i, x in enumerate(inputs) if i % 4 != 1]


_BOTH: dict[str, list[Idiom]] = {
    "cumsum_i32": [lambda x: [x.cumsum(0, dtype=torch.int32)]],
    "cumsum_f32": [lambda x: [x.cumsum(0)]],
    "cumsum_rows": [lambda x: [x.cumsum(1)]],
    "top_p": [_top_p],
    "transmittance": [_transmittance],
    "logcumsumexp": [lambda x: [x.logcumsumexp(1)]],
    "drawdown": [_drawdown],
    "bias_gelu": [lambda x, b: [functional.gelu(x + b, approximate="tanh")]],
    "add_rmsnorm": [_add_rmsnorm],
    "softmax": [lambda x: [x.softmax(1)]],
}
EAGER: dict[str, list[Idiom]] = {
    **_BOTH,
    **_get_recurrences(_by_chunks),
    "cumsum_cols": [_cumsum_in_blocks],
    "compact": [_compact_by_mask],
    "adamw": [_fused_adamw],
}
# torch.compile takes minutes over the 1,022 tensors of adamw.
COMPILED: dict[str, list[Idiom]] = {
    **_BOTH,
    **_get_recurrences(_by_scan),
    "cumsum_cols": [lambda x: [x.cumsum(0)], _cumsum_in_blocks],
    "compact": [_compact_by_scatter],
}
# The host would be their bottleneck, so they are timed as a CUDA graph.
CAPTURED = (_fused_adamw,)
