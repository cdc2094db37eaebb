"""Trains with a new length at every step, and shows whether host and device memory stay flat."""

import argparse
import random
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import kernelfuse as kf
from kernelfuse import layers

CHANNELS, STATES, LONGEST, REPORTS = 64, 8, 6000, 10
#: The most that either may grow in the second half of the run, in MiB.
TOLERANCE = 8


@kf.jit
def block(x: Any, taps: Any, rates: Any, mixing: Any) -> Any:
    """A convolution, a selective scan and a look-back, on (batch, channels, length)."""
    u = layers.causal_conv1d_fn(x, taps, activation="silu")
    y = layers.selective_scan_fn(u, x, -kf.exp(rates), mixing, mixing, delta_softplus=True)
    return y - kf.cumsum(y.mean(1, keepdims=True), 2) / x.shape[2]


def measure(device: str) -> tuple[float, float]:
    """The MiB in use on the host, and on the whole GPU."""
    resident = Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]
    free, total = torch.cuda.mem_get_info() if device == "cuda" else (0, 0)
    return int(resident) / 2**10, (total - free) / 2**20


def train(steps: int, device: str) -> list[tuple[float, float]]:
    random.seed(0)
    torch.manual_seed(0)
    weights: list[Tensor] = [
        (torch.randn(CHANNELS, size, device=device) / 4).requires_grad_()
        for size in (4, STATES, STATES)
    ]
    optimizer, used = torch.optim.Adam(weights, 1e-3), []
    print("| step | loss | host, MiB | GPU, MiB |\n|---|---|---|---|")
    for step in range(1, steps + 1):
        shape = random.randint(2, 4), CHANNELS, random.randint(2, LONGEST)
        x = torch.randn(shape, device=device)
        optimizer.zero_grad()
        loss = (block(x, *weights) - x).square().mean()
        loss.backward()
        optimizer.step()
        if step % (steps // REPORTS) == 0:
            used.append(measure(device))
            print(f"| {step} | {loss.item():.3f} | {used[-1][0]:.0f} | {used[-1][1]:.0f} |")
    return used


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    if options.steps < REPORTS:
        parser.error(f"--steps must be at least {REPORTS}")
    used = train(options.steps, options.device)
    host, gpu = (last - half for half, last in zip(used[len(used) // 2 - 1], used[-1], strict=True))
    print(f"\nIn the second half, the host grew by {host:.1f} MiB and the GPU by {gpu:.1f} MiB.")
    return int(max(host, gpu) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
