"""Runs any program on plain tensors, and allocates its results."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._frameworks.devices import HOST_KIND, choose_kind
from .._frameworks.known import get_framework
from .._frameworks.torch import Torch
from .._runtime.executable import make_lender, share_executable
from .._runtime.program import Program

TORCH = get_framework(Torch)


class _Plan:
    def __init__(
        self, program: Program, device: torch.device, host_kind: str, *arguments: Any
    ) -> None:
        ordinal, signature = TORCH.get_ordinal(device), program.signature
        self._executable = share_executable(program, ordinal, choose_kind(ordinal, host_kind))
        self._get_stream = int if ordinal < 0 else TORCH.make_stream_getter(ordinal)
        self._lend = make_lender(TORCH, device)
        self._allocators = [
            TORCH.make_allocator(device, result.dtype, shape)
            for result, shape in zip(
                signature.results, signature.infer_shapes(arguments), strict=True
            )
        ]

    def run(self, operands: Sequence[Any]) -> list[Tensor]:
        exported = [TORCH.export(x) if isinstance(x, Tensor) else x for x in operands]
        results = [allocate() for allocate in self._allocators]
        self._executable.run(exported + results, self._get_stream(), self._lend)
        return results


_find_plan = functools.lru_cache(maxsize=4096)(_Plan)


def describe(operands: Sequence[Any]) -> list[Any]:
    """All that the results' shapes may follow from."""
    return [x.shape if isinstance(x, Tensor) else 0 if type(x) is float else x for x in operands]


def launch(program: Program, operands: Sequence[Any], device: torch.device) -> list[Tensor]:
    return _find_plan(program, device, HOST_KIND.get(), *describe(operands)).run(operands)


class Launcher:
    """As `launch`, where each program always gets the same shapes and integers."""

    def __init__(self) -> None:
        self._plans: dict[tuple[Program, str], _Plan] = {}

    def __call__(
        self, program: Program, operands: Sequence[Any], device: torch.device
    ) -> list[Tensor]:
        if not (plan := self._plans.get(key := (program, HOST_KIND.get()))):
            plan = self._plans[key] = _find_plan(program, device, key[1], *describe(operands))
        return plan.run(operands)
