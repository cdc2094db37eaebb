"""One workload's inputs and true results, and how well an implementation does on them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from suites.workloads import Workload
from timing.bridge import Binding, Program
from timing.measure import get_worst, microseconds, relative_error

REPEATS = 20


@dataclass
class Score:
    microseconds: float
    error: float
    # From the source to the first call's end, for those that compile.
    compile_ms: float | None = None


@dataclass
class OwnScore(Score):
    launches: str = ""
    same_bits: bool = False
    stage_ms: dict[str, float] = field(default_factory=dict)


class Trial:
    def __init__(self, workload: Workload, device: str = "cuda") -> None:
        torch.manual_seed(0)
        self.workload = workload
        with torch.device(device):
            self.inputs = workload.draw(workload.shape)
        wide = (x.double() if x.is_floating_point() else x for x in self.inputs)
        self.wanted = workload.reference(*wide)

    def copy_inputs(self) -> list[Tensor]:
        """For an implementation that may change them."""
        return [x.clone() for x in self.inputs]

    def make_results(self) -> list[Tensor]:
        float_type = self.inputs[0].dtype
        types = (float_type if x.is_floating_point() else x.dtype for x in self.wanted)
        return [x.new_empty(x.shape, dtype=t) for x, t in zip(self.wanted, types, strict=True)]

    def count_bytes(self) -> int:
        """Each input read once, and each result that counts written once."""
        pairs = zip(self.wanted, self.make_results(), strict=True)
        written = sum(int((~want.isnan()).sum()) * result.element_size() for want, result in pairs)
        return written + sum(x.nbytes for x in self.workload.list_read(self.inputs))

    def find_error(self, results: Sequence[Tensor]) -> float:
        """The worst of the results'. One may lack a tail that does not count."""
        errors = [
            relative_error(found, want[: len(found)] if want.dim() else want)
            for found, want in zip(self.workload.collect(results), self.wanted, strict=True)
        ]
        return get_worst(errors)

    def _has_same_bits(self, binding: Binding, inputs: list[Tensor]) -> bool:
        def run() -> list[Tensor]:
            torch._foreach_zero_(list(binding.results))
            torch._foreach_copy_(inputs, list(self.inputs))
            binding()
            return [x.flatten().view(torch.uint8) for x in self.workload.collect(binding.results)]

        first = [x.clone() for x in run()]
        return all(all(map(torch.equal, first, run())) for _ in range(REPEATS - 1))

    def score(self, dynamic: bool, tuning: str) -> OwnScore:
        source, inputs = self.workload.get_source(dynamic), self.copy_inputs()
        arguments, results = self.workload.get_operands(inputs)
        results = results or self.make_results()
        torch.cuda.synchronize()
        start = time.perf_counter()
        program = Program(source, tuning, gradient=self.workload.gradient)
        binding = Binding(program, arguments, results)
        binding()
        torch.cuda.synchronize()
        compile_ms = 1000 * (time.perf_counter() - start)
        same_bits, error = self._has_same_bits(binding, inputs), self.find_error(results)
        stages = program.get_stage_times()
        return OwnScore(
            microseconds(binding), error, compile_ms, binding.describe(), same_bits, stages
        )
