"""A program on one device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._frameworks.base import Launching
from .._frameworks.devices import open_device
from .._ir.dtypes import uint8
from .flags import PAGES, place_flags, poll, raise_first
from .locks import Lock
from .program import Program, compile_source

_PLACING_FLAGS = Lock()


class Executable:
    """It is compiled when it is first needed."""

    def __init__(self, program: Program, ordinal: int, kind: str) -> None:
        self.program, self._ordinal, self._kind = program, ordinal, kind
        self._faults = tuple(program.faults.values())
        #: A run on the host has ended when it returns, and can raise its own faults.
        self._checks_flags = bool(self._faults) and ordinal < 0
        self._flags, self._lock = np.zeros(len(self._faults), np.int64), Lock()
        self._runner: _native.Runner | None = None

    def load(self) -> _native.Runner:
        with self._lock.current:
            if not self._runner:
                device = open_device(self._kind, self._ordinal)
                program = self.plan()
                if self._faults and self._ordinal >= 0:
                    with _PLACING_FLAGS.current:
                        self._flags = place_flags(device, self._faults)
                self._runner = _native.Runner(program, device, self._flags, [*self.program.faults])
        return self._runner

    def run(self, operands: list[Any], stream: int, lend: Callable[[int], object] | None) -> None:
        """The operands are the arguments and then the results."""
        if PAGES:
            poll()
        if not self._checks_flags:
            (self._runner or self.load()).run(operands, stream, lend)
            return
        with self._lock.current:
            self.load().run(operands, stream, lend)
            if self._flags.any():
                raise_first(self._flags, self._faults)

    def plan(self) -> _native.Program:
        """It has kernels for its own GPU, or else for the simulator's, and explains its own."""
        return compile_source(self.program.text, open_device(self._kind, self._ordinal))

    def find_latest(self) -> list[Any] | None:
        """The layouts of the operands of its latest run, flags included."""
        return self._runner.list_latest() if self._runner else None

    def bind(self, layouts: Sequence[Any]) -> _native.Binding:
        return _native.Binding(self.load(), list(layouts))


@functools.lru_cache(maxsize=1024)
def share_executable(program: Program, ordinal: int, kind: str) -> Executable:
    """For a framework's op, which has nowhere to keep its own."""
    return Executable(program, ordinal, kind)


def make_lender(framework: Launching, device: Any) -> Callable[[int], object] | None:
    """It gives temporaries from the library's allocator."""
    if not framework.lends_memory:
        return None
    export = framework.get_result_exporter()
    return lambda count: export(framework.make_allocator(device, uint8, (count,))())
