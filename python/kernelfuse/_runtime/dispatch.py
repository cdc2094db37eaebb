"""Finds the program for a call among those that have been traced, and prepares the call."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._frameworks.base import Launching
from .._frameworks.devices import HOST_KIND, STREAM
from .._frameworks.known import FRAMEWORKS, find_framework
from .._frameworks.places import Place
from .._ir.errors import TraceError
from .._ir.sizes import Leaves
from .._tracing.inputs import choose_place, classify
from .._tracing.overlap import Overlaps
from .assembly import TracedProgram
from .calls import Call, Launch, OpCall, gather_arguments
from .executable import Executable
from .locks import Lock

#: For one kind of arguments, past which a function is refused rather than compiled again.
MAX_PROGRAMS = 64
#: How many kinds of arguments, and how many sets of shapes, one function remembers.
_MAX_REMEMBERED = 1024


class _Placed(NamedTuple):
    traced: TracedProgram
    place: Place
    executable: Executable


def _make_key(leaves: Leaves, overlaps: Overlaps) -> Hashable:
    parts: list[object] = [overlaps, HOST_KIND.get(), STREAM.get() is None]
    last = None
    for leaf in leaves:
        kind = type(leaf)
        if not (framework := FRAMEWORKS.get(kind) or find_framework(leaf)):
            parts.append(kind if isinstance(leaf, float | complex | np.inexact) else (kind, leaf))
            continue
        if framework is not last:
            last = framework
            parts.append(framework.get_mode())
        parts += kind, framework.describe(leaf)
    return tuple(parts)


def _remember(table: dict[Any, Any], key: object, value: Any) -> None:
    if len(table) >= _MAX_REMEMBERED:
        del table[next(iter(table))]
    table[key] = value


class Dispatcher:
    """The programs that take one flat list of leaves.

    With a place, it is a back end's: its calls all run there, and no tracer sees them.
    """

    def __init__(self, name: str, place: Place | None = None) -> None:
        self._name, self._place = name, place
        self._calls: dict[Hashable, Call] = {}
        self._programs: dict[Hashable, list[_Placed]] = {}
        self.lock = Lock()

    def count_programs(self) -> int:
        return sum(map(len, self._programs.values()))

    def find(self, leaves: Leaves, overlaps: Overlaps = ()) -> tuple[Call, list[Any]] | None:
        """With the values of its nodes. None if the function must be traced."""
        key = _make_key(leaves, overlaps)
        try:
            call = self._calls.get(key)
        except TypeError:
            # A symbolic size has no hash.
            call = key = None
        if call:
            if not (refresh := call.traced.refresh):
                return call, call.values
            if (values := refresh(leaves, call.values)) is not None:
                return call, values
        with self.lock.current:
            for each in self._programs.get((overlaps, *map(classify, leaves)), ()):
                if (
                    self._is_placed(each, leaves)
                    and (values := each.traced.evaluate(leaves)) is not None
                ):
                    call = self._prepare(each, leaves, values)
                    if key:
                        _remember(self._calls, key, call)
                    return call, values
        return None

    def _is_placed(self, known: _Placed, leaves: Leaves) -> bool:
        place = self._place.renew() if self._place else choose_place(leaves, known.traced.about)
        return (place or known.place.renew()) == known.place

    def add(
        self, traced: TracedProgram, place: Place, leaves: Leaves, overlaps: Overlaps = ()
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
            executable = Executable(traced.program, place.ordinal, place.kind)
            self._programs[kinds].append(_Placed(traced, place, executable))
            found = self.find(leaves, overlaps)
        assert found
        return found

    def _prepare(self, known: _Placed, leaves: Leaves, values: list[Any]) -> Call:
        traced, place, executable = known
        framework, written = place.framework, set(traced.list_written_leaves())
        is_carried = framework.is_intercepted() or not isinstance(framework, Launching)
        for at in (at for x in traced.arguments if x.node < 0 for at in x.list_leaves()):
            owner = find_framework(leaves[at])
            if owner and (cause := owner.check(leaves[at], written=at in written)):
                raise TraceError(f"{traced.about[at].name} of {self._name} {cause}")
        is_carried = is_carried or any(
            find_framework(x) is framework and framework.is_carried(x) for x in leaves
        )
        if is_carried and not self._place:
            arguments = gather_arguments(traced, leaves, values)
            if op := framework.load_integration().prepare(traced, place, arguments):
                return OpCall(traced, place, op, leaves, values)
        return Launch(traced, place, executable, leaves, values)
