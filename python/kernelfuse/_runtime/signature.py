"""A program's operands, as the compiler describes them."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from .._ir.dtypes import DTYPES, DType

#: MLIR's integers have no sign.
_TYPES = {each.mlir: each for each in DTYPES.values() if each.kind not in "uc"}
#: Sizes are not negative, so an op means the same with and without a sign. Where a size is
#: symbolic, a comparison becomes a guard of its tracer's.
_GROUPS: dict[str, Callable[..., Any]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "floordivsi divsi divui": operator.floordiv,
    "ceildivsi ceildivui": lambda a, b: (a + b - 1) // b if b > 0 else -(a // -b),
    "remsi remui": operator.mod,
    "minsi minui": min,
    "maxsi maxui": max,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": operator.lshift,
    "shrsi shrui": operator.rshift,
    "eq": operator.eq,
    "ne": operator.ne,
    "slt ult": operator.lt,
    "sle ule": operator.le,
    "sgt ugt": operator.gt,
    "sge uge": operator.ge,
    "select": lambda condition, a, b: a if condition else b,
    "index_cast index_castui extsi extui trunci": lambda a: a,
}
_OPS = {name: function for names, function in _GROUPS.items() for name in names.split()}


class Parameter(NamedTuple):
    #: Among all arguments, flags included.
    number: int
    dtype: DType
    #: None for a dynamic size.
    shape: tuple[int | None, ...]
    is_scalar: bool
    #: The number of the result that is written over it, or -1.
    alias: int
    is_unread: bool


class Result(NamedTuple):
    number: int
    dtype: DType
    shape: tuple[int | None, ...]
    #: For each dimension, the node that gives its size.
    sizes: tuple[int, ...]
    #: The places of arguments and of results, as docs/embedding.md explains them.
    varies: frozenset[int]
    within: frozenset[int]


class Signature:
    """Flags stand apart, and the places of the other operands close up."""

    def __init__(self, described: dict[str, Any], flags: Collection[int]) -> None:
        every = [
            Parameter(
                at, _TYPES[x["type"]], tuple(x["shape"]), x["scalar"], x["alias"], x["unread"]
            )
            for at, x in enumerate(described["arguments"])
        ]
        self.arguments = [x for x in every if x.number not in flags]
        self.flags = [x for x in every if x.number in flags]
        self._places = {x.number: at for at, x in enumerate(self.arguments)}
        hidden = {x.alias for x in self.flags}
        shown = {at: x for at, x in enumerate(described["results"]) if at not in hidden}
        places = {number: at for at, number in enumerate(shown)}
        self.results = [
            Result(
                number,
                _TYPES[x["type"]],
                tuple(x["shape"]),
                tuple(x["sizes"]),
                frozenset(self._places[at] for at in x["varies"]),
                frozenset(places[at] for at in x["within"]),
            )
            for number, x in shown.items()
        ]
        self._nodes = described["nodes"]

    def infer_shapes(self, arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Of the results. Each argument is a shape, or a scalar's value. Sizes may be symbolic."""
        values: list[Any] = []
        for name, *operands in self._nodes:
            if name == "constant":
                values.append(operands[0])
            elif name in ("size", "scalar"):
                given = (
                    arguments[self._places[operands[0]]] if operands[0] in self._places else (1,)
                )
                values.append(given[operands[1]] if name == "size" else given)
            else:
                values.append(_OPS[name](*(values[at] for at in operands)))
        return [tuple(values[at] for at in result.sizes) for result in self.results]
