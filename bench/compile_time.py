"""Shows how the time and memory of kernel-compile grow with a program. It needs no GPU."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "examples"))

from adamw import adamw, spread_sizes  # noqa: E402
from clip_by_norm import clip_by_norm  # noqa: E402
from fan_out import fan_out  # noqa: E402

COMPILER = Path(os.environ.get("KERNELFUSE_BUILD_DIR", ROOT / "build")) / "bin" / "kernel-compile"
T = "tensor<?xf32>"


def chain(ops: int) -> str:
    """Each op takes the last one's result and one of two inputs."""
    names = ("addf", "mulf", "maximumf", "subf", "minimumf")
    body = "\n".join(
        f"%y{i + 1} = arith.{names[i % 5]} %y{i}, %x{i % 2} : {T}" for i in range(ops)
    )
    arguments = f"%y0: {T}, %x0: {T}, %x1: {T}"
    return f"func.func @chain({arguments}) -> {T} {{\n{body}\nreturn %y{ops} : {T}\n}}"


def total(tensors: int) -> str:
    """The sum of many inputs."""
    arguments = ", ".join([f"%y0: {T}", *(f"%x{i}: {T}" for i in range(1, tensors))])
    body = "\n".join(f"%y{i} = arith.addf %y{i - 1}, %x{i} : {T}" for i in range(1, tensors))
    return f"func.func @total({arguments}) -> {T} {{\n{body}\nreturn %y{tensors - 1} : {T}\n}}"


PROGRAMS: Sequence[tuple[str, Callable[[int], str], Sequence[int]]] = (
    ("adamw, tensors", lambda count: adamw(spread_sizes(count)), (100, 1000, 10_000)),
    ("clip_by_norm, tensors", lambda count: clip_by_norm(["?"] * count), (100, 1000, 10_000)),
    ("fan_out, results", fan_out, (100, 1000, 10_000)),
    ("sum, inputs", total, (100, 1000, 10_000)),
    ("chain, ops", chain, (1000, 10_000)),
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
