"""Whole jobs around a scan: each one's inputs at a realistic size, and its idioms in PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch._higher_order_ops.associative_scan import associative_scan

from suites.workloads import recurrence

Idiom = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class Job:
    # That of its example.
    name: str
    # Tensors on the GPU, and sizes.
    make_inputs: Callable[[], Sequence[Tensor | int]]
    # Each is compiled, and the fastest counts.
    idioms: Sequence[Idiom]
    # Takes floats as float64. Without one, the first idiom serves.
    reference: Idiom | None = None


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def uniform(*shape: int) -> Tensor:
    return torch.rand(shape, device="cuda")


def _integers(low: int, high: int, *shape: int) -> Tensor:
    return torch.randint(low, high, shape, device="cuda", dtype=torch.int32)


def _count(x: Tensor) -> Tensor:
    return torch.arange(len(x), device=x.device, dtype=torch.int32)


def _runs() -> Sequence[Tensor]:
    return [(uniform(2**26) < 1 / 8).cumsum(0, dtype=torch.int32)]


def encode_by_unique(x: Tensor) -> Sequence[Tensor]:
    values, lengths = torch.unique_consecutive(x, return_counts=True)
    return values, lengths.int(), x.new_full((), len(values), dtype=torch.int64)


def encode_by_scatter(x: Tensor) -> Sequence[Tensor]:
    ends = (x != x.roll(-1)) | (_count(x) == len(x) - 1)
    run = ends.cumsum(0, dtype=torch.int32)
    place = torch.where(ends, run - 1, len(x))
    values = x.new_empty(len(x) + 1).index_put((place,), x)[:-1]
    stops = x.new_empty(len(x) + 1).index_put((place,), _count(x) + 1)[:-1]
    return values, stops.diff(prepend=x.new_zeros(1)), run[-1].long()


def _coded() -> Sequence[Tensor | int]:
    lengths = _integers(0, 17, 2**23)
    return _integers(0, 2**30, 2**23), lengths, int(lengths.sum())


def decode_by_repeat(values: Tensor, lengths: Tensor, n: int) -> Sequence[Tensor]:
    return [values.repeat_interleave(lengths, output_size=n)]


def _owners(lengths: Tensor, n: int) -> Tensor:
    ended = lengths.new_zeros(n + 1).index_add(0, lengths.cumsum(0), torch.ones_like(lengths))
    return ended[:-1].cumsum(0, dtype=torch.int32)


def decode_by_scan(values: Tensor, lengths: Tensor, n: int) -> Sequence[Tensor]:
    return [values[_owners(lengths, n)]]


def _sequences() -> Sequence[Tensor]:
    lengths = _integers(0, 1025, 2**16)
    return lengths, normal(int(lengths.sum()))


def _pack(lengths: Tensor, owner: Tensor, sums: Tensor) -> Sequence[Tensor]:
    offsets = lengths.cumsum(0, dtype=torch.int32) - lengths
    positions = _count(owner) - offsets[owner]
    return offsets, positions == 0, positions, sums


def pack_by_repeat(lengths: Tensor, x: Tensor) -> Sequence[Tensor]:
    sums = torch.segment_reduce(x, "sum", lengths=lengths, unsafe=True, initial=0)
    return _pack(lengths, torch.repeat_interleave(lengths, output_size=len(x)), sums)


def pack_by_scan(lengths: Tensor, x: Tensor) -> Sequence[Tensor]:
    owner = _owners(lengths, len(x))
    return _pack(lengths, owner, x.new_zeros(len(lengths)).index_add(0, owner, x))


def _tokens() -> Sequence[Tensor | int]:
    tokens, experts, capacity = 2**16, 64, 1024
    rows, outputs = (normal(n, 4096, dtype=torch.bfloat16) for n in (tokens, experts * capacity))
    return _integers(0, experts, tokens, 1), rows, outputs, experts, capacity


def route(
    expert: Tensor, rows: Tensor, outputs: Tensor, experts: int, capacity: int
) -> Sequence[Tensor]:
    # Experts by tokens, as PyTorch scans the last axis best.
    chosen = torch.arange(experts, device=expert.device)[:, None] == expert.T
    rank = chosen.cumsum(1, dtype=torch.int32).gather(0, expert.T.long()).T - 1
    fits = rank < capacity
    place = torch.where(fits, expert * capacity + rank, len(outputs))[:, 0]
    holder = expert.new_full((len(outputs) + 1,), -1).index_put((place,), _count(place))[:-1]
    there = torch.where(holder[:, None] >= 0, rows[holder.clamp(min=0)], 0)
    back = torch.where(fits, outputs[place.clamp(max=len(outputs) - 1)], 0)
    return torch.where(fits, rank, -1), there, back


def _layer() -> Sequence[Tensor]:
    a = torch.polar(torch.exp(-uniform(1024, 1, 16) / 10), normal(1024, 1, 16))
    return normal(8, 1024, 8192, 1), torch.view_as_real(a), *(normal(1024, 1, 16, 2) for _ in "bc")


def ssm_by_fft(u: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Sequence[Tensor]:
    """The usual way to train such a layer: as a convolution with its response to an impulse."""
    length, weight = u.shape[2], torch.view_as_complex(b) * torch.view_as_complex(c)
    time = torch.arange(length, device=u.device)[:, None]
    size, angle = a.norm(dim=-1).log() * time, torch.atan2(a[..., 1], a[..., 0]) * time
    response = (size.exp() * (weight.real * angle.cos() - weight.imag * angle.sin())).sum(-1)
    spectrum = torch.fft.rfft(u[..., 0], 2 * length) * torch.fft.rfft(response, 2 * length)
    return [torch.fft.irfft(spectrum)[..., :length, None]]


def ssm_by_scan(u: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Sequence[Tensor]:
    def combine(p: Sequence[Tensor], q: Sequence[Tensor]) -> Sequence[Tensor]:
        ar, ai = p[0] * q[0] - p[1] * q[1], p[0] * q[1] + p[1] * q[0]
        return ar, ai, p[2] * q[0] - p[3] * q[1] + q[2], p[2] * q[1] + p[3] * q[0] + q[3]

    parts = torch.broadcast_tensors(*a.unbind(-1), u * b[..., 0], u * b[..., 1])
    *_, re, im = associative_scan(combine, tuple(parts), 2)
    return [(re * c[..., 0] - im * c[..., 1]).sum(3, keepdim=True)]


def _selection() -> Sequence[Tensor]:
    u, delta = normal(8, 1536, 1, 8192), uniform(8, 1536, 1, 8192) / 10
    return u, delta, -uniform(1536, 16, 1), normal(8, 1, 16, 8192), normal(8, 1, 16, 8192)


def select_by_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Sequence[Tensor]:
    def combine(p: Sequence[Tensor], q: Sequence[Tensor]) -> Sequence[Tensor]:
        return p[0] * q[0], p[1] * q[0] + q[1]

    _, h = associative_scan(combine, (torch.exp(delta * a), delta * u * b), 3)
    return [(h * c).sum(2, keepdim=True)]


def _select_by_doubling(
    u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor
) -> Sequence[Tensor]:
    y = torch.zeros_like(u)
    for rate, into, out in zip(a.split(1, 1), b.split(1, 2), c.split(1, 2), strict=True):
        y += out * recurrence(torch.exp(delta * rate), delta * u * into, 3)
    return [y]


JOBS = (
    Job("rle_encode", _runs, (encode_by_unique, encode_by_scatter)),
    Job("rle_decode", _coded, (decode_by_repeat, decode_by_scan)),
    Job("packed_sequences", _sequences, (pack_by_repeat, pack_by_scan)),
    Job("expert_routing", _tokens, (route,)),
    Job("diagonal_ssm", _layer, (ssm_by_fft, ssm_by_scan)),
    Job("selective_scan", _selection, (select_by_scan,), _select_by_doubling),
)
