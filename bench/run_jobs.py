"""Checks and times whole jobs on a GPU, beside torch.compile."""

import argparse
import functools
import math
import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from suites.jobs import JOBS, Job
from suites.programs import ROOT
from timing.bridge import Binding, Program
from timing.measure import get_worst, microseconds, relative_error

# Long recurrences in f32 lose more. There, the error may be twice that of torch.compile.
TOLERANCE = 1e-5


def find_error(results: Sequence[Tensor], wanted: Sequence[Tensor]) -> float:
    """The worst, where any wrong integer counts in full. A result may have an unspecified tail."""

    def compare(result: Tensor, want: Tensor) -> float:
        found = result[: len(want)] if want.dim() else result
        return (
            relative_error(found, want)
            if want.is_floating_point()
            else float((found != want).any())
        )

    return get_worst(map(compare, results, wanted))


def measure(job: Job, tunings: Sequence[str], with_peer: bool) -> bool:
    """Prints a row for each tuning. Gives whether all were right."""
    torch.manual_seed(0)
    inputs = job.make_inputs()
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    wide = (x.double() if isinstance(x, Tensor) and x.is_floating_point() else x for x in inputs)
    wanted = (job.reference or job.idioms[0])(*wide)

    peers = []
    for idiom in job.idioms if with_peer else ():
        call = functools.partial(torch.compile(idiom, dynamic=False), *inputs)
        peers.append((microseconds(call), idiom.__name__, find_error(call(), wanted)))
    peer, way, peer_error = min(peers, default=(math.nan, "", math.nan))

    source = (ROOT / "examples" / f"{job.name}.mlir").read_text()
    all_right = True
    for tuning in tunings:
        binding = Binding(Program(source, tuning), [torch.as_tensor(x) for x in inputs])
        binding()
        error = find_error(binding.results, wanted)
        right = error <= (max(TOLERANCE, 2 * peer_error) if peers else math.inf)
        all_right &= right
        time = microseconds(binding)
        print(
            f"| {job.name} | {time:.0f} | {peer:.0f} ({way}) | {peer / time:.2f} "
            f"| {error:.0e} | {peer_error:.0e} | {binding.launches} "
            f"| {binding.scratch_bytes / sum(x.nbytes for x in tensors):.1%} |"
            f"{'' if right else ' WRONG'}{tuning and f' {tuning}'}",
            flush=True,
        )
    return all_right


def main() -> int:
    known = {job.name: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(known)}")
    parser.add_argument("--no-peer", action="store_true", help="time only, with no check")
    parser.add_argument(
        "--tune", action="append", metavar="NAME=N[,NAME=N]", help="may be repeated"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no job is named {unknown[0]}; choose among {', '.join(known)}")

    print(torch.cuda.get_device_name())
    print("| job | µs | torch.compile, µs | speed-up | error | its error | launches | scratch |")
    print("|---" * 8 + "|")
    right = [
        measure(known[name], options.tune or [""], not options.no_peer)
        for name in options.names or known
    ]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
