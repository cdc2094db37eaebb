"""Trains a small minGRU to name the latest marked token, and times a step under each compiler.

Its layer is h = (1 - z) h + z c, where the gate z and the candidate c depend on the input alone.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

import kernelfuse as kf

TOKENS = 16
#: From gates and candidates, side by side on the last axis.
Mixer = Callable[[Tensor], Tensor]


@kf.jit
def as_a_loop(projected: Tensor) -> Tensor:
    def step(h: Tensor, slices: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        gate, candidate = slices
        z = gate.sigmoid()
        h = (1 - z) * h + z * functional.softplus(candidate)
        return h, h

    states: Tensor = kf.recur(step, 0.0, projected.chunk(2, -1), axis=1)[1]
    return states


def in_log_space(projected: Tensor) -> Tensor:
    """The same, as PyTorch's own ops allow."""
    gate, candidate = projected.chunk(2, -1)
    decay = functional.logsigmoid(-gate).cumsum(1)
    inputs = functional.logsigmoid(gate) + functional.softplus(candidate).log()
    return (decay + (inputs - decay).logcumsumexp(1)).exp()


class MinGru(nn.Module):
    def __init__(self, width: int, mix: Mixer) -> None:
        super().__init__()
        self.mix = mix
        self.embed = nn.Embedding(2 * TOKENS, width)
        self.gates = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(2))
        self.head = nn.Linear(width, TOKENS)

    def forward(self, tokens: Tensor, wanted: Tensor) -> Tensor:
        x = self.embed(tokens)
        for gates in self.gates:
            x = x + self.mix(gates(functional.layer_norm(x, x.shape[-1:])))
        return functional.cross_entropy(self.head(x).flatten(0, 1), wanted.flatten())


def draw(batch: int, length: int, device: str) -> tuple[Tensor, Tensor]:
    tokens = torch.randint(TOKENS, (batch, length), device=device)
    steps = torch.arange(length, device=device)
    marked = (torch.rand(batch, length, device=device) < 0.2) | (steps == 0)
    return tokens + TOKENS * marked, tokens.gather(1, (steps * marked).cummax(1).values)


def train(options: argparse.Namespace, mix: Mixer, backend: str | None) -> str:
    torch.manual_seed(0)
    model = MinGru(options.width, mix).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.5 / options.width, fused=True)
    forward = torch.compile(model, backend=backend, fullgraph=True) if backend else model
    losses, seconds = [], []
    for _ in range(options.steps):
        batch = draw(options.batch, options.length, options.device)
        batch[1][0, 0].item()
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = forward(*batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    return f"{1e3 * statistics.median(seconds):9.2f} {losses[0]:10.3f} {losses[-1]:9.3f}"


# Inductor is slow to compile in_log_space, so that run is the last.
RUNS: dict[str, tuple[Mixer, str | None]] = {
    "inductor+loop": (as_a_loop, "inductor"),
    "eager+loop": (as_a_loop, None),
    "kernelfuse": (as_a_loop, "kernelfuse"),
    "eager": (in_log_space, None),
    "inductor": (in_log_space, "inductor"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    # With few sequences, Inductor 2.11 splits the scans of in_log_space, and fails to compile them.
    for name, default in {"batch": 64, "length": 1024, "width": 256, "steps": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", choices=RUNS, action="append")
    options = parser.parse_args()
    torch.set_float32_matmul_precision("high")
    print(f"{'':20} ms a step first loss last loss")
    for name in options.only or RUNS:
        print(f"{name:20} {train(options, *RUNS[name])}", flush=True)


if __name__ == "__main__":
    main()
