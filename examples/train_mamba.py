"""Trains a Mamba block, and then one whose scan differs in one line, and times a step of each.

The changed scan clips its state. No associative combiner gives that, but a loop is still a loop.
"""

import argparse
import functools
import math
import statistics
import time
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import kernelfuse as kf

TOKENS, STATES = 16, 16
Arrays = tuple[kf.Array, ...]


@kf.jit(fastmath=True)
def scan(is_clipped: bool, rates: kf.Array, *xs: kf.Array) -> kf.Array:
    """`xs` are (batch, length, width or states)."""

    def step(h: kf.Array, slices: Arrays) -> Arrays:
        x, dt, b, c = slices
        h = kf.exp2(dt[..., None] * (rates * math.log2(math.e))) * h
        h = h + (dt * x)[..., None] * b[:, None]
        h = kf.clip(h, -1, 1) if is_clipped else h  # The one line.
        return h, (h * c[:, None]).sum(-1)

    y: kf.Array = kf.recur(step, 0.0, xs, axis=1)[1]
    return y


@kf.jit
def pull_back(is_clipped: bool, dy: kf.Array, *arguments: kf.Array) -> Arrays:
    gradients: Arrays = kf.vjp(functools.partial(scan, is_clipped), *arguments)[1](dy)
    return gradients


class Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, is_clipped: bool, *arguments: Tensor) -> Any:  # noqa: ANN401
        context.is_clipped = is_clipped
        context.save_for_backward(*arguments)
        return scan(is_clipped, *(x.detach() for x in arguments))

    @staticmethod
    def backward(context: Any, *dy: Tensor) -> tuple[Tensor | None, ...]:  # noqa: ANN401
        arguments = (x.detach() for x in context.saved_tensors)
        return None, *pull_back(context.is_clipped, dy[0].contiguous(), *arguments)


class Model(nn.Module):
    def __init__(self, width: int, is_clipped: bool) -> None:
        super().__init__()
        self.is_clipped = is_clipped
        self.embed, self.answer = nn.Embedding(TOKENS, width), nn.Linear(width, TOKENS)
        sizes = width, width, width, STATES, STATES
        self.projections = nn.ModuleList(nn.Linear(width, size) for size in sizes)
        self.log_rates = nn.Parameter(torch.arange(1.0, STATES + 1).log().repeat(width, 1))

    def forward(self, tokens: Tensor) -> Tensor:
        embedded = self.embed(tokens)
        x, dt, gate, b, c = (project(embedded) for project in self.projections)
        given = -self.log_rates.exp(), functional.silu(x), functional.softplus(dt - 2), b, c
        y = Scan.apply(self.is_clipped, *given)  # type: ignore[no-untyped-call]
        logits: Tensor = self.answer(y * functional.silu(gate))
        return logits


def train(is_clipped: bool, options: argparse.Namespace) -> None:
    """The task is to name the token before."""
    torch.manual_seed(0)
    model = Model(options.width, is_clipped).to(options.device)
    optimiser = torch.optim.Adam(model.parameters(), lr=options.rate)
    losses, times = [], []
    for _ in range(options.steps):
        start = time.perf_counter()
        tokens = torch.randint(TOKENS, (options.batch, options.length), device=options.device)
        loss = functional.cross_entropy(model(tokens)[:, 1:].mT, tokens[:, :-1])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        times.append(time.perf_counter() - start)
    print(
        f"{'clipped' if is_clipped else 'plain'}: loss {losses[0]:.2f} to {losses[-1]:.2f}, "
        f"{statistics.median(times) * 1e3:.2f} ms a step"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rate", type=float, default=1e-3)
    for name, default in {"batch": 8, "length": 2048, "width": 1024, "steps": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for is_clipped in (False, True):
        train(is_clipped, parser.parse_args())
