"""Times and errors on a GPU."""

import functools
import statistics
from collections.abc import Callable

import torch
from torch import Tensor


def microseconds(launch: Callable[[], object]) -> float:
    """The median of 11 timings by events, each of 5 launches, after a warm-up."""
    times = []
    for _ in range(12):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # This one keeps the GPU busy while the timed ones are queued.
        launch()
        start.record()
        for _ in range(5):
            launch()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1000 / 5)
    return float(statistics.median(times[1:]))


def relative_error(found: Tensor, wanted: Tensor) -> float:
    """In the 2-norm. Where `wanted` is NaN, any value is right."""
    counts = ~wanted.isnan()
    difference = torch.where(counts & (found != wanted), found.double() - wanted.double(), 0)
    return float(difference.norm() / wanted.double().nan_to_num(0, 0, 0).norm())


def time_copy(moved: int) -> float:
    """The microseconds of a copy that reads and writes so many bytes in all."""
    source = torch.randint(256, (moved // 2 // 4096 * 4096,), dtype=torch.uint8, device="cuda")
    return microseconds(functools.partial(torch.empty_like(source).copy_, source))
