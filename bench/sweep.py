"""Looks for cliffs: checks and times a sum and a recurrence over many types and layouts."""

import argparse
import fnmatch
import functools
import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from peers import cub
from suites.cells import TYPES, Cell, get_cells
from timing import charts
from timing.bridge import Binding, Program
from timing.measure import microseconds_in_graph, time_copy
from timing.report import Row

# Below this many elements, a launch's latency counts for more than its bandwidth.
LARGE = 2**26


def compile_for(cell: Cell, dynamic: bool, tuning: str) -> Program:
    """With the kernels that the cell's operands need."""
    program = Program(cell.get_source(dynamic), tuning)
    operands = next(cell.get_operand_sets())
    Binding(program, operands[:-1], operands[-1:])
    return program


def measure(cell: Cell, program: Program) -> Row:
    sets = list(cell.get_operand_sets())
    bindings = [Binding(program, operands[:-1], operands[-1:]) for operands in sets]
    sets[0][-1].fill_(1)
    time = microseconds_in_graph(bindings)
    return {
        "name": str(cell),
        "elements": cell.elements,
        "microseconds": time,
        "share": time_copy(cell.count_bytes()) / time,
        "right": cell.is_right(sets[0]),
        "launches": bindings[0].describe(),
    }


def time_cub(cell: Cell) -> float | None:
    name = f"cumsum_{cell.type}"
    if cell.program != "sum" or len(cell.layout.shape) > 1 or not cub.has(name):
        return None
    launches = [cub.bind(name, operands) for operands in cell.get_operand_sets()]
    launches[0]()
    return microseconds_in_graph(launches)


def _get_pool_key(cell: Cell) -> tuple[str, int]:
    """Cells with the same key take their operands from the same memory."""
    return cell.type, max(cell.elements * TYPES[cell.type].itemsize, 2**30)


def run(cells: Sequence[Cell], dynamic: bool, tuning: str, with_cub: bool) -> Iterator[Row]:
    with ThreadPoolExecutor() as pool:
        building = pool.submit(cub.build if with_cub else list)
        for _, group in itertools.groupby(sorted(cells, key=_get_pool_key), _get_pool_key):
            alike = list(group)
            next(alike[0].get_operand_sets())
            compiling = functools.partial(compile_for, dynamic=dynamic, tuning=tuning)
            programs = list(pool.map(compiling, alike))
            building.result()
            for cell, program in zip(alike, programs, strict=True):
                yield measure(cell, program) | {"cub": time_cub(cell) if with_cub else None}
            torch.cuda.empty_cache()


def summarize(rows: Sequence[Row]) -> Iterator[str]:
    large = sorted((row for row in rows if row["elements"] >= LARGE), key=lambda row: row["share"])
    yield f"The worst of {len(large)} cells with 2^26 elements or more:"
    yield from (f"  {row['share']:4.0%} {row['name']} ({row['launches']})" for row in large[:10])
    speed_ups = sorted(
        (row["cub"] / row["microseconds"], row["name"]) for row in rows if row["cub"]
    )
    if speed_ups:
        yield "The least speed-ups over CUB:"
        yield from (f"  {speed_up:.2f} {name}" for speed_up, name in speed_ups[:5])
    yield from (f"WRONG: {row['name']}" for row in rows if not row["right"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="as in 'sum:f32:*@0'")
    parser.add_argument("--no-cub", action="store_true", help="leave out CUB, which needs nvcc")
    parser.add_argument("--dynamic", action="store_true", help="compile for dynamic shapes")
    parser.add_argument("--tune", default="", metavar="NAME=N,...", help="override the tile rules")
    parser.add_argument("--out", type=Path, default=Path(), help="where sweep.* are written")
    options = parser.parse_args()
    cells = [
        cell
        for cell in get_cells()
        if any(fnmatch.fnmatchcase(str(cell), pattern) for pattern in options.patterns or "*")
    ]
    if not cells:
        parser.error("no cell matches; one is named as in sum:f32:2^13x2^13@0")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; run this on a host that has one")

    torch.manual_seed(0)
    rows = []
    for row in run(cells, options.dynamic, options.tune, not options.no_cub):
        rows.append(row)
        if len(rows) % 50 == 0:
            print(f"[{len(rows)}/{len(cells)}]", file=sys.stderr)
    gpu = torch.cuda.get_device_name()
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "sweep.json").write_text(json.dumps({"gpu": gpu, "rows": rows}, indent=1))
    charts.draw_sweep(gpu, rows, options.out / "sweep.svg")
    print(gpu, *summarize(rows), sep="\n")
    return 0 if all(row["right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
