"""Shows, without a GPU, which workloads and cells of the sweep a change has touched.

For the kernels that each one launches, it prints a hash of the PTX, the registers, the spilled
bytes, and how many global loads and stores there are of each width. Save one build's with --save,
and give that to another with --against. Only what then differs needs timing.
"""

import argparse
import collections
import fnmatch
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import triton  # type: ignore[import-untyped]
from torch import Tensor

from suites.cells import get_cells
from suites.patterns import PATTERNS
from suites.workloads import WORKLOADS, Workload
from timing.bridge import Output, Program

# A program's source, its arguments, and its results if they are given.
Case = tuple[str, Sequence[Tensor], Sequence[Tensor]]


@dataclass
class Code:
    hash: str
    registers: int
    spilled: int
    # By their bytes.
    loads: dict[str, int]
    stores: dict[str, int]

    def __str__(self) -> str:
        loads, stores = (
            " ".join(f"{count}x{size}" for size, count in each.items())
            for each in (self.loads, self.stores)
        )
        usage = f"{self.registers:3} registers, {self.spilled} spilled"
        return f"{self.hash} {usage}; loads {loads}; stores {stores}"


def count_accesses(ptx: str, kind: str) -> dict[str, int]:
    """Look-back's accesses are relaxed, and so do not match."""
    accesses = re.findall(rf"{kind}\.global[.a-z]*?(?:\.v(\d))?\.[bfsu](\d+)\s", ptx)
    sizes = collections.Counter(int(count or 1) * int(bits) // 8 for count, bits in accesses)
    return {str(size): count for size, count in sorted(sizes.items(), reverse=True)}


def find_usage(cubin: bytes) -> dict[str, tuple[int, int]]:
    """Each kernel's registers and spilled bytes. ptxas alone would allocate otherwise."""
    cuobjdump = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "cuobjdump"
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        usage = subprocess.check_output([cuobjdump, "-res-usage", file.name], text=True)
    found = re.findall(r"(\w+):\s+REG:(\d+) STACK:(\d+)", usage)
    return {name: (int(registers), int(stack)) for name, registers, stack in found}


def inspect(case: Case, tuning: str = "", known: Code | None = None) -> Code:
    source, arguments, results = case
    program = Program(source, tuning, on_gpu=False)
    results = results or program.make_results(arguments, "meta")
    ptx = program.emit_chosen(Output.PTX, arguments, results).decode()
    # A kernel's name has its place among the variants.
    nameless = re.sub(r"\w+_\d+_(?:batch_)?(pointwise|row|walk|look_back)", r"\1", ptx)
    digest = hashlib.sha256(nameless.encode()).hexdigest()[:10]
    if known and known.hash == digest:
        return known
    usage = find_usage(program.emit_chosen(Output.CUBIN, arguments, results))
    registers, spilled = map(max, zip(*usage.values(), strict=True))
    return Code(digest, registers, spilled, count_accesses(ptx, "ld"), count_accesses(ptx, "st"))


def describe(workload: Workload, dynamic: bool = False) -> Case:
    with torch.device("meta"):
        inputs = workload.draw(workload.shape)
    return workload.get_source(dynamic), *workload.get_operands(inputs)


def list_cases(dynamic: bool) -> Iterator[tuple[str, Case]]:
    for workload in (*WORKLOADS, *PATTERNS):
        yield workload.name, describe(workload, dynamic)
    for cell in get_cells():
        *arguments, result = cell.describe_operands()
        yield str(cell), (cell.get_source(dynamic), arguments, [result])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="as in ema or 'sum:f32:*'")
    parser.add_argument("--dynamic", action="store_true", help="compile for dynamic shapes")
    parser.add_argument("--tune", default="", metavar="NAME=N,...", help="override the tile rules")
    parser.add_argument("--save", type=Path, metavar="FILE")
    parser.add_argument("--against", type=argparse.FileType(), metavar="FILE")
    options = parser.parse_args()
    saved = json.load(options.against) if options.against else {}
    before = {name: Code(**fields) for name, fields in saved.items()}
    cases = {
        name: case
        for name, case in list_cases(options.dynamic)
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.patterns or "*")
    }
    if not cases:
        parser.error("nothing matches; give a workload, or a cell as in sum:f32:2^13x2^13@0")

    after = {}
    with ThreadPoolExecutor() as pool:
        codes = pool.map(lambda name: inspect(cases[name], options.tune, before.get(name)), cases)
        for name, code in zip(cases, codes, strict=True):
            after[name] = code
            if name in before and code != before[name]:
                print(f"{name:36} was {before[name]}")
            if code != before.get(name):
                print(f"{name:36} is  {code}", flush=True)
    if options.save:
        options.save.write_text(json.dumps({name: asdict(code) for name, code in after.items()}))
    changed = sum(code != before.get(name) for name, code in after.items())
    if options.against:
        print(f"{changed} of {len(after)} differ.")
    return bool(options.against and changed)


if __name__ == "__main__":
    sys.exit(main())
