"""Derivatives inside a trace. The function's ops become the body of kernel.vjp or kernel.jvp."""

from collections.abc import Callable, Sequence
from typing import Any

from .._ir.errors import TraceError
from .._ir.trees import flatten, flatten_like, unflatten
from .._tracing.array import Array, Operand
from .._tracing.emitting import as_tensor, emit_op, forbid_in_body, names, on_parts, retype, types
from .._tracing.mapping import own_types
from .._tracing.operands import as_array
from .._tracing.trace import current, region
from .casts import astype, conj


@own_types
def _stop(x: Array) -> Array:
    if x.dtype.kind not in "fc":
        return x
    parts = [current().emit(f"kernel.stop_gradient {part} : {x.type}") for part in x.parts]
    return Array(parts, x.dtype, weak=x.weak)


def stop_gradient(x: Any) -> Any:
    """Returns the values of `x`, which every derivative then treats as constants.

    `x` is an array, or a tuple, list or dict of arrays.

    >>> kf.grad(lambda x: (x * kf.stop_gradient(x)).sum())(np.array([2.0, 3.0]))
    array([2., 3.])
    """
    leaves, structure = flatten(x)
    return unflatten(structure, (_stop(each) if is_inexact(each) else each for each in leaves))


def is_inexact(x: Any) -> bool:
    return x is not None and not isinstance(x, str) and as_array(x).dtype.kind in "fc"


def match_seed(seed: Operand, like: Array, name: str) -> Array:
    x = as_tensor(astype(seed, like.dtype))
    if x.shape != like.shape:
        raise TraceError(f"a {name} has the shape {x.shape}; give that of its value, {like.shape}")
    return retype(x, like.shape)


def _rename(operand: Operand) -> Array:
    """What the function uses under the old name, as from its closure, is a constant to it."""
    x = as_tensor(operand)
    renamed = on_parts(x, x.shape, lambda part, type_: f"tensor.cast {part} : {type_} to {type_}")
    renamed.yields = x.yields or as_array(operand).weak
    return renamed


class Recording:
    """One call of a function, of which derivatives can be had."""

    def __init__(
        self, function: Callable[..., Any], primals: Sequence[Any], *, has_aux: bool = False
    ) -> None:
        forbid_in_body()
        trace = current()
        self._primals, self._structure = flatten(tuple(primals))
        self._inputs = {at: _rename(x) for at, x in enumerate(self._primals) if is_inexact(x)}
        if not self._inputs:
            raise TraceError("there is no float to differentiate by; cast an argument to one")
        start = len(trace.lines)
        given = (
            self._inputs[at].snapshot() if at in self._inputs else x
            for at, x in enumerate(self._primals)
        )
        trace.recordings += 1
        self.value = function(*unflatten(self._structure, given))
        trace.recordings -= 1
        if has_aux:
            if not isinstance(self.value, tuple | list) or len(self.value) != 2:
                raise TraceError("has_aux is set; return a pair of the value and the rest")
            self.value, self.aux = self.value
        self._results, self._result_structure = flatten(self.value)
        self._outputs = {
            at: as_tensor(y).snapshot() for at, y in enumerate(self._results) if is_inexact(y)
        }
        if not self._outputs:
            raise TraceError("the function gives no float, and so has no derivative; return one")
        self._lines = trace.lines[start:]

    def _derive(self, op: str, seeds: list[Array], like: dict[int, Array]) -> dict[int, Array]:
        trace = current()
        inputs, outputs = list(self._inputs.values()), list(self._outputs.values())
        declared = [f"{part}: {x.type}" for x in inputs for part in x.parts]
        last = trace.locate(f"kernel.yield {names(outputs)} : {types(outputs)}")
        body = trace.rename_definitions(region(declared, self._lines, last))
        head = f"kernel.{op} {names(inputs)} by({names(seeds)})"
        made = emit_op(head, [*inputs, *seeds], [(x.dtype, x.shape) for x in like.values()], body)
        return dict(zip(like, made, strict=True))

    def pull_back(self, cotangent: Any) -> Any:
        given = flatten_like(self._result_structure, cotangent, "the cotangent", "the result")
        # As in JAX, a complex cotangent is multiplied by the Jacobian, and not by its conjugate.
        seeds = [_conj(match_seed(given[at], y, "cotangent")) for at, y in self._outputs.items()]
        made = self._derive("vjp", seeds, self._inputs)
        leaves = (_conj(made[at]) if at in made else None for at in range(len(self._primals)))
        return unflatten(self._structure, leaves)

    def push_forward(self, tangents: Sequence[Any]) -> Any:
        given = flatten_like(self._structure, tangents, "tangents", "the primals")
        seeds = [match_seed(given[at], x, "tangent") for at, x in self._inputs.items()]
        made = self._derive("jvp", seeds, self._outputs)
        return unflatten(self._result_structure, map(made.get, range(len(self._results))))


def _conj(x: Array) -> Array:
    return conj(x) if x.dtype.kind == "c" else x
