"""Times programs that nobody tuned, beside eager PyTorch and Inductor, and prints the worst first.

It needs the Python package. Tune on one seed, and report on another.
"""

import argparse
import contextlib
import fnmatch
import functools
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

import kernelfuse as kf
from kernelfuse.torch import Backend
from measure import microseconds, time_copy
from trial import Score
from wide_programs import PROGRAMS, WITH_SCANS, Program
from wide_trial import WideTrial, find_error

LARGE, SMALL = 2**26, 2**12


@dataclass
class Row:
    name: str
    operands: str
    has_scan: bool
    launches: int
    left: list[str]
    copy_microseconds: float
    own: Score
    eager: Score
    # Inductor cannot compile every program.
    inductor: Score | None

    @property
    def share(self) -> float:
        return self.copy_microseconds / self.own.microseconds

    @property
    def speed_up(self) -> float:
        return self.inductor.microseconds / self.own.microseconds if self.inductor else math.inf

    def find_fault(self) -> str:
        """Its error may be twice the worse peer's, or that of rounding to f32."""
        allowed = max(2 * max(peer.error for peer in (self.eager, self.inductor) if peer), 1e-6)
        if not self.own.error <= allowed:
            return f"its error is {self.own.error:.0e}, and {allowed:.0e} is allowed"
        return f"it leaves {', '.join(self.left)} to PyTorch" if self.left else ""


def measure(program: Program, seed: int, elements: int, *, dynamic: bool, timed: bool) -> Row:
    """Unless it is `timed`, it runs on the simulator and with no Inductor, and all times are 1."""
    trial = WideTrial(program, seed, elements, "cuda" if timed else "cpu")
    exact = trial.find_exact()

    def score(function: Callable[..., Any]) -> Score:
        run = functools.partial(trial.run, function)
        error = find_error(run(), exact)
        return Score(microseconds(run) if timed else 1, error)

    def compile_by(backend: Backend | str) -> Callable[..., Any]:
        torch._dynamo.reset()
        return torch.compile(program.function, backend=backend, dynamic=dynamic, fullgraph=True)

    backend, inductor = Backend(), None
    with contextlib.nullcontext() if timed else kf.simulate():
        own, launches = score(compile_by(backend)), backend.count_launches()
    try:
        inductor = score(compile_by("inductor")) if timed else None
    except torch._dynamo.exc.TorchDynamoException as error:
        print(f"Inductor fails on {program.name}: {str(error)[:200]}", file=sys.stderr)
    return Row(
        program.name,
        trial.describe(),
        program in WITH_SCANS,
        launches,
        sorted(backend.launched_by_torch),
        time_copy(trial.bytes) if timed else 1,
        own,
        score(program.function),
        inductor,
    )


def tabulate(rows: Sequence[Row]) -> Iterator[str]:
    yield "| program | operands | launches | µs | of copy | over Inductor | over eager | error |"
    yield "|---" * 8 + "|"
    for row in sorted(rows, key=lambda row: min(row.share, row.speed_up)):
        own = row.own.microseconds
        yield (
            f"| {row.name} | {row.operands} | {row.launches} | {own:.0f} | {row.share:.0%} "
            f"| {row.speed_up:.2f} | {row.eager.microseconds / own:.2f} | {row.own.error:.0e} |"
        )
    for has_scan, title in (True, "With a scan"), (False, "With none"):
        if kind := [row for row in rows if row.has_scan == has_scan]:
            share = statistics.geometric_mean(row.share for row in kind)
            speed_ups = [row.speed_up for row in kind if row.inductor]
            speed_up = statistics.geometric_mean(speed_ups) if speed_ups else math.nan
            yield f"\n{title}: {share:.0%} of copy, and {speed_up:.2f} times as fast as Inductor."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="as in '*norm*'")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dynamic", action="store_true", help="compile for dynamic shapes")
    parser.add_argument(
        "--check",
        action="store_true",
        help="on small inputs and with no GPU, give only launches and faults",
    )
    parser.add_argument("--out", type=Path, default=Path(), help="where wide.json is written")
    options = parser.parse_args()
    names = [n for n in PROGRAMS if any(fnmatch.fnmatchcase(n, p) for p in options.patterns or "*")]
    if not names:
        parser.error(f"no program has such a name; choose among {', '.join(PROGRAMS)}")
    if not options.check and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; run this on a host that has one, or give --check")

    rows, elements = [], SMALL if options.check else LARGE
    for number, name in enumerate(names, 1):
        rows.append(
            measure(
                PROGRAMS[name],
                options.seed,
                elements,
                dynamic=options.dynamic,
                timed=not options.check,
            )
        )
        print(f"[{number}/{len(names)}] {name}: {rows[-1].launches} launches", file=sys.stderr)
    if not options.check:
        run = {"gpu": torch.cuda.get_device_name(), "seed": options.seed}
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "wide.json").write_text(json.dumps(run | {"rows": [*map(asdict, rows)]}))
        print(f"{run['gpu']}, seed {options.seed}:\n", *tabulate(rows), sep="\n")
    faults = [f"FAULT in {row.name}: {fault}" for row in rows if (fault := row.find_fault())]
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
