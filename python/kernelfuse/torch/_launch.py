"""Runs any program on plain tensors, and allocates its results."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._frameworks.devices import SIMULATING
from .._frameworks.known import get_framework
from .._frameworks.torch import Torch
from .._runtime.executable import make_lender, share_executable
from .._runtime.program import Program

TORCH = get_framework(Torch)


class _Plan:
    def __init__(
        self, program: Program, device: torch.device, simulated: bool, *arguments: Any
    ) -> None:
        ordinal, signature = TORCH.get_ordinal(device), program.signature
        self.executable = share_executable(program, ordinal, simulated and ordinal < 0)
        self.get_stream = int if ordinal < 0 else TORCH.make_stream_getter(ordinal)
        self.lend, self.export_result = make_lender(TORCH, device), TORCH.get_result_exporter()
        self.allocators = [
            TORCH.make_allocator(device, result.dtype, shape)
            for result, shape in zip(
                signature.results, signature.infer_shapes(arguments), strict=True
            )
        ]


_find_plan = functools.lru_cache(maxsize=4096)(_Plan)


def describe(operands: Sequence[Any]) -> list[Any]:
    """All that the results' shapes may follow from."""
    return [x.shape if isinstance(x, Tensor) else 0 if type(x) is float else x for x in operands]


def launch(program: Program, operands: Sequence[Any], device: torch.device) -> list[Tensor]:
    plan = _find_plan(program, device, SIMULATING.get(), *describe(operands))
    exported = [TORCH.export(x) if isinstance(x, Tensor) else x for x in operands]
    results = [allocate() for allocate in plan.allocators]
    exported += map(plan.export_result, results)
    plan.executable.run(exported, plan.get_stream(), plan.lend)
    return results
