"""Times and errors on a GPU."""

import functools
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

Launch = Callable[[], object]
TIMINGS = 11
# A peer that takes longer than this many microseconds is timed less often.
SLOW = 5000
CYCLES_A_SECOND = 2e9


def _time(lead: Launch, timed: Sequence[Launch]) -> float:
    """For each launch. `lead` keeps the GPU busy while the timed ones are queued."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    lead()
    start.record()
    for launch in timed:
        launch()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop) * 1000 / len(timed))


def microseconds(launch: Launch) -> float:
    """The median of 11 timings by events, each of 5 launches. For operands far larger than L2."""
    timings, launches = (3, 1) if _time(launch, [launch]) > SLOW else (TIMINGS, 5)
    return statistics.median(_time(launch, [launch] * launches) for _ in range(timings))


def microseconds_after_wait(launch: Launch) -> float:
    """Likewise, for a launch that the host is slow to make: the GPU waits until all are queued."""
    start = time.perf_counter()
    launch()
    host = time.perf_counter() - start
    timings, launches = (3, 1) if _time(launch, [launch]) > SLOW else (TIMINGS, 5)
    cycles = int(min(2 * (launches + 1) * host, 0.02) * CYCLES_A_SECOND)

    def lead() -> None:
        torch.cuda._sleep(cycles)
        launch()

    return statistics.median(_time(lead, [launch] * launches) for _ in range(timings))


def microseconds_on_host(launch: Launch) -> float:
    """The median of 11 bursts of 50 launches on the host's clock, with the wait for the last."""

    def time_burst() -> float:
        start = time.perf_counter()
        for _ in range(50):
            launch()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / 50

    return statistics.median(time_burst() for _ in range(TIMINGS))


@functools.cache
def _get_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def capture(launches: Sequence[Launch]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(_get_stream()):
        graph.capture_begin()
        try:
            for launch in launches:
                launch()
        finally:
            graph.capture_end()
    return graph


@functools.cache
def _get_ballast() -> Tensor:
    return torch.zeros(torch.cuda.get_device_properties().L2_cache_size, device="cuda")


def count_sets(moved: int) -> int:
    """How many sets of operands to rotate among, if one moves so many bytes."""
    return max(1, min(32, 2**30 // moved))


def microseconds_in_graph(launches: Sequence[Launch]) -> float:
    """For launches on different operands. They are one graph, before each replay of which L2 is
    filled with other data."""
    graph = capture(launches)
    times = [_time(_get_ballast().neg_, [graph.replay]) for _ in range(1 + TIMINGS)]
    return statistics.median(times[1:]) / len(launches)


@functools.cache
def time_copy(moved: int) -> float:
    """The microseconds of a copy that reads and writes so many bytes in all."""
    shape = count_sets(moved), max(moved // 2 // 512, 1) * 512
    sources = torch.randint(256, shape, dtype=torch.uint8, device="cuda")
    pairs = zip(torch.empty_like(sources), sources, strict=True)
    copies = [functools.partial(to.copy_, source) for to, source in pairs]
    # The driver may copy in another way inside a graph.
    on_stream = statistics.median(_time(_get_ballast().neg_, copies * 2) for _ in range(TIMINGS))
    fits_cache = sources.nbytes < _get_ballast().nbytes
    return min(microseconds_in_graph(copies), torch.inf if fits_cache else on_stream)


def get_worst(errors: Iterable[float]) -> float:
    """NaN if any is, which Python's `max` would hide."""
    return float(torch.tensor(list(errors), dtype=torch.float64).max())


def relative_error(found: Tensor, wanted: Tensor) -> float:
    """In the 2-norm. Where `wanted` is NaN, any value is right."""
    counts = ~wanted.isnan()
    difference = torch.where(counts & (found != wanted), found.double() - wanted.double(), 0)
    return float(difference.norm() / wanted.double().nan_to_num(0, 0, 0).norm())
