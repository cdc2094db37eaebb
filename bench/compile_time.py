"""Shows how the time and memory of kernel-compile grow with a program. It needs no GPU."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from suites.programs import (
    ROOT,
    adamw,
    chain,
    clip_by_norm,
    fan_out,
    softmaxes,
    spread_sizes,
    total,
)

COMPILER = Path(os.environ.get("KERNELFUSE_BUILD_DIR", ROOT / "build")) / "bin" / "kernel-compile"


PROGRAMS: Sequence[tuple[str, Callable[[int], str], Sequence[int]]] = (
    ("adamw, tensors", lambda count: adamw(spread_sizes(count)), (100, 1000, 10_000)),
    ("clip_by_norm, tensors", lambda count: clip_by_norm(["?"] * count), (100, 1000, 10_000)),
    ("fan_out, results", fan_out, (100, 1000, 10_000)),
    ("sum, inputs", total, (100, 1000, 10_000)),
    ("chain, ops", chain, (1000, 10_000)),
    ("softmaxes, in a chain", softmaxes, (1, 5, 100)),
)


def compile_once(source: Path) -> tuple[float, float]:
    """The seconds and the peak MiB of one process, from text to an artifact with every variant."""
    start = time.perf_counter()
    with subprocess.Popen([COMPILER, source, "-o", source.with_suffix(".kfa")]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError("the program did not compile")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    print("| program | count | seconds | MiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "program.mlir"
        for name, write, counts in PROGRAMS:
            for count in counts:
                source.write_text(write(count))
                runs = [compile_once(source) for _ in range(3)]
                seconds, memory = map(statistics.median, zip(*runs, strict=True))
                print(f"| {name} | {count:,} | {seconds:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
