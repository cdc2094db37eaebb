"""Times the same programs through `kernelfuse.jit`, the backend, the C API and an artifact.

It needs the Python package. It fails if one's result is wrong, or if their times differ by more
than 3 %.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import kernelfuse as kf
from kernelfuse.torch import Backend
from timing.bridge import Binding, Output, Program
from timing.measure import microseconds_after_wait, relative_error

MOST_SPREAD, TOLERANCE = 0.03, 1e-5


class Case(NamedTuple):
    # In words that both PyTorch and `jit` know.
    function: Callable[..., Any]
    shapes: Sequence[tuple[int, ...]]


CASES = {
    "scale_and_shift": Case(lambda x, a, b: x * a + b, [(30001, 2560), (2560,), (2560,)]),
    "add_transposed": Case(lambda x, y: x + y.T, [(6000, 9000), (9000, 6000)]),
    "normalize_rows": Case(lambda x: x / (x * x).sum(1)[:, None], [(20011, 4096)]),
    "column_sums": Case(lambda x: x.sum(0), [(75613, 1000)]),
    "cumsum_rows": Case(lambda x: x.cumsum(1), [(23746, 3001)]),
    "cumsum_columns": Case(lambda x: x.cumsum(0), [(500009, 128)]),
}
WAYS = "jit", "backend", "C API", "artifact"


def make_launches(
    function: Callable[..., Any], arguments: Sequence[Tensor]
) -> list[Callable[[], Tensor]]:
    """In the order of WAYS."""
    jitted = kf.jit(function)
    compiled = torch.compile(function, backend=Backend(), dynamic=False)
    program = Program(jitted.mlir(*arguments))
    loaded = Program(program.emit(Output.ARTIFACT))

    def launch(binding: Binding) -> Tensor:
        binding()
        return binding.results[0]

    return [
        *(functools.partial(each, *arguments) for each in (jitted, compiled)),
        *(functools.partial(launch, Binding(each, arguments)) for each in (program, loaded)),
    ]


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU; run this on a host that has one")
    torch.manual_seed(0)
    print(f"| program | {' | '.join(f'{way}, µs' for way in WAYS)} | spread |")
    print("|---" * (len(WAYS) + 2) + "|")
    faults = []
    for name, (function, shapes) in CASES.items():
        arguments = [torch.randn(shape, device="cuda") for shape in shapes]
        exact = function(*(x.double() for x in arguments))
        launches = make_launches(function, arguments)
        for way, launch in zip(WAYS, launches, strict=True):
            if not (error := relative_error(launch(), exact)) <= TOLERANCE:
                faults.append(f"FAULT in {name}: its error through {way} is {error:.0e}")
        times = [*map(microseconds_after_wait, launches)]
        spread = max(times) / min(times) - 1
        print(f"| {name} | {' | '.join(f'{x:.1f}' for x in times)} | {spread:.1%} |")
        if spread > MOST_SPREAD:
            faults.append(f"FAULT in {name}: its times differ by {spread:.1%}")
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
