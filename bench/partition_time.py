"""Shows how the time of --kernel-outline-programs grows with a function. It needs no GPU."""

import re
import statistics
import subprocess

from compile_time import COMPILER

TYPE = "tensor<?x64xf32>"
OPS = ("math.tanh %{0}", "arith.addf %{0}, %{1}", "arith.mulf %{0}, %x")


def write(count: int, period: int) -> str:
    """A chain with links to far earlier values, in which every `period`th op is not ours."""
    lines = [f"func.func @f(%x: {TYPE}) -> {TYPE} {{", f"%0 = math.exp %x : {TYPE}"]
    for i in range(1, count):
        if i % period:
            lines.append(f"%{i} = {OPS[i % len(OPS)].format(i - 1, i // 2)} : {TYPE}")
        else:
            lines.append(f'%{i} = "other.op"(%{i - 1}) : ({TYPE}) -> {TYPE}')
    return "\n".join([*lines, f"return %{count - 1} : {TYPE}", "}"])


def time_pass(text: str) -> float:
    """The seconds of the pass alone, with the printing of its remarks."""
    options = ["--allow-unregistered-dialect", "--mlir-timing", "--verify-each=false"]
    command = [str(COMPILER.with_name("kernel-opt")), "--kernel-outline-programs", *options]
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=True)
    return float(re.findall(r"([\d.]+) \(.*\) +KernelOutlinePrograms", done.stderr)[0])


def main() -> None:
    print("| foreign ops | 10,000 ops, s | 100,000 ops, s | ratio |\n|---|---|---|---|")
    for period in (2, 10, 1000):
        few, many = (
            statistics.median(time_pass(write(count, period)) for _ in range(3))
            for count in (10_000, 100_000)
        )
        print(f"| 1 in {period} | {few:.3f} | {many:.3f} | {many / few:.1f} |", flush=True)


if __name__ == "__main__":
    main()
