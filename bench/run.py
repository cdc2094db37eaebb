"""Checks and times the workloads on a GPU, beside a copy of the same bytes and, for three, CUB."""

import argparse
import ctypes
import functools
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from bridge import ROOT, Binding
from measure import microseconds, relative_error, time_copy
from workloads import AWKWARD_SHAPES, WORKLOADS, Workload

REPEATS = 20


@functools.cache
def load_cub() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "cub_scans.so"
        flags = ["-O3", "-std=c++17", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, ROOT / "bench" / "cub_scans.cu", "-o", library], check=True)
        return ctypes.CDLL(str(library))


def time_cub(workload: Workload, x: Tensor, wanted: Tensor) -> float | None:
    scan = getattr(load_cub(), workload.name, None)
    if scan is None:
        return None
    scratch, out = torch.empty(64 << 20, dtype=torch.uint8, device="cuda"), torch.empty_like(x)
    scan.argtypes = (
        ctypes.c_void_p,
        ctypes.c_size_t,
        ctypes.c_void_p,
        ctypes.c_void_p,
        ctypes.c_int,
    )
    time = microseconds(
        lambda: scan(scratch.data_ptr(), len(scratch), x.data_ptr(), out.data_ptr(), len(x))
    )
    if not relative_error(out, wanted) < 1e-3:
        raise RuntimeError(f"CUB's {workload.name} is wrong, so its time means nothing")
    return time


def has_same_bits(binding: Binding, results: Sequence[Tensor]) -> bool:
    def run() -> list[Tensor]:
        bits = [result.view(-1).view(torch.uint8).fill_(0xFF) for result in results]
        binding()
        return [each.clone() for each in bits]

    first = run()
    return all(all(map(torch.equal, first, run())) for _ in range(REPEATS - 1))


def measure(workload: Workload, tilings: Sequence[str], with_cub: bool) -> bool:
    """Prints a row for each tiling. Gives whether all were right."""
    torch.manual_seed(0)
    inputs = workload.make_inputs()
    wanted = workload.reference(*(x.double() if x.is_floating_point() else x for x in inputs))
    results = [
        torch.empty(
            w.shape, device="cuda", dtype=inputs[0].dtype if w.is_floating_point() else w.dtype
        )
        for w in wanted
    ]
    moved = sum(x.nbytes for x in inputs)
    moved += sum(
        int((~w.isnan()).sum()) * r.element_size() for w, r in zip(wanted, results, strict=True)
    )
    copy = time_copy(moved)
    cub = time_cub(workload, inputs[0], wanted[0]) if with_cub else None

    all_right = True
    for tiles in tilings:
        binding = Binding(workload.source, inputs, results, tiles)
        same = has_same_bits(binding, results)
        error = max(map(relative_error, results, wanted))
        right = same and error <= workload.tolerance and binding.launches == 1
        all_right &= right
        time = microseconds(binding)
        print(
            f"| {workload.name} | {moved >> 20} | {copy:.0f} | {time:.0f} | {copy / time:.1%} "
            f"| {f'{copy / cub:.1%}' if cub else ''} | {error:.0e} | {binding.launches} "
            f"| {'same' if same else 'DIFFERENT'} |{'' if right else ' WRONG'}"
            f"{tiles and f' {tiles}'}",
            flush=True,
        )
    return all_right


def main() -> int:
    known = {workload.name: workload for workload in (*WORKLOADS, *AWKWARD_SHAPES)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(known)}")
    parser.add_argument("--no-cub", action="store_true", help="leave out CUB, which needs nvcc")
    parser.add_argument(
        "--tune",
        action="append",
        metavar="NAME=N[,NAME=N]",
        help="override the rules that choose tiles; may be repeated",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no workload is named {unknown[0]}; choose among {', '.join(known)}")

    print(torch.cuda.get_device_name())
    print("| workload | MiB | copy µs | µs | of copy | CUB, of copy | error | launches | bits |")
    print("|---" * 9 + "|")
    right = [
        measure(known[name], options.tune or [""], not options.no_cub)
        for name in options.names or known
    ]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
