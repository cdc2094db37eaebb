"""Writes the text of one program while its function runs."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from ._dtypes import DType, Rules
from ._errors import TraceError, find_caller
from ._limits import MAX_RANK
from ._sizes import Dim, Shape, Size, Sizes, Term

ACTIVE: ContextVar["Trace | None"] = ContextVar("kernelfuse.trace", default=None)


def current() -> "Trace":
    if trace := ACTIVE.get():
        return trace
    raise TraceError("this works only while a function is traced; put it under @kernelfuse.jit")


def quote(text: str) -> str:
    plain = range(ord(" "), ord("~") + 1)
    escaped = (
        chr(b) if b in plain and b not in b'"\\' else f"\\{b:02X}" for b in os.fsencode(text)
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


class Trace:
    def __init__(self, rules: Rules, *, locates: bool) -> None:
        self.rules, self.sizes = rules, Sizes()
        #: For each leaf that the program takes, its name and its type.
        self.arguments: dict[int, tuple[str, str]] = {}
        #: The lengths, in this call, of the axes that have been scanned.
        self.scanned: set[int] = set()
        self._locates = locates
        self._blocks: list[list[str]] = [[]]
        self._count = 0
        self._indices: dict[Term, str] = {}

    @property
    def in_body(self) -> bool:
        return len(self._blocks) > 1

    @property
    def lines(self) -> list[str]:
        return self._blocks[0]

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
                kind, a, b = self.sizes.nodes[number]
                pending += () if kind == "symbol" else (a[0], b[0])
        for number in sorted(needed):
            kind, a, b = self.sizes.nodes[number]
            if kind != "symbol":
                op = f"arith.{kind} {self._index(a)}, {self._index(b)} : index"
            elif a[1] < 0:
                op = f"arith.index_cast {self.arguments[a[0]][0]} : i64 to index"
            else:
                name, type_ = self.arguments[a[0]]
                op = f"tensor.dim {name}, {self._index((-1, a[1]))} : {type_}"
            self._indices[number, 0] = self.emit(op, outside=True)
        return self._indices[wanted, 0]


def region(arguments: Sequence[str], lines: Sequence[str], last: str) -> str:
    indented = "".join(f"  {line}\n" for line in (*lines, last))
    return f"{{\n^bb0({', '.join(arguments)}):\n{indented}}}"
