"""Times programs that nobody tuned, beside PyTorch and hand-written kernels, the worst first.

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
from peers.wide_peers import HAND_WRITTEN
from suites.wide_programs import PROGRAMS, WITH_SCANS, Program
from timing import charts
from timing.measure import microseconds_after_wait, microseconds_on_host, time_copy
from timing.trial import Score
from timing.turns import compile_aside, map_in_turns
from timing.wide_trial import WideTrial, find_error

LARGE, SMALL = 2**26, 2**12
# A peer that is further off than this has not done the work, so its time means nothing.
PEER_TOLERANCE = 2e-2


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
    hand_written: Score | None = None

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


@dataclass(frozen=True)
class Settings:
    seed: int
    elements: int
    dynamic: bool = False
    # Otherwise it runs on the simulator and with no compiled peer, and all times are 1.
    timed: bool = False
    with_peers: bool = False


def measure(program: Program, settings: Settings) -> Row:
    timed = settings.timed
    trial = WideTrial(program, settings.seed, settings.elements, "cuda" if timed else "cpu")
    exact = trial.find_exact()
    clock = microseconds_on_host if settings.elements == SMALL else microseconds_after_wait

    def score(function: Callable[..., Any]) -> Score:
        run = functools.partial(trial.run, function)
        error = find_error(run(), exact)
        return Score(clock(run) if timed else 1, error)

    def score_peer(function: Callable[..., Any]) -> Score | None:
        try:
            found = score(function)
        except Exception as error:
            print(f"A peer fails on {program.name}: {str(error)[:200]}", file=sys.stderr)
            return None
        return found if found.error <= PEER_TOLERANCE else None

    compile_by = functools.partial(compile_aside, program.function, dynamic=settings.dynamic)
    backend = Backend()
    with contextlib.nullcontext() if timed else kf.simulate():
        own, launches = score(compile_by(backend)), backend.count_launches()
    eager, inductor, hand_written = score(program.function), None, None
    if settings.with_peers:
        inductor = score_peer(compile_by("inductor"))
        # This comes last, as some write to their arguments.
        if program.name in HAND_WRITTEN:
            hand_written = score_peer(HAND_WRITTEN[program.name][1])
    return Row(
        program.name,
        trial.describe(),
        program in WITH_SCANS,
        launches,
        sorted(backend.launched_by_torch),
        time_copy(trial.bytes) if timed else 1,
        own,
        eager,
        inductor,
        hand_written,
    )


def measure_by_name(settings: Settings, name: str) -> Row:
    return measure(PROGRAMS[name], settings)


def tabulate(rows: Sequence[Row]) -> Iterator[str]:
    yield "| program | operands | launches | µs | of copy | over Inductor | over eager | error |"
    yield "|---" * 8 + "|"
    for row in sorted(rows, key=lambda row: min(row.share, row.speed_up)):
        own = row.own.microseconds
        yield (
            f"| {row.name} | {row.operands} | {row.launches} | {own:.0f} | {row.share:.0%} "
            f"| {row.speed_up:.2f} | {row.eager.microseconds / own:.2f} | {row.own.error:.0e} |"
        )
    for row in rows:
        if peer := row.hand_written:
            yield (
                f"\n{row.name}: {peer.microseconds / row.own.microseconds:.2f} times as fast as "
                f"{HAND_WRITTEN[row.name][0]}, with {row.own.error / peer.error:.2f} of its error."
            )
    for has_scan, title in (True, "With a scan"), (False, "With none"):
        if kind := [row for row in rows if row.has_scan == has_scan]:
            share = statistics.geometric_mean(row.share for row in kind)
            speed_ups = [row.speed_up for row in kind if row.inductor]
            speed_up = statistics.geometric_mean(speed_ups) if speed_ups else math.nan
            yield f"\n{title}: {share:.0%} of copy, and {speed_up:.2f} times as fast as Inductor."


def draw(title: str, rows: Sequence[Row], path: Path) -> None:
    rows = sorted(rows, key=lambda row: (row.has_scan, -row.share))

    def find_shares(get: Callable[[Row], Score | None]) -> dict[str, float]:
        return {row.name: row.copy_microseconds / x.microseconds for row in rows if (x := get(row))}

    peers = {"eager": find_shares(lambda x: x.eager), "compiled": find_shares(lambda x: x.inductor)}
    charts.draw_shares(title, find_shares(lambda x: x.own), peers, path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="as in '*norm*'")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dynamic", action="store_true", help="compile for dynamic shapes")
    parser.add_argument("--small", action="store_true", help="small inputs, on the host's clock")
    parser.add_argument("--alone", action="store_true", help="beside eager PyTorch alone")
    parser.add_argument("--jobs", type=int, default=8, help="how many compile at once")
    parser.add_argument(
        "--check",
        action="store_true",
        help="on small inputs and with no GPU, give only launches and faults",
    )
    parser.add_argument("--out", type=Path, default=Path(), help="for wide.json and wide.svg")
    options = parser.parse_args()
    names = [n for n in PROGRAMS if any(fnmatch.fnmatchcase(n, p) for p in options.patterns or "*")]
    if not names:
        parser.error(f"no program has such a name; choose among {', '.join(PROGRAMS)}")
    if not options.check and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; run this on a host that has one, or give --check")

    timed, elements = not options.check, SMALL if options.check or options.small else LARGE
    settings = Settings(options.seed, elements, options.dynamic, timed, timed and not options.alone)
    work, rows = functools.partial(measure_by_name, settings), []
    for row in map_in_turns(work, names, options.jobs) if timed else map(work, names):
        rows.append(row)
        outcome = f"{row.launches} launches" + f", {row.share:.0%} of copy" * timed
        print(f"[{len(rows)}/{len(names)}] {row.name}: {outcome}", file=sys.stderr)
    if not options.check:
        run = {"gpu": torch.cuda.get_device_name(), "seed": options.seed}
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "wide.json").write_text(json.dumps(run | {"rows": [*map(asdict, rows)]}))
        title = f"{run['gpu']}, seed {options.seed}"
        print(f"{title}:\n", *tabulate(rows), sep="\n")
        draw(f"{title}: programs with no scan, and then with one", rows, options.out / "wide.svg")
    faults = [f"FAULT in {row.name}: {fault}" for row in rows if (fault := row.find_fault())]
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
