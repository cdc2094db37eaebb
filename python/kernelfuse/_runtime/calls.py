"""One kind of call, prepared: a launch on the caller's memory, or an op of its framework."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from .. import _native
from .._frameworks.base import Exporter, Launching
from .._frameworks.devices import STREAM
from .._frameworks.known import find_framework, get_owner
from .._frameworks.places import Place
from .._ir.errors import Error
from .._ir.sizes import Leaves, get_example, get_value, is_symbolic
from .._ir.writer import Argument
from .._tracing.capture.outputs import Finished
from .._tracing.overlap import make_base
from .assembly import TracedProgram
from .executable import Executable, make_lender, share_executable
from .program import Program


def _export_integer(value: Any) -> Any:
    """Its low 64 bits."""
    return value if is_symbolic(value) else (int(value) + (1 << 63)) % (1 << 64) - (1 << 63)


def _export_number(argument: Argument) -> Exporter:
    return float if argument.type == "f64" else _export_integer


def gather_arguments(traced: TracedProgram, leaves: Leaves, values: Sequence[Any]) -> list[Any]:
    """Python's numbers for the scalars, and the caller's tensors for the rest."""
    found = []
    for x in traced.arguments:
        if x.group:
            found.append(make_base(x.group, leaves))
        else:
            value = values[x.node] if x.node >= 0 else leaves[x.leaf]
            found.append(_export_number(x)(value) if x.is_scalar else value)
    return found


def _lay_out(x: Any) -> Any:
    if not (owner := find_framework(x)):
        return get_example(x)
    shape, strides = ([*map(get_example, each)] for each in (x.shape, owner.get_strides(x)))
    if "complex" in str(x.dtype):
        shape, strides = [*shape, 2], [*(2 * step for step in strides), 1]
    return tuple(shape), tuple(strides), 0


class Call(ABC):
    """All that follows from the leaves' types and shapes, and from the integers among them."""

    #: What it launches. If a gradient is recorded, that also gives what is worth keeping.
    executable: Executable

    def __init__(self, traced: TracedProgram, values: list[Any]) -> None:
        self.traced, self.values = traced, values

    @abstractmethod
    def compute(self, leaves: Leaves, values: list[Any]) -> Sequence[Any]:
        """Gives the results, and changes the leaves that are written."""

    def run(self, leaves: Leaves, values: list[Any], variables: Sequence[Any] = ()) -> Any:
        results = self.compute(leaves, values)
        if finish := self.traced.finish:
            return finish(Finished(results, leaves, values, variables))
        return results[0]

    def lay_out(self, leaves: Leaves, values: list[Any]) -> list[Any]:
        """The layouts of the program's arguments, for aligned memory."""
        arguments = gather_arguments(self.traced, leaves, values)
        return self.executable.program.add_flags([*map(_lay_out, arguments)])

    def find_latest(self) -> list[Any] | None:
        """The same, for its latest run."""
        return self.executable.find_latest()

    def explain(self, layouts: list[Any] | None = None) -> str:
        plan, layouts = self.executable.plan(), layouts or self.find_latest()
        return plan.emit(_native.OutputKind.EXPLANATION, layouts).decode(errors="replace")

    def count_launches(self) -> int:
        layouts = self.find_latest()
        return 0 if layouts is None else len(self.executable.bind(layouts).list_launches())


class Launch(Call):
    def __init__(
        self,
        traced: TracedProgram,
        place: Place,
        executable: Executable,
        leaves: Leaves,
        values: list[Any],
    ) -> None:
        super().__init__(traced, values)
        framework, self.executable = place.framework, executable
        assert isinstance(framework, Launching)
        on_host = place.ordinal < 0
        if not (on_host or framework.takes_any_stream or STREAM.get() is None):
            raise Error(
                f"{framework.name} allocates for its own current stream, which use_stream does "
                "not change; set that stream instead"
            )
        self._get_stream = int if on_host else framework.make_stream_getter(place.ordinal)
        self._lend = make_lender(framework, place.device)
        self._export_result = framework.get_result_exporter()
        #: For each argument of the program: its place among the leaves and then the values, and
        #: how to export that. Likewise for those that are written.
        self.exports = [self._find_export(x, leaves) for x in traced.arguments]
        self._written = [self._find_export(x, leaves) for x, _ in traced.written]
        self._changed: dict[Any, list[int]] = {}
        for at in traced.list_written_leaves():
            self._changed.setdefault(get_owner(leaves[at]), []).append(at)
        self._is_derived = any(each.node >= 0 or each.group for each in traced.arguments)
        self._allocators = [
            framework.make_allocator(
                place.device, x.dtype, tuple(get_value(n, values) for n in x.shape)
            )
            for x in traced.results
        ]

    def _find_export(self, x: Argument, leaves: Leaves) -> tuple[int, Exporter]:
        if x.is_scalar:
            return x.leaf if x.node < 0 else len(leaves) + x.node, _export_number(x)
        owner = get_owner(leaves[x.leaf])
        assert isinstance(owner, Launching)
        export = owner.make_exporter(self._get_stream)
        if group := x.group:
            return -1, lambda leaves: export(make_base(group, leaves))
        return x.leaf, export

    def compute(self, leaves: Leaves, values: list[Any]) -> Sequence[Any]:
        sources = [*leaves, *values, leaves] if self._is_derived else leaves
        operands = [export(sources[at]) for at, export in self.exports]
        results = [allocate() for allocate in self._allocators]
        operands += map(self._export_result, results)
        if self._written:
            operands += [export(sources[at]) for at, export in self._written]
            for owner, places in self._changed.items():
                owner.note_written([leaves[at] for at in places])
        elif not (results or self.traced.program.faults):
            return results
        self.executable.run(operands, self._get_stream(), self._lend)
        return results


class Op(Protocol):
    """What a framework's integration gives from `prepare(traced, place, arguments)`.

    It may give None instead, if a plain launch will do.
    """

    #: The first that it runs.
    program: Program

    def __call__(self, arguments: list[Any], /) -> Sequence[Any]: ...


class OpCall(Call):
    def __init__(
        self, traced: TracedProgram, place: Place, op: Op, leaves: Leaves, values: list[Any]
    ) -> None:
        super().__init__(traced, values)
        self._op = op
        self.executable = share_executable(op.program, place.ordinal, place.kind)
        self._layouts = self.lay_out(leaves, values)

    def compute(self, leaves: Leaves, values: list[Any]) -> Sequence[Any]:
        return self._op(gather_arguments(self.traced, leaves, values))

    def find_latest(self) -> list[Any] | None:
        return super().find_latest() or self._layouts
