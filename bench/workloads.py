"""The workloads: each one's inputs at full size, and its results in float64 by plain PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from bridge import ROOT


@dataclass(frozen=True)
class Workload:
    name: str
    make_inputs: Callable[[], Sequence[Tensor]]
    # Takes floats as float64.
    reference: Callable[..., Sequence[Tensor]]
    # The most relative error, in the 2-norm, that a result may have.
    tolerance: float = 1e-5
    # The example that holds the program, if it has another name.
    example: str = ""

    @property
    def source(self) -> str:
        return (ROOT / "examples" / f"{self.example or self.name}.mlir").read_text()


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def uniform(*shape: int) -> Tensor:
    return torch.rand(shape, device="cuda")


def recurrence(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """h = a h + b from h = 0, by doubling."""
    a, b = (t.movedim(dim, 0).clone() for t in torch.broadcast_tensors(a, b))
    distance = 1
    while distance < len(b):
        b[distance:] = b[:-distance] * a[distance:] + b[distance:]
        a[distance:] = a[:-distance] * a[distance:]
        distance *= 2
    return b.movedim(0, dim)


def _gae(r: Tensor, v: Tensor, following: Tensor, done: Tensor) -> Sequence[Tensor]:
    k = (~done).double()
    advantage = recurrence(0.9405 * k.flip(0), (r + 0.99 * k * following - v).flip(0), 0).flip(0)
    return advantage, advantage + v


def _top_p(x: Tensor) -> Sequence[Tensor]:
    p = x.softmax(1)
    before = p.cumsum(1) - p
    # Within rounding of the threshold either answer is right, and NaN says so.
    return [
        torch.where(before > 0.9, -torch.inf, x).masked_fill((before - 0.9).abs() < 1e-5, torch.nan)
    ]


def _drawdown(r: Tensor) -> Sequence[Tensor]:
    wealth = (1 + r).cumprod(1)
    return [wealth / wealth.cummax(1).values - 1]


def _compact(x: Tensor) -> Sequence[Tensor]:
    kept = x[x > 0]
    return torch.cat([kept, x[len(kept) :] * torch.nan]), (x > 0).sum()


def _add_rmsnorm(x: Tensor, r: Tensor, w: Tensor) -> Sequence[Tensor]:
    s = (x + r).bfloat16().double()
    return s, s * (s.square().mean(1, keepdim=True) + 1e-6).rsqrt() * w


HALF = torch.bfloat16
# Rounding to bf16 alone costs about 2e-3.
HALF_TOLERANCE = 2.5e-3

WORKLOADS = (
    Workload("cumsum_i32", lambda: [(normal(2**28) * 100).int()], lambda x: [x.cumsum(0).int()], 0),
    Workload("cumsum_f32", lambda: [normal(2**28)], lambda x: [x.cumsum(0)]),
    Workload("cumsum_rows", lambda: [normal(32768, 4096)], lambda x: [x.cumsum(1)]),
    Workload(
        "cumsum_cols",
        lambda: [normal(2**20, 128)],
        lambda x: [recurrence(torch.ones_like(x), x, 0)],
    ),
    Workload(
        "segmented",
        lambda: [normal(2**27), uniform(2**27) < 1e-3],
        lambda x, flags: [recurrence((~flags).double(), x, 0)],
    ),
    Workload(
        "ema",
        lambda: [normal(2**27)],
        lambda x: [recurrence(torch.full_like(x, 0.99), 0.01 * x, 0)],
    ),
    Workload(
        "linrec_inner",
        lambda: [uniform(8, 1536, 8192), normal(8, 1536, 8192)],
        lambda a, b: [recurrence(a, b, 2)],
    ),
    Workload(
        "mingru",
        lambda: [normal(8, 8192, 1536, dtype=HALF), normal(8, 8192, 1536, dtype=HALF)],
        lambda g, c: [recurrence(1 - g.sigmoid(), g.sigmoid() * c, 1)],
        HALF_TOLERANCE,
    ),
    Workload(
        "gae", lambda: [*(normal(2048, 16384) for _ in range(3)), uniform(2048, 16384) < 0.01], _gae
    ),
    Workload("top_p", lambda: [(3 * normal(512, 128256)).sort(descending=True).values], _top_p, 0),
    Workload(
        "transmittance",
        lambda: [uniform(524288, 192), 0.1 * uniform(524288, 192)],
        lambda s, d: [(1 - (-s * d).exp()) * (s * d - (s * d).cumsum(1)).exp()],
    ),
    Workload("logcumsumexp", lambda: [normal(16384, 8192)], lambda x: [x.logcumsumexp(1)]),
    Workload("drawdown", lambda: [0.01 * normal(8192, 8192)], _drawdown),
    Workload("compact", lambda: [normal(2**28)], _compact, 0),
    Workload(
        "bias_gelu",
        lambda: [normal(32768, 4096, dtype=HALF), normal(4096, dtype=HALF)],
        lambda x, b: [torch.nn.functional.gelu(x + b, approximate="tanh")],
        HALF_TOLERANCE,
    ),
    Workload(
        "add_rmsnorm",
        lambda: [
            normal(32768, 4096, dtype=HALF),
            normal(32768, 4096, dtype=HALF),
            normal(4096, dtype=HALF),
        ],
        _add_rmsnorm,
        HALF_TOLERANCE,
    ),
    Workload("softmax", lambda: [normal(32768, 4096)], lambda x: [x.softmax(1)]),
)

# Shapes on which a schedule for ordinary ones would leave most of the chip idle.
AWKWARD_SHAPES = (
    Workload(
        "rows_of_3", lambda: [normal(2**25, 3)], lambda x: [x.cumsum(1)], example="cumsum_rows"
    ),
    Workload(
        "three_rows", lambda: [normal(3, 2**25)], lambda x: [x.cumsum(1)], example="cumsum_rows"
    ),
    Workload(
        "four_columns",
        lambda: [normal(2**25, 4)],
        lambda x: [x.T.contiguous().cumsum(1).T],
        example="cumsum_cols",
    ),
    Workload(
        "odd_length", lambda: [normal(2**27 + 1)], lambda x: [x.cumsum(0)], example="cumsum_f32"
    ),
    Workload(
        "misaligned", lambda: [normal(2**27 + 1)[1:]], lambda x: [x.cumsum(0)], example="cumsum_f32"
    ),
    Workload(
        "odd_rows", lambda: [normal(2**17, 1185)], lambda x: [x.cumsum(1)], example="cumsum_rows"
    ),
)
