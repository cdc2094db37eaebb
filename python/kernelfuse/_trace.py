"""Writes the text of one program while its function runs."""

import contextlib
import functools
import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import DType, float64
from ._errors import TraceError, find_caller
from ._frameworks import find_framework
from ._limits import MAX_RANK
from ._places import Place
from ._sizes import INDEX_OPS, Dim, Leaves, Number, Shape, Size, Sizes, Term

ACTIVE: ContextVar["Trace | None"] = ContextVar("kernelfuse.trace", default=None)


def current() -> "Trace":
    if trace := ACTIVE.get():
        return trace
    raise TraceError("this works only while a function is traced; put it under @kernelfuse.jit")


def with_fastmath(function: Callable[..., Any], fastmath: bool) -> Callable[..., Any]:
    """A function under `jit` keeps its own setting, whatever its caller's."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        with current().approximating(fastmath):
            return function(*arguments, **options)

    return call


@functools.lru_cache(maxsize=64)
def quote(text: str) -> str:
    plain = range(ord(" "), ord("~") + 1)
    escaped = (
        chr(b) if b in plain and b not in b'"%\\' else f"\\{b:02X}" for b in os.fsencode(text)
    )
    return f'"{"".join(escaped)}"'


def tensor_type(shape: Shape, dtype: DType) -> str:
    if len(shape) > MAX_RANK:
        raise TraceError(f"an array has {len(shape)} dimensions; merge some, to at most {MAX_RANK}")
    sizes = "".join("?x" if isinstance(size, Size) else f"{size}x" for size in shape)
    return f"tensor<{sizes}{dtype.mlir}>"


def literal(value: float, dtype: DType) -> str:
    """An integer that the type cannot hold wraps."""
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.rank == 1:
        half = 1 << (dtype.bits - 1)
        return str((int(value) + half) % (2 * half) - half)
    if math.isfinite(value):
        digits, _, exponent = repr(float(value)).partition("e")
        return digits + ("" if "." in digits else ".0") + (exponent and "e" + exponent)
    sign = 1 << (dtype.part.bits - 1)
    infinity = sign - (1 << dtype.fraction_bits)
    if math.isnan(value):
        return f"0x{infinity | 1 << (dtype.fraction_bits - 1):X}"
    return f"0x{infinity | (sign if value < 0 else 0):X}"


class Argument(NamedTuple):
    """One of the program's: a leaf, the value of a node, or the memory that some leaves share."""

    type: str
    leaf: int = -1
    node: int = -1
    group: tuple[int, ...] = ()

    def list_leaves(self) -> tuple[int, ...]:
        return self.group or (self.leaf,)


class Fault(NamedTuple):
    kind: type[TraceError]
    text: str
    place: tuple[str, int]
    #: The flag, after the kernel that may set it.
    result: str


#: The program computes these on Python's floats, so that the compiler sees how its scalars relate.
_FLOAT_OPS: dict[object, str] = {
    operator.add: "addf",
    operator.sub: "subf",
    operator.mul: "mulf",
    operator.truediv: "divf",
    operator.neg: "negf",
}
_MAX_FLOAT_DEPTH = 16
_NAMES = re.compile(r"%\w+")
_DEFINITIONS = re.compile(r"^ *(?:\^bb0\(.*|%[^=]*=)", re.MULTILINE)


def _read_stride(at: int, dimension: int, leaves: Leaves) -> int:
    owner = find_framework(leaves[at])
    assert owner
    return owner.get_strides(leaves[at])[dimension]


def _are_in_order(count: int, leaves: Leaves) -> bool:
    for x in leaves[:count]:
        if owner := find_framework(x):
            pairs = zip(x.shape, owner.get_strides(x), strict=True)
            steps = [abs(step) for size, step in pairs if size > 1 and step]
            if steps != sorted(steps, reverse=True):
                return False
    return True


@dataclass
class Step:
    """The step of a recurrence, while it is traced."""

    lines: list[str] = field(default_factory=list)
    #: Arrays that are to be checked for faults after the loop, each with the rest of its report.
    checks: list[tuple[Any, tuple[Any, ...]]] = field(default_factory=list)


