"""The layers' jobs: inputs, our function, and the peers. A peer is used only if it is installed."""

import importlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import kernelfuse as kf
from kernelfuse import layers

Function = Callable[..., Any]
BF16 = torch.bfloat16


@dataclass
class Job:
    name: str
    draw: Callable[[], list[Tensor]]
    ours: Function
    #: By name. Those of JAX take and give its arrays.
    peers: dict[str, Function] = field(default_factory=dict)
    #: Those that have no gradient.
    forward_peers: dict[str, Function] = field(default_factory=dict)


def _find(module: str, name: str) -> Function:
    return lambda *given, **options: getattr(importlib.import_module(module), name)(
        *given, **options
    )


def _normal(*shape: int, dtype: torch.dtype = BF16) -> Tensor:
    return torch.randn(shape, device="cuda").to(dtype)


def _selective_scan(batch: int, length: int) -> Job:
    def draw() -> list[Tensor]:
        u, delta, z = (_normal(batch, 2048, length) for _ in range(3))
        rates = -torch.arange(1.0, 17, device="cuda").repeat(2048, 1)
        d, bias = (_normal(2048, dtype=torch.float32) for _ in range(2))
        return [
            u,
            delta,
            rates,
            _normal(batch, 16, length),
            _normal(batch, 16, length),
            d,
            z,
            bias - 3,
        ]

    peer = _find("mamba_ssm.ops.selective_scan_interface", "selective_scan_fn")
    return Job(
        f"selective_scan {batch}x2048x{length}",
        draw,
        lambda *given: layers.selective_scan_fn(*given, delta_softplus=True),
        {"mamba-ssm": lambda *given: peer(*given, delta_softplus=True)},
    )


def _convolution(is_channels_last: bool) -> Job:
    def draw() -> list[Tensor]:
        x = _normal(8, 4096, 4096)
        return [
            x.mT if is_channels_last else x,
            *(_normal(*shape, dtype=torch.float32) for shape in [(4096, 4), (4096,)]),
        ]

    peer = _find("causal_conv1d", "causal_conv1d_fn")
    return Job(
        "causal_conv1d " + ("channels last" if is_channels_last else "rows"),
        draw,
        lambda *given: layers.causal_conv1d_fn(*given, activation="silu"),
        {"causal-conv1d": lambda *given: peer(*given, activation="silu")},
    )


def _gate(h: Any, x: Any) -> tuple[Any, Any]:
    h = x[0] * h + x[1]
    return h, h


def _hgrn(x: Any, g: Any) -> Any:
    wide = kf.float64 if x.dtype == kf.float64 else kf.float32
    return kf.recur(_gate, 0.0, (kf.exp(g.astype(wide)), x.astype(wide)), 1)[1].astype(x.dtype)


def _gated_jobs() -> Iterator[Job]:
    hgrn = {
        name: lambda x, g, name=name: _find("fla.ops.hgrn", name)(x, g)[0]
        for name in ("chunk_hgrn", "fused_recurrent_hgrn")
    }
    shape = 8, 4096, 2048
    yield Job("HGRN", lambda: [_normal(*shape), F.logsigmoid(_normal(*shape))], _hgrn, hgrn)
    yield Job(
        "gated rows",
        lambda: [torch.rand(8, 1536, 8192, device="cuda") for _ in range(2)],
        lambda a, b: kf.recur(_gate, 0.0, (a, b), 2)[1],
        {"accelerated-scan": _find("accelerated_scan.scalar", "scan")},
    )

    def rg_lru(x: Tensor, r: Tensor, i: Tensor, a: Tensor) -> Any:
        log_a = -8 * F.softplus(-a) * r.float().sigmoid()
        gated = (-torch.expm1(2 * log_a)).sqrt() * i.float().sigmoid() * x
        return hgrn["chunk_hgrn"](gated.to(x.dtype), log_a)

    yield Job(
        "rg_lru",
        lambda: [*(_normal(*shape) for _ in range(3)), _normal(2048, dtype=torch.float32) + 3],
        lambda *given: layers.rg_lru(*given)[0],
        {"gates and chunk_hgrn": rg_lru},
    )


