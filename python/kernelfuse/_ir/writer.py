"""Writes the text of one program."""

import contextlib
import functools
import math
import operator
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .dtypes import DType, float64
from .errors import TraceError, find_caller
from .limits import MAX_OPERATIONS, MAX_RANK
from .sizes import INDEX_OPS, Dim, Number, Shape, Size, Sizes, Term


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

    @property
    def is_scalar(self) -> bool:
        return self.type in ("i64", "f64")

    def list_leaves(self) -> tuple[int, ...]:
        return self.group or (self.leaf,)


#: A flag is the value at fault with these bits flipped, so that 0 can mean none.
FLAG_MARK = 0x5BD1E995_9E3779B9


class Fault(NamedTuple):
    """What to raise if a flag is set."""

    kind: type[TraceError]
    text: str
    place: tuple[str, int]


#: The program computes these on Python's floats, so that the compiler sees how its scalars relate.
_FLOAT_OPS: dict[object, str] = {
    operator.add: "addf",
    operator.sub: "subf",
    operator.mul: "mulf",
    operator.truediv: "divf",
    operator.neg: "negf",
}
_MAX_FLOAT_DEPTH = 16
NAMES = re.compile(r"%\w+")
_DEFINITIONS = re.compile(r"^ *(?:\^bb0\(.*|%[^=]*=)", re.MULTILINE)


@dataclass
class Step:
    """The step of a recurrence, while it is traced."""

    lines: list[str] = field(default_factory=list)
    #: Arrays that are to be checked for faults after the loop, each with the rest of its report.
    checks: list[tuple[Any, tuple[Any, ...]]] = field(default_factory=list)
    #: All by which it could tell an array from a broadcast one: each axis, from the last, along
    #: which it mixes, with its size, and each shape that it reads.
    uses_of_shapes: list[tuple[int, ...]] = field(default_factory=list)


class Writer:
    def __init__(self, *, locates: bool) -> None:
        self.sizes = Sizes()
        #: By name.
        self.arguments: dict[str, Argument] = {}
        #: Each with its flag, after the op that may set it.
        self.faults: list[tuple[Fault, str]] = []
        #: By name, the text of the functions that the program calls.
        self.callees: dict[str, str] = {}
        self.step: Step | None = None
        self._floats: dict[int, str] = {}
        self._locates = locates
        self._blocks: list[list[str]] = [[]]
        self._count = self.operations = 0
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

    def new_name(self) -> str:
        self._count += 1
        return f"%{self._count - 1}"

    def require_room(self, further: int) -> None:
        if self.operations + further > MAX_OPERATIONS:
            raise TraceError(
                f"the function needs more than the limit of {MAX_OPERATIONS:,} operations; work on "
                "whole arrays, as in x.sum() for sum(x), or write the loop with kernelfuse.recur"
            )

    def locate(self, op: str) -> str:
        if not self._locates:
            return op
        file, line = find_caller()
        return f"{op} loc({quote(file)}:{line}:1)"

    def emit_many(self, count: int, op: str, *, outside: bool = False) -> list[str]:
        self.operations += 1
        self.require_room(0)
        names = [self.new_name() for _ in range(count)]
        self._blocks[0 if outside else -1] += f"{', '.join(names)} = {self.locate(op)}".split("\n")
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
        defined = NAMES.findall(" ".join(_DEFINITIONS.findall(text)))
        renamed = {name: self.new_name() for name in defined}
        return NAMES.sub(lambda name: renamed.get(name[0], name[0]), text)

    def find_sources(self, names: Iterable[str]) -> set[str]:
        """These values, and all that they are computed from."""
        found, used = set(names), []
        for line in reversed(self.lines):
            used += NAMES.findall(line)
            if line.startswith("%"):
                if not found.isdisjoint(NAMES.findall(line.partition(" = ")[0])):
                    found.update(used)
                used = []
        return found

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
