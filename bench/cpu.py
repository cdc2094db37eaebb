"""The device cpu against the usual NumPy, SciPy or pandas code, and against four compilers.

All use the threads that the process's affinity allows, so `taskset` sets their number. Each call
allocates its results. Times are medians, and every result is checked against the usual code's.
"""

import argparse
import gc
import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
import polars as pl
import torch

from suites.cpu_jobs import Function, Job, list_jobs

PEERS = "numba", "polars", "xla", "inductor"
#: From here up, jobs count towards the means.
LARGE = 1_000_000


class Row(NamedTuple):
    name: str
    elements: int
    first: float
    times: dict[str, float]
    copy: float

    def against_usual(self) -> float:
        return self.times["usual"] / self.times["ours"]

    def find_best_peer(self) -> str | None:
        return min((x for x in PEERS if x in self.times), key=self.times.__getitem__, default=None)

    def against_peers(self) -> float:
        return self.times.get(self.find_best_peer() or "", np.nan) / self.times["ours"]


def bind(way: str, function: Function, arguments: tuple[Any, ...]) -> Callable[[], Any]:
    """The arguments are converted beforehand."""
    if way == "xla":
        jitted, own = jax.jit(function), jax.device_put(arguments)
        return lambda: jax.block_until_ready(jitted(*own))
    if way == "inductor":
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)
        arguments = tuple(map(torch.from_numpy, arguments))
    if way == "polars":
        arguments = tuple(pl.Series(x) if x.ndim == 1 else pl.DataFrame(x) for x in arguments)
    return lambda: function(*arguments)


def measure(call: Callable[[], Any], seconds: float = 0.25) -> float:
    # The threads of the library before may still be spinning.
    time.sleep(0.05)
    times: list[float] = []
    while len(times) < 3 or (sum(times) < seconds and len(times) < 2000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def list_arrays(results: Any) -> list[Any]:
    return [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]


def check(job: Job, way: str, found: Any, wanted: list[Any]) -> None:
    """Loosely, as most add in float32, each in its own order."""
    for one, other in zip(list_arrays(found), wanted, strict=True):
        error = np.nanmax(np.abs(one - other)) / np.nanmax(np.abs(other))
        if one.shape != other.shape or (np.isnan(one) != np.isnan(other)).any() or not error < 0.01:
            raise SystemExit(f"{job.name}: the result of {way} is off by {error:.2g}")


def measure_copy(count: int) -> float:
    """So many bytes are read and written together, by all threads, into memory that is mapped."""
    threads = len(os.sched_getaffinity(0)) if count > 1 << 22 else 1
    source, target = np.ones((2, threads, count // 2 // threads), np.uint8)
    if threads == 1:
        return measure(lambda: np.copyto(target, source), 0.05)
    with ThreadPoolExecutor(threads) as pool:
        return measure(lambda: list(pool.map(np.copyto, target, source)), 0.05)


def run(job: Job, elements: int, peers: list[str]) -> Row:
    wanted, times, first = list_arrays(job.usual(*job.arguments)), {}, 0.0
    # With these libraries loaded, a collection in the middle of a first call takes longer than it.
    gc.collect()
    for way in "ours", "usual", *peers:
        if function := getattr(job, way):
            call, start = bind(way, function, job.arguments), time.perf_counter()
            found = call()
            first = first or time.perf_counter() - start
            check(job, way, found, wanted)
            del found
            times[way] = measure(call)
    copy = measure_copy(sum(x.nbytes for x in (*job.arguments, *wanted)))
    return Row(job.name, elements, first, times, copy)


def describe(row: Row) -> str:
    return (
        f"{row.name:22}{row.elements:>11,}{row.times['ours'] * 1e6:>12.1f}{row.first * 1e3:>10.0f}"
        f"{row.against_usual():>9.2f}{row.against_peers():>9.2f} {row.find_best_peer() or '':9}"
        f"{row.copy / row.times['ours']:>7.0%}"
    )


def summarise(rows: list[Row]) -> None:
    large = [row for row in rows if row.elements >= LARGE]
    for title, ratio in ("usual code", Row.against_usual), ("best peer", Row.against_peers):
        if known := [row for row in large if ratio(row) > 0]:
            mean, worst = statistics.geometric_mean(map(ratio, known)), min(known, key=ratio)
            print(
                f"Against the {title}: {mean:.2f}, and {ratio(worst):.2f} at least ({worst.name})"
            )
    if small := [row for row in rows if row.elements < LARGE]:
        warm, first = [x.times["ours"] * 1e6 for x in small], [x.first * 1e3 for x in small]
        print(f"A small call: {statistics.median(warm):.1f} us, and {max(warm):.1f} at most")
        print(f"Its first call: {statistics.median(first):.0f} ms, and {max(first):.0f} at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the shapes and the data")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, LARGE, 30 * LARGE])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--only", default="", help="a pattern for the names of jobs")
    options = parser.parse_args()
    os.environ["KERNELFUSE_CACHE_DIR"] = ""
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    print(f"{len(os.sched_getaffinity(0))} thread(s), seed {options.seed}")
    print(
        f"{'job':22}{'elements':>11}{'ours, us':>12}{'first, ms':>10}"
        f"{'x usual':>9}{'x peer':>9}{'of copy':>17}"
    )
    rows = []
    for elements in options.sizes:
        for job in list_jobs(elements, options.seed):
            if re.search(options.only, job.name):
                rows.append(run(job, elements, options.peers))
                print(describe(rows[-1]), flush=True)
    summarise(rows)


if __name__ == "__main__":
    main()
