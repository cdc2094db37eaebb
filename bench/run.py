"""Checks and times the workloads on a GPU, beside a copy, CUB, PyTorch and JAX."""

import argparse
import json
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import torch

from peers import cub
from suites.patterns import PATTERNS
from suites.workloads import WORKLOADS, Workload
from timing import charts, report, scores
from timing.bridge import Binding
from timing.measure import time_copy
from timing.scores import Peer
from timing.trial import Trial

# A peer that is further off than this has not done the work, so its time means nothing.
PEER_TOLERANCE = 2e-2
WARM_UP = """func.func @warm_up(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""


def measure(
    workload: Workload, others: Mapping[str, Peer], dynamic: bool = False, tuning: str = ""
) -> report.Row:
    trial = Trial(workload)
    moved = trial.count_bytes()
    row: report.Row = {
        "name": workload.name,
        "bytes": moved,
        "tolerance": workload.tolerance,
        "copy_microseconds": time_copy(moved),
        "own": asdict(trial.score(dynamic, tuning)),
        "peers": {},
        "failed_peers": {},
    }
    for name, peer in others.items():
        try:
            scores = sorted(peer(trial), key=lambda score: score.microseconds)
        except Exception as error:
            row["failed_peers"][name] = repr(error)[:200]
            continue
        if right := [score for score in scores if score.error <= PEER_TOLERANCE]:
            row["peers"][name] = asdict(right[0])
        elif scores:
            row["failed_peers"][name] = f"its error is {scores[0].error:.0e}"
    return row


def main() -> int:
    known = {workload.name: workload for workload in (*WORKLOADS, *PATTERNS)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--patterns", action="store_true", help="run those, with no peers")
    parser.add_argument("--peers", nargs="*", choices=scores.PEERS, default=list(scores.PEERS))
    parser.add_argument("--dynamic", action="store_true", help="compile for dynamic shapes")
    parser.add_argument("--tune", default="", metavar="NAME=N,...", help="override the tile rules")
    parser.add_argument("--out", type=Path, default=Path(), help="where workloads.* are written")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no workload is named {unknown[0]}; choose among {', '.join(known)}")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; run this on a host that has one")

    defaults = PATTERNS if options.patterns else WORKLOADS
    rows, names = [], options.names or [workload.name for workload in defaults]
    options.peers = [] if options.patterns else options.peers
    others = {name: scores.PEERS[name] for name in options.peers}
    with tempfile.TemporaryDirectory() as cache_folder, ThreadPoolExecutor() as pool:
        building = pool.submit(cub.build if "cub" in options.peers else list)
        scores.prepare(options.peers, cache_folder)
        Binding(WARM_UP, [torch.ones(8, device="cuda")])()
        building.result()
        for number, name in enumerate(names, 1):
            rows.append(measure(known[name], others, options.dynamic, options.tune))
            print(f"[{number}/{len(names)}] {report.summarize(rows[-1])}", file=sys.stderr)

    gpu = torch.cuda.get_device_name()
    table = report.tabulate(gpu, rows)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "workloads.json").write_text(json.dumps({"gpu": gpu, "rows": rows}, indent=1))
    (options.out / "workloads.md").write_text(table)
    charts.draw_workloads(gpu, rows, options.out / "workloads.svg")
    print(table)
    return 1 if any(map(report.find_fault, rows)) else 0


if __name__ == "__main__":
    sys.exit(main())
