"""Finds or makes the program for a call, and launches it."""

import functools
import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._dtypes import find_dtype, int64, uint8
from ._errors import TraceError
from ._frameworks import FRAMEWORKS, HOST, Allocator, Framework, find_framework
from ._places import SIMULATING, Place, compile_source
from ._program import Constant, Given, Kind, Made, Tensor, TracedProgram, trace_program
from ._sizes import Size, Symbol, Term, get_term
from ._trees import unflatten

#: For one kind of arguments, past which a function is refused rather than compiled again.
MAX_PROGRAMS = 64
#: How many kinds of arguments, and how many sets of shapes, one function remembers.
_MAX_REMEMBERED = 1024

_BUFFERS = (bytes, bytearray, memoryview)
_WRAP_BUFFER = "pass bytes as numpy.frombuffer(data, numpy.uint8)"


class Compiled:
    """A program for one place. It is compiled when it first runs."""

    def __init__(self, program: TracedProgram, place: Place) -> None:
        self.program, self.place = program, place
        framework = place.framework
        self.export_result = framework.get_result_exporter()
        self.get_stream = (
            int if place.ordinal == HOST else framework.make_stream_getter(place.ordinal)
        )

    def allocate_temporaries(self, count: int) -> object:
        allocate = self.place.framework.make_allocator(self.place.device, uint8, (count,))
        return self.export_result(allocate())

    @functools.cached_property
    def runner(self) -> _native.Runner:
        device = self.place.open()
        return _native.Runner(compile_source(self.program.source, device), device)


class Call(NamedTuple):
    """All that follows from the arguments' types and shapes."""

    compiled: Compiled
    #: For each argument of the program, its leaf and how to export that.
    exports: list[tuple[int, Callable[[Any], object]]]
    allocators: list[Allocator]
    returned: list[Any]

    def run(self, leaves: Sequence[Any]) -> Any:
        compiled, exports, allocators, returned = self
        program, framework = compiled.program, compiled.place.framework
        operands = [export(leaves[at]) for at, export in exports]
        results = [allocate() for allocate in allocators]
        operands += map(compiled.export_result, results)
        if program.written:
            written = [leaves[at] for at in program.written]
            framework.note_written(written)
            operands += map(framework.export, written)
        if results or program.written:
            compiled.runner.run(operands, compiled.get_stream(), compiled.allocate_temporaries)
            if framework.waits:
                compiled.place.open().synchronize()
        if program.structure is None and results:
            return results[0]
        sources = {Made: results, Given: leaves}
        values = (sources[type(x)][x.number] if type(x) in sources else x for x in returned)
        return unflatten(program.structure, values)


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, int | float | np.integer | np.floating) and not isinstance(leaf, bool)


def _describe_other(leaf: Any) -> object:
    if framework := find_framework(leaf):
        return type(leaf), framework.describe(leaf)
    return float if isinstance(leaf, float | np.floating) else (type(leaf), leaf)


def _remember(table: dict[Any, Any], key: object, value: Any) -> None:
    if len(table) >= _MAX_REMEMBERED:
        del table[next(iter(table))]
    table[key] = value