def _delta_rule(size: int) -> Job:
    def draw() -> list[Tensor]:
        q, k, v = (_normal(8, 4096, 1024 // size, size) for _ in range(3))
        return [q, F.normalize(k, dim=-1), v, v[..., 0].sigmoid()]

    peers: dict[str, Function] = {
        name: lambda *given, name=name: _find("fla.ops.delta_rule", name)(*given)[0]
        for name in ("fused_recurrent_delta_rule", "chunk_delta_rule")
    }
    return Job(
        f"delta_rule, heads of {size}", draw, lambda *given: layers.delta_rule(*given)[0], peers
    )


def _biquad(channels: int, length: int) -> Job:
    def draw() -> list[Tensor]:
        sos = torch.tensor([[0.0036, 0.0072, 0.0036, 1, -1.8227, 0.8372]], device="cuda")
        return [sos, _normal(channels, length, dtype=torch.float32)]

    def by_cupy(*given: Tensor) -> Tensor:
        arrays = map(_find("cupy", "asarray"), given)
        return torch.as_tensor(_find("cupyx.scipy.signal", "sosfilt")(*arrays))

    def by_torchaudio(sos: Tensor, x: Tensor) -> Any:
        return _find("torchaudio.functional", "lfilter")(x, sos[0, 3:], sos[0, :3], clamp=False)

    # On one long line torchaudio takes seconds.
    peers: dict[str, Function] = {"torchaudio": by_torchaudio} if channels > 1 else {}
    return Job(f"sosfilt {channels}x{length}", draw, layers.sosfilt, peers, {"CuPy": by_cupy})


def _ctc() -> Job:
    def draw() -> list[Tensor]:
        steps, lengths = (torch.full((64,), count, device="cuda") for count in (1000, 100))
        targets = torch.randint(1, 512, (64, 100), device="cuda")
        return [_normal(1000, 64, 512, dtype=torch.float32), targets, steps, lengths]

    return Job(
        "ctc_loss",
        draw,
        lambda x, *rest: layers.ctc_loss(
            x - kf.logsumexp(x, 2, keepdims=True), *rest, reduction="none"
        ),
        {
            "PyTorch": lambda x, *rest: _find("torch.nn.functional", "ctc_loss")(
                x.log_softmax(2), *rest, reduction="none"
            )
        },
    )


def _jax_jobs() -> Iterator[Job]:
    scan, shape = _find("jax.lax", "scan"), (4096, 8192)

    def rnn(loop: Function, tanh: Function, x: Any, w: Any) -> Any:
        return loop(lambda h, x: (tanh(w * h + x),) * 2, 0 * w, x)[1]

    def gae(rewards: Any, values: Any, next_values: Any, dones: Any) -> Any:
        discounts = 0.99 * ~dones
        xs = 0.95 * discounts, rewards + discounts * next_values - values
        return scan(_gate, 0 * rewards[0], xs, reverse=True)[1]

    yield Job(
        "tanh RNN",
        lambda: [_normal(*shape, dtype=torch.float32), torch.rand(shape[1], device="cuda")],
        lambda *given: rnn(kf.recur, kf.tanh, *given),
        {"JAX": lambda *given: rnn(scan, _find("jax.numpy", "tanh"), *given)},
    )
    yield Job(
        "gae",
        lambda: [
            *(_normal(*shape, dtype=torch.float32) for _ in range(3)),
            _normal(*shape) > math.e,
        ],
        layers.gae,
        {"JAX": gae},
    )


JOBS = [
    *(
        _selective_scan(*sizes)
        for sizes in [(1, 2048), (1, 32768), (4, 512), (4, 8192), (16, 4096)]
    ),
    *map(_convolution, (False, True)),
    *_gated_jobs(),
    *map(_delta_rule, (64, 128)),
    _biquad(64, 480_000),
    _biquad(1, 30_000_000),
    _ctc(),
    *_jax_jobs(),
]
