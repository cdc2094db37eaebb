"""Finds the program for a call among those that have been traced, and launches it."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._capture._outputs import Finished
from ._dtypes import uint8
from ._errors import TraceError
from ._faults import PAGES, place_flags, poll, raise_first
from ._frameworks import FRAMEWORKS, HOST, Allocator, find_framework
from ._inputs import choose_place, classify
from ._overlap import Overlaps, make_base
from ._places import SIMULATING, Place, compile_source, open_device
from ._program import TracedProgram
from ._sizes import Leaves, get_value
from ._trace import Argument

#: For one kind of arguments, past which a function is refused rather than compiled again.
MAX_PROGRAMS = 64
#: How many kinds of arguments, and how many sets of shapes, one function remembers.
_MAX_REMEMBERED = 1024


class Lock:
    """A child process gets a new one, as the thread that held it is not there to release it."""

    def __init__(self) -> None:
        self.current = threading.RLock()
        _LOCKS.add(self)


def _renew_locks() -> None:
    for lock in _LOCKS:
        lock.current = threading.RLock()


_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()
os.register_at_fork(after_in_child=_renew_locks)
_PLACING_FLAGS = Lock()


class Compiled:
    """A program for one place. It is compiled when it first runs."""

    def __init__(self, program: TracedProgram, place: Place) -> None:
        self.program, self.place, self.framework = program, place, place.framework
        self.export_result = self.framework.get_result_exporter()
        on_host = place.ordinal == HOST
        self.get_stream = int if on_host else self.framework.make_stream_getter(place.ordinal)
        #: Whether a run has ended when it returns, and can raise its own faults.
        self.checks_flags = bool(program.faults) and (on_host or self.framework.waits)
        self.runner: _native.Runner | None = None
        self._flags, self._lock = np.zeros(len(program.faults), np.int64), Lock()

    def allocate_temporaries(self, count: int) -> object:
        return self.export_result(
            self.framework.make_allocator(self.place.device, uint8, (count,))()
        )

    def load(self) -> _native.Runner:
        with self._lock.current:
            if not self.runner:
                device, faults = self.place.open(), self.program.faults
                program = compile_source(self.program.source, device)
                if faults and self.place.ordinal != HOST:
                    with _PLACING_FLAGS.current:
                        self._flags = place_flags(device, faults)
                self.runner = _native.Runner(program, device, self._flags)
        return self.runner

    def plan(self) -> _native.Program:
        """For its GPU, or for the simulator if it runs on the host."""
        on_host = self.place.ordinal == HOST
        device = open_device(_native.DeviceKind.SIM, HOST) if on_host else self.place.open()
        return compile_source(self.program.source, device)

    def explain(self, operands: list[object] | None = None) -> str:
        """For these operands, or else for those of its latest run."""
        return self.load().explain(self.plan(), operands).decode(errors="replace")

    def run_and_check(self, operands: list[object]) -> None:
        with self._lock.current:
            self.load().run(operands, self.get_stream(), self.allocate_temporaries, True)
            if self._flags.any():
                raise_first(self._flags, self.program.faults)


@dataclass(slots=True)
class Call:
    """All that follows from the leaves' types and shapes, and from the integers among them."""

    compiled: Compiled
    values: list[Any]
    #: For each argument of the program: its place among the leaves and then the values, and how
    #: to export that. Likewise for those that are written.
    exports: list[tuple[int, Callable[[Any], object]]]
    written: list[tuple[int, Callable[[Any], object]]]
    allocators: list[Allocator]
    #: Whether any argument is not a leaf.
    is_derived: bool

    def list_operands(self, leaves: Leaves, values: list[Any]) -> tuple[list[object], list[Any]]:
        """With the results, which are allocated here."""
        sources = [*leaves, *values, leaves] if self.is_derived else leaves
        operands = [export(sources[at]) for at, export in self.exports]
        results = [allocate() for allocate in self.allocators]
        operands += map(self.compiled.export_result, results)
        if self.written:
            operands += [export(sources[at]) for at, export in self.written]
        return operands, results

    def run(self, leaves: Leaves, values: list[Any], variables: Sequence[Any] = ()) -> Any:
        compiled = self.compiled
        program, framework = compiled.program, compiled.framework
        framework.before_run()
        if PAGES:
            poll()
        operands, results = self.list_operands(leaves, values)
        if self.written:
            framework.note_written([leaves[at] for x in program.written for at in x.list_leaves()])
        if compiled.checks_flags:
            compiled.run_and_check(operands)
        elif results or self.written or program.faults:
            (compiled.runner or compiled.load()).run(
                operands, compiled.get_stream(), compiled.allocate_temporaries, framework.waits
            )
        if program.finish:
            return program.finish(Finished(results, leaves, values, variables))
        return results[0]


