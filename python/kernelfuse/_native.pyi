import enum
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

VERSION: str

class DeviceKind(enum.Enum):
    CUDA = 1
    SIM = 2
    CPU = 3

class OutputKind(enum.Enum):
    PTX = 2
    CUBIN = 3

class Device:
    def __init__(self, kind: DeviceKind, ordinal: int, /) -> None: ...
    def allocate_flags(self, count: int, /) -> NDArray[np.int64]: ...

class Program:
    def emit(self, kind: OutputKind, /) -> bytes: ...

def compile(source: str, device: Device, cache_directory: bytes, /) -> Program: ...
def prepare(
    program: Program, layouts: Sequence[int | tuple[Sequence[int], Sequence[int], int]], /
) -> None: ...

class Runner:
    def __init__(self, program: Program, device: Device, flags: NDArray[np.int64], /) -> None: ...
    def run(
        self, values: list[object], stream: int, allocate: Callable[[int], object], waits: bool, /
    ) -> None: ...
    def list_kernels(self) -> list[str]: ...
    def explain(self, planned: Program, values: list[object] | None, /) -> bytes: ...
