"""Programs as people write them in PyTorch, each with a way to draw its arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.associative_scan import associative_scan
from torch.nn import functional as nn

from peers.torch_idioms import compose
from suites.wide_shapes import LENGTHS, VOCABULARIES, Draw

f32 = torch.float32
Tensors = Sequence[Tensor]


@dataclass(frozen=True)
class Program:
    name: str
    draw: Callable[[Draw], Tensors]
    function: Callable[..., Any]
    # Whether the gradients of all its float arguments count too.
    trains: bool = False


def _rows(d: Draw) -> Tensors:
    return [d.sliced(*d.rows())]


def _pair(d: Draw) -> Tensors:
    shape = d.rows()
    return d.normal(*shape), d.sliced(*shape)


def _weighted(d: Draw) -> Tensors:
    rows, width = d.rows()
    return d.normal(rows, width), d.normal(width), d.normal(width)


def _logits(d: Draw) -> Tensors:
    return [d.normal(*d.rows(VOCABULARIES))]


def _labelled(d: Draw) -> Tensors:
    rows, vocabulary = d.rows(VOCABULARIES)
    return d.normal(rows, vocabulary), d.integers(vocabulary, rows)


def _images(d: Draw) -> Tensors:
    return [d.images()]


def _by_channel(d: Draw) -> Tensors:
    x = d.images()
    return x, d.normal(x.shape[1]), d.normal(x.shape[1])


def _few_columns(d: Draw) -> Tensors:
    return [d.normal(*d.rows((3, 12, 27, 40, 100)), dtype=f32)]


def _heads(d: Draw) -> Tensors:
    length, width = d.size(LENGTHS, share=0.4), d.size((64, 96, 128), 2, share=0.3)
    q = d.normal(*d.fill(length, d.size((12, 14, 32), share=0.2), width)).transpose(1, 2)
    return q, d.normal(length, width), d.normal(length, width)


def _crossed(d: Draw) -> Tensors:
    rows, columns = d.fill(d.size((5000, 6001, 9000), share=0.5))
    return d.normal(rows, columns), d.normal(columns, rows)


def _taps(d: Draw, *, time_last: bool) -> Tensors:
    shape = d.sequences(time_last=time_last)
    return d.normal(*shape), d.normal(shape[1 if time_last else 2], 4, dtype=f32)


def _tokens(d: Draw) -> Tensors:
    rows, width = d.rows()
    return d.integers(rows, rows), d.normal(rows, width), d.normal(width)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def _rotate_halves(q: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = q.chunk(2, -1)
    return q * cos + torch.cat((-high, low), -1) * sin


def _rotate_pairs(q: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = q[..., ::2], q[..., 1::2]
    return q * cos + torch.stack((-odd, even), -1).flatten(-2) * sin


def _convolve(x: Tensor, taps: Tensor) -> Tensor:
    """Causally, with time before the channels."""
    padded, length = nn.pad(x, (0, 0, 3, 0)), x.shape[1]
    return nn.silu(
        torch.stack([padded[:, k : k + length] * taps[:, k] for k in range(4)]).sum(0)
    ).to(x.dtype)


def _convolve_rows(x: Tensor, taps: Tensor) -> Tensor:
    padded, length, y = nn.pad(x, (3, 0)), x.shape[2], torch.zeros((), device=x.device)
    for k in range(4):
        y = y + padded[..., k : k + length] * taps[:, k, None]
    return nn.silu(y).to(x.dtype)


def _swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return nn.silu(gate) * up


WITHOUT_SCANS = (
    Program("softmax", _logits, lambda x: (x / 0.7).softmax(-1)),
    Program("log_softmax", _logits, lambda x: x.log_softmax(-1), trains=True),
    Program("cross_entropy", _labelled, lambda x, y: nn.cross_entropy(x.float(), y), trains=True),
    Program(
        "entropy", _logits, lambda x: -(x.float().softmax(-1) * x.float().log_softmax(-1)).sum(-1)
    ),
    Program("column_variance", _few_columns, lambda x: x.var(0)),
    Program("channel_moments", _images, lambda x: torch.var_mean(x, (0, 2, 3))),
    Program("bias_gradient", _rows, lambda x: x.sum(0)),
    Program("layer_norm", _weighted, lambda x, w, b: nn.layer_norm(x, w.shape, w, b), trains=True),
    Program("rms_norm", lambda d: _weighted(d)[:2], _rms_norm, trains=True),
    Program("group_norm", _by_channel, lambda x, w, b: nn.silu(nn.group_norm(x, 8, w, b))),
    Program(
        "group_norm_training", _by_channel, lambda x, w, b: nn.group_norm(x, 8, w, b), trains=True
    ),
    Program("instance_norm", _by_channel, lambda x, w, b: nn.instance_norm(x, weight=w, bias=b)),
    Program(
        "batch_norm",
        _by_channel,
        lambda x, w, b: nn.batch_norm(x, None, None, w, b, True).relu(),
        trains=True,
    ),
    Program("add_transposed", _crossed, lambda a, b: a + b.T),
    Program(
        "to_channels_last",
        lambda d: [d.images(may_be_channels_last=False)],
        lambda x: (x * 2).permute(0, 2, 3, 1).contiguous(),
    ),
    Program("merge_heads", lambda d: _heads(d)[:1], lambda q: q.contiguous() * 0.125),
    Program("rotary_halves", _heads, _rotate_halves),
    Program("rotary_pairs", _heads, _rotate_pairs),
    Program("concatenate", _pair, lambda a, b: torch.cat((a.relu(), b), -1)),
    Program("shifted_windows", _images, lambda x: x.roll((3, 3), (2, 3)) + x),
    Program("causal_convolution", lambda d: _taps(d, time_last=False), _convolve),
    Program("causal_convolution_rows", lambda d: _taps(d, time_last=True), _convolve_rows),
    Program(
        "token_shift",
        lambda d: _taps(d, time_last=False),
        lambda x, mix: torch.lerp(x, nn.pad(x, (0, 0, 1, -1)), mix[:, 0].to(x.dtype)),
    ),
    Program("differences", _rows, lambda x: x.diff(dim=-1).abs()),
    Program("average_pool", _images, lambda x: nn.avg_pool2d(x, 2)),
    Program("max_pool", _images, lambda x: nn.max_pool2d(x.relu(), 3, 2, 1)),
    Program("embedding", _tokens, lambda ids, table, offset: nn.embedding(ids, table) + offset),
    Program("swiglu", lambda d: [d.normal(*d.rows((5632, 11008, 13824), 2))], _swiglu, trains=True),
    Program("bias_gelu", lambda d: _weighted(d)[:2], lambda x, b: nn.gelu(x + b), trains=True),
)


def _series(d: Draw) -> Tensors:
    return [d.sliced(*d.rows(LENGTHS), dtype=f32)]


def _two_series(d: Draw) -> Tensors:
    shape = d.rows(LENGTHS)
    return d.uniform(*shape, dtype=f32), d.normal(*shape, dtype=f32)


def _gated(d: Draw, *, time_last: bool = False) -> Tensors:
    shape = d.sequences(time_last=time_last)
    return d.normal(*shape), d.sliced(*shape)


def _flags(d: Draw) -> Tensors:
    return [d.uniform(*d.rows(LENGTHS)) < 0.8]


def _recur(a: Tensor, b: Tensor, dim: int, *, reverse: bool = False) -> Tensor:
    """h = a h + b."""
    mode = "pointwise" if a.is_cuda else "generic"
    h: Tensor = associative_scan(compose, (a, b), dim, reverse, mode)[1]
    return h


def _min_gru(gate: Tensor, candidate: Tensor, dim: int) -> Tensor:
    z = gate.float().sigmoid()
    return _recur(1 - z, z * candidate, dim).to(gate.dtype)


def _min_gru_in_logs(gate: Tensor, candidate: Tensor) -> Tensor:
    decays = (-nn.softplus(gate.float())).cumsum(1)
    terms = -nn.softplus(-gate.float()) - nn.softplus(-candidate.float())
    return (decays + (terms - decays).logcumsumexp(1)).exp().to(gate.dtype)


def _top_p(logits: Tensor) -> Tensor:
    """For logits that are sorted already."""
    p = logits.float().softmax(-1)
    return logits.masked_fill(p.cumsum(-1) - p > 0.9, -torch.inf)


def _render(density: Tensor, colour: Tensor) -> Tensor:
    alpha = 1 - (-0.01 * density).exp()
    return (alpha * nn.pad((1 - alpha).cumprod(-1), (1, -1), value=1.0) * colour).sum(-1)


def _moving_mean(x: Tensor) -> Tensor:
    sums = x.cumsum(-1)
    return (sums[:, 3:] - sums[:, :-3]) / 3


def _running_norm(x: Tensor) -> Tensor:
    counts = torch.arange(1, x.shape[-1] + 1, device=x.device)
    mean, squares = x.cumsum(-1) / counts, x.square().cumsum(-1) / counts
    return (x - mean) * (squares - mean.square() + 0.1).rsqrt()


def _advantages(done: Tensor, rewards: Tensor) -> Tensor:
    return _recur(0.95 * (done > 0.01), rewards, 1, reverse=True)


def _forward_fill(seen: Tensor, x: Tensor) -> Tensor:
    return _recur((seen < 0.3).to(x.dtype), torch.where(seen < 0.3, 0, x), 1)


def _linear_attention(k: Tensor, v: Tensor) -> Tensor:
    weights = nn.elu(k.float()) + 1
    return ((weights * v).cumsum(1) / weights.cumsum(1)).to(v.dtype)


WITH_SCANS = (
    Program("cumsum", _series, lambda x: x.cumsum(-1)),
    Program("cumsum_training", _series, lambda x: x.tanh().cumsum(-1), trains=True),
    Program("cumsum_columns", _few_columns, lambda x: x.cumsum(0)),
    Program("cumsum_time", lambda d: _gated(d)[1:], lambda x: x.float().cumsum(1).to(x.dtype)),
    Program("suffix_sums", _series, lambda x: x.flip(-1).cumsum(-1).flip(-1)),
    Program("cummax", _series, lambda x: x.cummax(-1).values),
    Program("cummin_with_places", _series, lambda x: tuple(x.cummin(-1))),
    Program(
        "drawdown", _series, lambda x: (x.cumsum(-1).cummax(-1).values - x.cumsum(-1)).amax(-1)
    ),
    Program("logcumsumexp", _series, lambda x: x.logcumsumexp(-1)),
    Program("compound_returns", _series, lambda x: (1 + 0.001 * x).cumprod(-1)),
    Program("positions", _flags, lambda mask: (mask.cumsum(-1) - 1).masked_fill(~mask, 1)),
    Program("top_p", _logits, _top_p),
    Program("sample", _logits, lambda x: (x.float().softmax(-1).cumsum(-1) < 0.37).sum(-1)),
    Program("render", _two_series, _render),
    Program("moving_mean", _series, _moving_mean),
    Program("running_norm", _series, _running_norm),
    Program(
        "summed_area",
        lambda d: [d.images(may_be_channels_last=False).float()],
        lambda x: x.cumsum(2).cumsum(3),
    ),
    Program(
        "moving_average",
        lambda d: [_series(d)[0].double()],
        lambda x: _recur(torch.full_like(x, 0.9), 0.1 * x, 1),
    ),
    Program("advantages", _two_series, _advantages),
    Program("forward_fill", _two_series, _forward_fill),
    Program("min_gru", _gated, lambda z, h: _min_gru(z, h, 1)),
    Program("min_gru_rows", lambda d: _gated(d, time_last=True), lambda z, h: _min_gru(z, h, 2)),
    Program("min_gru_in_logs", _gated, _min_gru_in_logs),
    Program("linear_attention", _gated, _linear_attention),
)

PROGRAMS = {program.name: program for program in (*WITHOUT_SCANS, *WITH_SCANS)}
