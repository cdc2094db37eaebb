"""Checks and times workloads and cells of the sweep under many overrides of the tile rules.

Each line of the plan has names and then tunings, all parted by spaces. In a tuning, `a/b` tries
both values:

    ema sum:i8:2^26 tile-threads=256/512,tile-elements=16/32 prefetch-bytes=0
"""

import argparse
import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

import sweep
from suites.cells import Cell
from suites.patterns import PATTERNS
from suites.workloads import WORKLOADS, Workload
from timing.bridge import Binding, Program
from timing.measure import microseconds, time_copy
from timing.trial import Trial

# The share of copy, the tuning, whether the result was right, and the launches.
Outcome = tuple[float, str, bool, str]
Compiled = TypeVar("Compiled")


def expand(tuning: str) -> Iterator[str]:
    settings = (setting.partition("=") for setting in tuning.split(","))
    choices = ([f"{name}={value}" for value in values.split("/")] for name, _, values in settings)
    return map(",".join, itertools.product(*choices))


def compile_all(
    make: Callable[[str], Compiled], tunings: Sequence[str]
) -> Iterator[tuple[str, Compiled]]:
    """Leaves out the tunings that the compiler refuses."""
    with ThreadPoolExecutor() as pool:
        started = [pool.submit(make, tuning) for tuning in tunings]
    for tuning, future in zip(tunings, started, strict=True):
        try:
            yield tuning, future.result()
        except RuntimeError as error:
            print(f"{tuning}: {str(error).splitlines()[0]}", file=sys.stderr)


def try_cell(cell: Cell, tunings: Sequence[str], dynamic: bool) -> Iterator[Outcome]:
    next(cell.get_operand_sets())
    for tuning, program in compile_all(
        functools.partial(sweep.compile_for, cell, dynamic), tunings
    ):
        row = sweep.measure(cell, program)
        yield row["share"], tuning, row["right"], row["launches"]


def try_workload(workload: Workload, tunings: Sequence[str], dynamic: bool) -> Iterator[Outcome]:
    trial, source = Trial(workload), workload.get_source(dynamic)
    inputs, copy = trial.copy_inputs(), time_copy(trial.count_bytes())
    arguments, results = workload.get_operands(inputs)
    results = results or trial.make_results()

    def bind(tuning: str) -> Binding:
        return Binding(Program(source, tuning), arguments, results)

    for tuning, binding in compile_all(bind, tunings):
        torch._foreach_zero_(list(results))
        torch._foreach_copy_(inputs, list(trial.inputs))
        binding()
        right = trial.find_error(results) <= workload.tolerance
        yield copy / microseconds(binding), tuning, right, binding.describe()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("plan", type=argparse.FileType(encoding="utf-8-sig"), help="a file, or -")
    parser.add_argument("--dynamic", action="store_true", help="compile for dynamic shapes")
    options = parser.parse_args()
    known, cases = {workload.name: workload for workload in (*WORKLOADS, *PATTERNS)}, []
    for number, words in enumerate(map(str.split, options.plan), 1):
        tunings = ["", *(each for word in words if "=" in word for each in expand(word))]
        for name in (word for word in words if "=" not in word):
            case = known.get(name) or Cell.parse(name)
            if not case:
                parser.error(
                    f"line {number}: {name} is no workload, nor a cell like sum:f32:8x64@1"
                )
            cases.append((name, case, tunings))

    all_right = True
    for name, case, tunings in cases:
        outcomes = (
            try_cell(case, tunings, options.dynamic)
            if isinstance(case, Cell)
            else try_workload(case, tunings, options.dynamic)
        )
        for share, tuning, right, launches in sorted(outcomes, reverse=True):
            all_right &= right
            verdict = "" if right else " WRONG"
            print(f"{name} {share:6.1%} {tuning or 'rules'} ({launches}){verdict}", flush=True)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
