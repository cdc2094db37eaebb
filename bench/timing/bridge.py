"""Runs programs in MLIR on PyTorch's GPU tensors, through the package's native module."""

import functools
import json
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kernelfuse import _native
from kernelfuse._frameworks.devices import open_device
from kernelfuse._frameworks.dlpack import TYPES

Gradient = _native.Gradient
Output = _native.OutputKind


def _export(tensors: Sequence[Tensor]) -> list[object]:
    return [
        (x.shape, x.stride(), x.storage_offset() * x.itemsize)
        if x.is_meta
        else torch._C._to_dlpack(x)
        for x in tensors
    ]


class Program:
    """Compiled for the GPU, or loaded from the bytes of an artifact. Threads may compile and bind
    several at once."""

    def __init__(
        self,
        source: str | bytes,
        tuning: str = "",
        on_gpu: bool = True,
        gradient: Gradient = Gradient.NONE,
    ) -> None:
        device = open_device("CUDA") if on_gpu else None
        if isinstance(source, bytes):
            self._program = _native.load(source)
        else:
            self._program = _native.compile(source, device, tuning=tuning, gradient=gradient)

    @functools.cached_property
    def runner(self) -> _native.Runner:
        return _native.Runner(self._program, open_device("CUDA"), np.zeros(0, np.int64), [])

    def make_results(self, arguments: Sequence[Tensor], device: str = "cuda") -> list[Tensor]:
        return [
            torch.empty(shape, dtype=getattr(torch, TYPES[code, bits].name), device=device)
            for code, bits, shape in self._program.infer_results(_export(arguments))
        ]

    def emit(self, kind: Output) -> bytes:
        return self._program.emit(kind)

    def get_stage_times(self) -> dict[str, float]:
        """The milliseconds of each stage, for the plan and the kernels that have been bound."""
        times: dict[str, float] = json.loads(self.emit(Output.TIMES))
        return times

    def emit_chosen(
        self, kind: Output, arguments: Sequence[Tensor], results: Sequence[Tensor]
    ) -> bytes:
        return self._program.emit(kind, _export([*arguments, *results]))


class Binding:
    """A program, or its source, bound to operands. Calling it launches on the current stream."""

    def __init__(
        self, program: Program | str, arguments: Sequence[Tensor], results: Sequence[Tensor] = ()
    ) -> None:
        program = Program(program) if isinstance(program, str) else program
        self.arguments, self.results = arguments, results or program.make_results(arguments)
        self._binding = _native.Binding(program.runner, _export([*arguments, *self.results]))
        self.launches = len(self._binding.list_launches())
        self.scratch_bytes = self._binding.scratch_bytes

    def describe(self) -> str:
        """Each launch's schedule, grid and block."""
        launches = self._binding.list_launches()
        return ", ".join(f"{schedule} {grid}x{block}" for schedule, grid, block in launches)

    def __call__(self) -> None:
        self._binding.launch(torch.cuda.current_stream().cuda_stream)
