import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

VERSION: str
XLA_ON_HOST: object
XLA_ON_GPU: object
XLA_ON_GPU_WITH_FLAGS: object

#: DLPack's numbers: the type's code and bits, the kind of device and its ordinal.
_Kinds: TypeAlias = tuple[int, int, int, int]

class DeviceKind(enum.Enum):
    CUDA = 1
    SIM = 2
    CPU = 3
    REFERENCE = 4

class OutputKind(enum.Enum):
    ARTIFACT = 0
    PTX = 2
    CUBIN = 3
    EXPLANATION = 5
    TIMES = 6
    SOURCE = 7
    SIGNATURE = 8

class Gradient(enum.Enum):
    NONE = 0
    REVERSE = 1
    FORWARD = 2
    PRIMAL = 3
    BACKWARD = 4

class Device:
    def __init__(self, kind: DeviceKind, ordinal: int, /) -> None: ...
    def allocate_flags(self, count: int, /) -> NDArray[np.int64]: ...
    def synchronize(self, stream: int, /) -> None: ...

class Allocation:
    def __init__(self, device: Device, size: int, /) -> None: ...
    @property
    def address(self) -> int: ...

def describe(capsule: object, /) -> tuple[_Kinds, int, list[int], list[int], object]: ...
def view(
    owner: object, kinds: _Kinds, address: int, shape: Sequence[int], strides: Sequence[int], /
) -> Any: ...

# An operand is a number, a DLPack capsule or a buffer. Except in a run, it may also be a layout: a
# tuple of a shape, its strides or none, and the bytes from an aligned address. There the results
# may be left out too.
class Program:
    def emit(self, kind: OutputKind, operands: list[Any] | None = None) -> bytes: ...
    def prepare(self, operands: list[Any], /) -> None: ...
    def infer_results(self, arguments: list[Any], /) -> list[tuple[int, int, list[int]]]: ...

def compile(
    source: str,
    device: Device | None,
    cache_directory: bytes = b"",
    tuning: str = "",
    gradient: Gradient = ...,
    by: Sequence[int] = (),
    of: Sequence[int] = (),
    mapped: Sequence[int] = (),
) -> Program: ...
def load(artifact: bytes, /) -> Program: ...

class Runner:
    def __init__(
        self, program: Program, device: Device, flags: NDArray[np.int64], at: Sequence[int], /
    ) -> None: ...
    def run(
        self, operands: list[Any], stream: int, allocate: Callable[[int], object] | None, /
    ) -> None: ...
    def list_latest(self) -> list[Any] | None: ...

class Binding:
    def __init__(self, runner: Runner, operands: list[Any], /) -> None: ...
    def launch(self, stream: int, /) -> None: ...
    def list_launches(self) -> list[tuple[str, int, int]]: ...
    @property
    def scratch_bytes(self) -> int: ...
    @property
    def temporary_bytes(self) -> int: ...

def register_with_xla(
    name: str, ordinal: int, runner: Runner, faults: Sequence[str], mark: int, /
) -> None: ...
