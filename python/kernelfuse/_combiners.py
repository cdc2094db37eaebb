"""Combiners by name, and those that users write, whose states are unrolled into numbers."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import kernelfuse as kf

from ._array import Array, as_array
from ._components import from_objects, to_objects
from ._dtypes import DType
from ._emitting import trace_body
from ._errors import TraceError
from ._limits import MAX_STATE_WIDTH
from ._scalars import cast, result_type
from ._trees import Structure, flatten_like, unflatten

#: For each named combiner, the function that does the same, in this package and in NumPy.
FUNCTIONS = {
    "add": "add",
    "mul": "multiply",
    "min": "minimum",
    "max": "maximum",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "logaddexp": "logaddexp",
}
_OPERATORS = {
    operator.add: "add",
    operator.mul: "mul",
    operator.and_: "and",
    operator.or_: "or",
    operator.xor: "xor",
}


def find_name(combine: Any) -> str | None:
    for name, function in FUNCTIONS.items():
        if combine is getattr(kf, function) or combine is getattr(np, function) or combine == name:
            return name
    if not callable(combine):
        raise TraceError(
            f"there is no combiner {combine!r}; give a function, or one of {', '.join(FUNCTIONS)}"
        )
    return next((name for function, name in _OPERATORS.items() if combine is function), None)


def spell_name(name: str, dtype: DType) -> str:
    """The combiner of the kernel dialect."""
    if dtype.kind == "b":
        name = {"add": "or", "max": "or", "mul": "and", "min": "and"}.get(name, name)
    kinds = {"and": "biu", "or": "biu", "xor": "biu", "logaddexp": "f", "add": "iufc"}
    if dtype.kind not in kinds.get(name, "iuf"):
        raise TraceError(f"the combiner {name} does not take {dtype}; cast the array first")
    return "u" + name if dtype.kind == "u" and name in ("min", "max") else name


class NeedsComponents(TraceError):
    """A combiner took a number for a vector or a matrix, so its state has more dimensions."""

    def __init__(self, ndim: int) -> None:
        super().__init__(
            "the combiner indexes or multiplies a single number; give its arrays more dimensions "
            "after the axis, or set state_ndim"
        )
        self.ndim = ndim


@dataclass
class State:
    """What a combiner carries: a tree, in which each leaf is a number, a vector or a matrix."""

    structure: Structure
    shapes: list[tuple[int, ...]]
    dtypes: list[DType]

    def spread(self) -> list[DType]:
        """The type of each component."""
        return [d for d, s in zip(self.dtypes, self.shapes, strict=True) for _ in np.ndindex(s)]

    def _assemble(self, components: Sequence[Array]) -> Any:
        remaining, leaves = iter(components), []
        for shape in self.shapes:
            box = np.empty(shape, object)
            for at in np.ndindex(shape):
                box[at] = next(remaining)
            leaves.append(from_objects(box))
        return unflatten(self.structure, leaves)

    def trace(self, combine: Callable[[Any, Any], Any]) -> str:
        """The text of the body. A leaf's type widens to what the combiner gives for it."""
        while True:
            dtypes = self.spread()
            if (count := sum(dtype.part_count for dtype in dtypes)) > MAX_STATE_WIDTH:
                raise TraceError(
                    f"the state has {count} numbers, and the limit is {MAX_STATE_WIDTH}; make it "
                    "smaller, or set state_ndim"
                )
            body, _ = trace_body(dtypes * 2, lambda both: self._combine(combine, both))
            if self.spread() == dtypes:
                return body

    def _combine(self, combine: Callable[[Any, Any], Any], both: list[Array]) -> list[Array]:
        half = len(both) // 2
        result = combine(self._assemble(both[:half]), self._assemble(both[half:]))
        components = []
        for at, leaf in enumerate(flatten_like(self.structure, result, "the combiner's result")):
            if (box := to_objects(leaf)).shape != self.shapes[at]:
                raise TraceError(
                    f"the combiner gives the shape {box.shape} for a state of {self.shapes[at]}; "
                    "give back what it takes"
                )
            values = [as_array(each) for each in box.flat]
            if not all(each.is_scalar for each in values):
                raise TraceError("the combiner gives a whole array; make it part of the state")
            self.dtypes[at] = result_type(Array((), self.dtypes[at]), *values).wide
            components += [cast(each, self.dtypes[at]) for each in values]
        return components
