"""What a warm call from Python costs the host, on a small CUDA tensor."""

import itertools
import statistics
import time
from collections.abc import Callable

import torch

import kernelfuse

CALLS = 200


class Settings:
    gain = 2


def measure(function: Callable[..., object], inputs: list[torch.Tensor]) -> float:
    """The median over bursts that are too short to fill the launch queue, in microseconds."""
    times = []
    for _ in range(51):
        burst = list(itertools.islice(itertools.cycle(inputs), CALLS))
        torch.cuda.synchronize()
        start = time.perf_counter()
        for x in burst:
            function(x)
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def train(function: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[torch.Tensor], object]:
    seed = torch.ones(1000, device="cuda")
    return lambda x: torch.autograd.grad(function(x), x, seed)


def main() -> None:
    jitted = kernelfuse.jit(lambda x: (x * 2).cumsum(0))
    cases = {
        "the same tensor": [1000],
        "8 tensors in turn": [1000] * 8,
        "another tensor each time": [1000] * CALLS,
        "another size each time": list(range(400, 400 + 4 * CALLS, 4)),
    }
    print(f"{'':26} kernelfuse  torch.cumsum alone")
    for name, sizes in cases.items():
        inputs = [torch.randn(size, device="cuda") for size in sizes]
        ours, theirs = (measure(each, inputs) for each in (jitted, lambda x: x.cumsum(0)))
        print(f"{name:26} {ours:7.1f} µs {theirs:7.1f} µs")
    inputs = [torch.randn(1000, device="cuda", requires_grad=True) for _ in range(CALLS)]
    ours, theirs = (measure(train(each), inputs) for each in (jitted, lambda x: x.cumsum(0)))
    print(f"{'forwards and backwards':26} {ours:7.1f} µs {theirs:7.1f} µs")

    x, weights, settings = (
        torch.randn(1000, device="cuda"),
        torch.randn(1000, device="cuda"),
        Settings(),
    )
    given = kernelfuse.jit(lambda x, w: (x * w * 2).cumsum(0))
    captured = kernelfuse.jit(lambda x: (x * weights * settings.gain).cumsum(0))
    print(f"{'two tensors, both given':26} {measure(lambda x: given(x, weights), [x]):7.1f} µs")
    print(f"{'one and a gain captured':26} {measure(lambda x: captured(x), [x]):7.1f} µs")


if __name__ == "__main__":
    main()
