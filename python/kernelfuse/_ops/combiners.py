"""The combiners that have names in the kernel dialect."""

import builtins
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir.dtypes import DType
from .._ir.errors import TraceError
from .._ir.operators import ops


@dataclass(frozen=True)
class Combiner:
    name: str
    #: The function that does the same, in this package and in NumPy.
    function: str
    #: The kinds of types that it takes, besides booleans.
    kinds: str
    #: The combiner that it is on booleans, if it takes them.
    on_booleans: str | None = None
    operator: Callable[[Any, Any], Any] | None = None
    #: Whether it gives one of its operands. It then minds their sign, and never rounds.
    selects: bool = False

    def spell(self, dtype: DType) -> str:
        """Its name in the kernel dialect, for this type."""
        if dtype.kind == "b" and self.on_booleans:
            return self.on_booleans
        if dtype.kind not in self.kinds:
            raise TraceError(
                f"the combiner {self.name} does not take {dtype}; cast the array first"
            )
        return "u" + self.name if self.selects and dtype.kind == "u" else self.name

    def can_scatter(self, dtype: DType) -> bool:
        return dtype.rank < 2 or self.selects or self.name == "add"

    def __call__(self, a: Any, b: Any) -> Any:
        return getattr(ops, self.function)(a, b)


COMBINERS = {
    each.name: each
    for each in (
        Combiner("add", "add", "iufc", "or", operator.add),
        Combiner("mul", "multiply", "iuf", "and", operator.mul),
        Combiner("min", "minimum", "iuf", "and", selects=True),
        Combiner("max", "maximum", "iuf", "or", selects=True),
        Combiner("and", "bitwise_and", "iu", "and", operator.and_),
        Combiner("or", "bitwise_or", "iu", "or", operator.or_),
        Combiner("xor", "bitwise_xor", "iu", "xor", operator.xor),
        Combiner("logaddexp", "logaddexp", "f"),
    )
}

#: Reductions that are easily taken for combiners, and the names that are meant.
_MISTAKEN = {"max": "max", "min": "min", "sum": "add", "prod": "mul", "any": "or", "all": "and"}


def find_combiner(combine: Any) -> Combiner | None:
    """None for a function that must be traced."""
    if isinstance(combine, str) and combine in COMBINERS:
        return COMBINERS[combine]
    if not callable(combine):
        raise TraceError(
            f"there is no combiner {combine!r}; give a function, or one of {', '.join(COMBINERS)}"
        )
    for name, meant in _MISTAKEN.items():
        if any(combine is getattr(module, name, None) for module in (builtins, np, ops)):
            raise TraceError(f'the function {name} is no combiner; give the name "{meant}"')
    for each in COMBINERS.values():
        spellings = each.operator, getattr(ops, each.function), getattr(np, each.function)
        if any(combine is spelling for spelling in spellings):
            return each
    return None
