"""Compares runs of run.py and sweep.py with the release's shares of copy in baseline.json."""

import argparse
import json
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path

from timing.report import get_share

BASELINE = json.loads(Path(__file__).with_suffix(".json").read_text())


def compare(shares: Mapping[str, float]) -> Iterator[str]:
    for kind, average in ("workloads", statistics.geometric_mean), ("cells", statistics.median):
        pairs = {
            name: (old, shares[name]) for name, old in BASELINE[kind].items() if name in shares
        }
        if not pairs:
            continue
        old, new = map(average, zip(*pairs.values(), strict=True))
        yield f"{len(pairs)} {kind}, {average.__name__.replace('_', ' ')}: {old:.1%} to {new:.1%}"
        worst = sorted(pairs, key=lambda name: pairs[name][1] - pairs[name][0])[:5]
        yield from (f"  {name}: {pairs[name][0]:.1%} to {pairs[name][1]:.1%}" for name in worst)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=argparse.FileType(), metavar="JSON")
    for run in map(json.load, parser.parse_args().runs):
        shares = {row["name"]: row.get("share") or get_share(row) for row in run["rows"]}
        print(f"From the release on {BASELINE['gpu']} to this run on {run['gpu']}:")
        print(*compare(shares), sep="\n")


if __name__ == "__main__":
    main()