class Dispatcher:
    """Calls a function of a flat list of leaves. A `context` tells it how they were nested."""

    def __init__(
        self,
        function: Callable[[Any, list[Any]], Any],
        name: str,
        *,
        name_leaf: Callable[[Any, int], str] = lambda _, at: f"argument {at}",
        pinned: Collection[Symbol] = (),
        default: tuple[Framework, Any] | None = None,
        locates: bool = True,
    ) -> None:
        self._function, self._name, self._name_leaf = function, name, name_leaf
        self._pinned, self._default, self._locates = pinned, default, locates
        self._calls: dict[Hashable, Call] = {}
        self._programs: dict[object, list[Compiled]] = {}
        self._lock = threading.RLock()

    def count_programs(self) -> int:
        return sum(map(len, self._programs.values()))

    def find(self, context: Hashable, leaves: Sequence[Any]) -> Call:
        parts = [context, SIMULATING.get()]
        for leaf in leaves:
            framework = FRAMEWORKS.get(type(leaf))
            parts.append(
                (type(leaf), framework.describe(leaf)) if framework else _describe_other(leaf)
            )
        try:
            return self._calls[key := tuple(parts)]
        except (KeyError, TypeError, ValueError):
            pass
        with self._lock:
            call = self._prepare(context, leaves)
            _remember(self._calls, key, call)
        return call

    def _refuse(self, context: Any, at: int, cause: str) -> TraceError:
        return TraceError(f"{self._name_leaf(context, at)} of {self._name} {cause}")

    def _find_place(self, context: Any, leaves: Sequence[Any]) -> Place:
        for at, leaf in enumerate(leaves):
            if hasattr(type(leaf), "__dlpack__") and not find_framework(leaf):
                cause = f"is a {type(leaf).__name__}, of a library that cannot allocate results"
                remedy = "wrap it with from_dlpack of NumPy, PyTorch, CuPy or JAX"
                raise self._refuse(context, at, f"{cause} here; {remedy}")
        owners = ((at, find_framework(leaf), leaf) for at, leaf in enumerate(leaves))
        places = [(at, owner, owner.get_device(leaf)) for at, owner, leaf in owners if owner]
        # A single number in host memory goes with any device.
        places.sort(
            key=lambda each: not leaves[each[0]].shape and each[1].get_ordinal(each[2]) == HOST
        )
        if not places and not self._default:
            has_text = any(isinstance(leaf, _BUFFERS) for leaf in leaves)
            remedy = _WRAP_BUFFER if has_text else "pass one"
            raise TraceError(f"{self._name} has no tensor argument to tell where it runs; {remedy}")
        framework, device = self._default or places[0][1:]
        ordinal = framework.get_ordinal(device)
        for at, owner, own in places:
            own_ordinal = owner.get_ordinal(own)
            is_scalar = own_ordinal == HOST and not leaves[at].shape
            if not is_scalar and (owner is not framework or own_ordinal != ordinal):
                cause = f"is {owner.name}'s on {own}, and another is {framework.name}'s on {device}"
                raise self._refuse(context, at, f"{cause}; give all from one library and device")
        return Place(framework, device, SIMULATING.get() and ordinal == HOST)

    def _classify(self, context: Any, at: int, leaf: Any, place: Place) -> Kind:
        if owner := find_framework(leaf):
            if not (dtype := find_dtype(leaf.dtype)):
                is_text = getattr(leaf.dtype, "kind", None) == "S"
                remedy = "pass its .view(numpy.uint8)" if is_text else "cast it to another"
                raise self._refuse(context, at, f"has the type {leaf.dtype}; {remedy}")
            is_scalar = owner.get_ordinal(owner.get_device(leaf)) != place.ordinal
            if is_scalar and dtype.kind == "c":
                raise self._refuse(
                    context, at, f"is complex and on the host; move it to {place.device}"
                )
            return Tensor(dtype, tuple(min(size, 2) for size in leaf.shape), is_scalar)
        if _is_number(leaf) and (isinstance(leaf, float | np.floating) or int64.holds(int(leaf))):
            return float if isinstance(leaf, float | np.floating) else int
        try:
            hash(leaf)
        except (TypeError, ValueError):
            is_buffer = isinstance(leaf, _BUFFERS)
            remedy = _WRAP_BUFFER if is_buffer else "give tensors, numbers or hashable constants"
            raise self._refuse(context, at, f"is a {type(leaf).__name__}; {remedy}") from None
        return Constant(type(leaf), leaf)

    def _select(
        self, context: Hashable, leaves: Sequence[Any], kinds: tuple[Kind, ...], place: Place
    ) -> tuple[Compiled, Callable[[Term], int]]:
        rules = place.framework.get_rules()
        if (key := (context, kinds, place, rules)) not in self._programs:
            _remember(self._programs, key, [])
        known = self._programs[key]
        for compiled in known:
            if evaluate := compiled.program.sizes.evaluate(leaves):
                return compiled, evaluate
        if len(known) >= MAX_PROGRAMS:
            raise TraceError(
                f"{self._name} has been compiled for {MAX_PROGRAMS} sets of sizes, as it asks for "
                "their values; use x.shape[0] for len(x), kernelfuse.zeros and its kin for "
                "NumPy's, and no size in range(), int() or math"
            )
        function = functools.partial(self._function, context)
        program = trace_program(
            function, self._name, kinds, leaves, rules, self._pinned, locates=self._locates
        )
        known.append(Compiled(program, place))
        return self._select(context, leaves, kinds, place)

    def _prepare(self, context: Hashable, leaves: Sequence[Any]) -> Call:
        place = self._find_place(context, leaves)
        kinds = tuple(self._classify(context, at, leaf, place) for at, leaf in enumerate(leaves))
        compiled, evaluate = self._select(context, leaves, kinds, place)
        program, written = compiled.program, set(compiled.program.written)
        exports: list[tuple[int, Callable[[Any], object]]] = []
        for at in program.arguments:
            owner = find_framework(leaves[at])
            if owner and (cause := owner.check(leaves[at], written=at in written)):
                raise self._refuse(context, at, cause)
            exports.append((at, owner.export if owner else float if kinds[at] is float else int))
        allocators = [
            place.framework.make_allocator(
                place.device, dtype, tuple(evaluate(get_term(size)) for size in shape)
            )
            for dtype, shape in program.results
        ]
        returned = [evaluate(x.term) if isinstance(x, Size) else x for x in program.returned]
        return Call(compiled, exports, allocators, returned)