def _describe_other(leaf: Any) -> object:
    if framework := find_framework(leaf):
        return type(leaf), framework.describe(leaf)
    return type(leaf) if isinstance(leaf, float | complex | np.inexact) else (type(leaf), leaf)


def _remember(table: dict[Any, Any], key: object, value: Any) -> None:
    if len(table) >= _MAX_REMEMBERED:
        del table[next(iter(table))]
    table[key] = value


def _export_integer(value: Any) -> int:
    """Its low 64 bits."""
    return (int(value) + (1 << 63)) % (1 << 64) - (1 << 63)


class Dispatcher:
    """The programs that take one flat list of leaves."""

    def __init__(self, name: str, place: Place | None = None) -> None:
        self._name, self._place = name, place
        self._calls: dict[Hashable, Call] = {}
        self._programs: dict[Hashable, list[Compiled]] = {}
        self.lock = Lock()

    def count_programs(self) -> int:
        return sum(map(len, self._programs.values()))

    def _make_key(self, leaves: Leaves, overlaps: Overlaps) -> Hashable:
        parts: list[object] = [overlaps, SIMULATING.get()]
        for leaf in leaves:
            framework = FRAMEWORKS.get(type(leaf))
            parts.append(
                (type(leaf), framework.describe(leaf)) if framework else _describe_other(leaf)
            )
        return tuple(parts)

    def find(self, leaves: Leaves, overlaps: Overlaps = ()) -> tuple[Call, list[Any]] | None:
        """With the values of its nodes. None if the function must be traced."""
        if call := self._calls.get(key := self._make_key(leaves, overlaps)):
            if not (refresh := call.compiled.program.refresh):
                return call, call.values
            if (values := refresh(leaves, call.values)) is not None:
                return call, values
        with self.lock.current:
            for compiled in self._programs.get((overlaps, *map(classify, leaves)), ()):
                if (
                    self._is_placed(compiled, leaves)
                    and (values := compiled.program.evaluate(leaves)) is not None
                ):
                    _remember(self._calls, key, call := self._prepare(compiled, leaves, values))
                    return call, values
        return None

    def _is_placed(self, compiled: Compiled, leaves: Leaves) -> bool:
        place = self._place.renew() if self._place else choose_place(leaves, compiled.program.about)
        return (place or compiled.place.renew()) == compiled.place

    def add(
        self, program: TracedProgram, place: Place, leaves: Leaves, overlaps: Overlaps = ()
    ) -> tuple[Call, list[Any]]:
        """For a program that has just been traced on these leaves."""
        with self.lock.current:
            if (kinds := (overlaps, *map(classify, leaves))) not in self._programs:
                _remember(self._programs, kinds, [])
            if len(self._programs[kinds]) >= MAX_PROGRAMS:
                raise TraceError(
                    f"{self._name} has been compiled for {MAX_PROGRAMS} sets of sizes and numbers, "
                    "as it asks for their values; use x.shape[0] for len(x), kernelfuse.zeros and "
                    "its kin for NumPy's, and none of them in range(), int(), math or text"
                )
            self._programs[kinds].append(compiled := Compiled(program, place))
            values = program.evaluate(leaves)
            assert values is not None
            call = self._prepare(compiled, leaves, values)
            _remember(self._calls, self._make_key(leaves, overlaps), call)
        return call, values

    def _prepare(self, compiled: Compiled, leaves: Leaves, values: list[Any]) -> Call:
        program, place = compiled.program, compiled.place
        written = {at for each in program.written for at in each.list_leaves()}

        def find_export(argument: Argument) -> tuple[int, Callable[[Any], object]]:
            at = argument.leaf
            if argument.node >= 0 or not (owner := find_framework(leaves[at])):
                at = at if argument.node < 0 else len(leaves) + argument.node
                return at, float if argument.type == "f64" else _export_integer
            for each in argument.list_leaves():
                cause = owner.check_gradient(leaves[each]) if program.tracks_gradients else None
                if cause := cause or owner.check(leaves[each], written=each in written):
                    raise TraceError(f"{program.about[each].name} of {self._name} {cause}")
            if group := argument.group:
                return -1, lambda leaves: owner.export(make_base(group, leaves))
            return at, owner.export

        allocate = functools.partial(place.framework.make_allocator, place.device)
        return Call(
            compiled,
            values,
            list(map(find_export, program.arguments)),
            list(map(find_export, program.written)),
            [
                allocate(dtype, tuple(get_value(n, values) for n in shape), is_weak=is_weak)
                for dtype, shape, is_weak in program.results
            ],
            any(each.node >= 0 or each.group for each in program.arguments),
        )