class Trace:
    def __init__(self, place: Place, leaves: Leaves, *, locates: bool) -> None:
        self.rules, self.framework, self.sizes = place.rules, place.framework, Sizes()
        #: By name.
        self.arguments: dict[str, Argument] = {}
        self.faults: list[Fault] = []
        #: Gives the stand-in for a function that is called from outside all stand-ins.
        self.adopt: Callable[[Any], Any] = lambda function: function
        #: Counts assignments.
        self.writes = 0
        #: The values that the plain function may not have in row-major order, though all its
        #: arguments are.
        self.reordered: set[str] = set()
        #: Whether the library recorded gradients at the start, and at each of the ops since.
        self.was_tracking = place.framework.is_tracking()
        self.tracking: set[bool] = set()
        #: Whether one of our elementwise functions is at work, on types that it has settled.
        self.is_lifting = False
        #: Whether functions and divisions may be approximate.
        self.fastmath = False
        #: How many of the functions that are running will be differentiated.
        self.recordings = 0
        self.step: Step | None = None
        self._leaves = leaves
        self._floats: dict[int, str] = {}
        #: The lengths, in this call, of the axes that have been scanned.
        self.scanned: set[int] = set()
        self._locates = locates
        self._blocks: list[list[str]] = [[]]
        self._count = 0
        self._indices: dict[Term, str] = {}

    @property
    def in_body(self) -> bool:
        return self._blocks[-1] is not self.lines

    @property
    def lines(self) -> list[str]:
        """The ops on whole arrays: those of the program, or of the step that is being traced."""
        return self.step.lines if self.step else self._blocks[0]

    @contextlib.contextmanager
    def stepping(self) -> Iterator[Step]:
        with self.body() as lines:
            self.step = Step(lines)
            try:
                yield self.step
            finally:
                self.step = None

    @contextlib.contextmanager
    def outside_step(self) -> Iterator[None]:
        """For arrays that outlive the step in which they are first needed."""
        before = self.step, self._blocks
        if self.step:
            self.step, self._blocks = None, self._blocks[:1]
        try:
            yield
        finally:
            self.step, self._blocks = before

    def mix_along(self, *sizes: Dim) -> None:
        """Threads exchange a step's elements along these dimensions, so they must be static."""
        if self.step:
            self.sizes.pin(*sizes)

    @contextlib.contextmanager
    def approximating(self, fastmath: bool) -> Iterator[None]:
        before, self.fastmath = self.fastmath, fastmath
        try:
            yield
        finally:
            self.fastmath = before

    def new_name(self) -> str:
        self._count += 1
        return f"%{self._count - 1}"

    def locate(self, op: str) -> str:
        if not self._locates:
            return op
        file, line = find_caller()
        return f"{op} loc({quote(file)}:{line}:1)"

    def emit_many(self, count: int, op: str, *, outside: bool = False) -> list[str]:
        names = [self.new_name() for _ in range(count)]
        self._blocks[0 if outside else -1] += f"{', '.join(names)} = {self.locate(op)}".split("\n")
        self.tracking.add(self.framework.is_tracking())
        if self.reordered and not self.reordered.isdisjoint(_NAMES.findall(op)):
            self.reordered.update(names)
        return names

    def emit(self, op: str, *, outside: bool = False) -> str:
        return self.emit_many(1, op, outside=outside)[0]

    @contextlib.contextmanager
    def body(self) -> Iterator[list[str]]:
        """Collects the ops that are emitted meanwhile."""
        self._blocks.append([])
        try:
            yield self._blocks[-1]
        finally:
            self._blocks.pop()

    def rename_definitions(self, text: str) -> str:
        """A copy of some ops, which can stand in the scope of the originals."""
        defined = _NAMES.findall(" ".join(_DEFINITIONS.findall(text)))
        renamed = {name: self.new_name() for name in defined}
        return _NAMES.sub(lambda name: renamed.get(name[0], name[0]), text)

    def find_sources(self, names: Iterable[str]) -> set[str]:
        """These values, and all that they are computed from."""
        found, used = set(names), []
        for line in reversed(self.lines):
            used += _NAMES.findall(line)
            if line.startswith("%"):
                if not found.isdisjoint(_NAMES.findall(line.partition(" = ")[0])):
                    found.update(used)
                used = []
        return found

    def read(self, function: Callable[[Leaves], Any]) -> Any:
        return self.sizes.read(function, self._leaves)

    def read_strides(self, at: int) -> Shape:
        dimensions = range(len(self._leaves[at].shape))
        return tuple(self.read(functools.partial(_read_stride, at, d)) for d in dimensions)

    def are_arguments_in_order(self) -> bool:
        return bool(self.read(functools.partial(_are_in_order, len(self._leaves))))

    def declare_number(self, name: str, kind: type, *, leaf: int = -1, node: int = -1) -> str:
        type_ = "i64" if issubclass(kind, int | np.integer) else "f64"
        self.arguments[name] = Argument(type_, leaf, node)
        return name

    def number(self, x: Number, depth: int = 0) -> str:
        """Names a real one as an i64 or an f64, outside any body."""
        at = x.term[0]
        node = self.sizes.nodes[at]
        if isinstance(x, Size):
            return self.emit(f"arith.index_cast {self.index(x)} : index to i64", outside=True)
        if not node.function:
            return f"%arg{node.operands[0]}"
        if at not in self._floats:
            kinds = {type(x.hint if isinstance(x, Number) else x) for x in node.operands}
            is_plain = float in kinds and kinds <= {float, int} and node.function in _FLOAT_OPS
            if is_plain and depth < _MAX_FLOAT_DEPTH:
                operands = ", ".join(self._float(each, depth + 1) for each in node.operands)
                op = f"arith.{_FLOAT_OPS[node.function]} {operands} : f64"
                self._floats[at] = self.emit(op, outside=True)
            else:
                self._floats[at] = self.declare_number(f"%node{at}", node.kind, node=at)
        return self._floats[at]

    def _float(self, x: Any, depth: int) -> str:
        if not isinstance(x, Number):
            return self.emit(f"arith.constant {literal(float(x), float64)} : f64", outside=True)
        name = self.number(x, depth)
        return (
            self.emit(f"arith.sitofp {name} : i64 to f64", outside=True)
            if isinstance(x, Size)
            else name
        )

    def index(self, size: Dim) -> str:
        """Names it as an `index`, outside any body."""
        return self._index(size.term if isinstance(size, Size) else (-1, size))

    def mixed(self, sizes: Sequence[Dim]) -> str:
        """A list in brackets, in which constants stand as numbers."""
        return f"[{', '.join(self.index(s) if isinstance(s, Size) else str(s) for s in sizes)}]"

    def dynamic(self, shape: Shape) -> str:
        return ", ".join(self.index(size) for size in shape if isinstance(size, Size))

    def _index(self, term: Term) -> str:
        if term not in self._indices:
            number, offset = term
            if number < 0:
                name = self.emit(f"arith.constant {offset} : index", outside=True)
            elif offset:
                operands = f"{self._index((number, 0))}, {self._index((-1, offset))}"
                name = self.emit(f"arith.addi {operands} : index", outside=True)
            else:
                name = self._emit_node(number)
            self._indices[term] = name
        return self._indices[term]

    def _emit_node(self, wanted: int) -> str:
        # A sum over a long list is deeper than Python's stack.
        needed, pending = set(), [wanted]
        while pending:
            number = pending.pop()
            if number >= 0 and number not in needed and (number, 0) not in self._indices:
                needed.add(number)
                node = self.sizes.nodes[number]
                pending += node.list_inputs() if node.is_index_op else ()
        for number in sorted(needed):
            node = self.sizes.nodes[number]
            if node.is_index_op:
                operands = ", ".join(map(self.index, node.operands))
                op = f"arith.{INDEX_OPS[node.function]} {operands} : index"
            elif node.function or (name := f"%arg{node.operands[0]}") not in self.arguments:
                name = self.declare_number(f"%node{number}", int, node=number)
                op = f"arith.index_cast {name} : i64 to index"
            elif (dimension := node.operands[1]) < 0:
                op = f"arith.index_cast {name} : i64 to index"
            else:
                type_ = self.arguments[name].type
                op = f"tensor.dim {name}, {self._index((-1, dimension))} : {type_}"
            self._indices[number, 0] = self.emit(op, outside=True)
        return self._indices[wanted, 0]


def region(arguments: Sequence[str], lines: Sequence[str], last: str) -> str:
    indented = "".join(f"  {line}\n" for line in (*lines, last))
    return f"{{\n^bb0({', '.join(map(current().locate, arguments))}):\n{indented}}}"
