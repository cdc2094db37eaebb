"""Traces a function, for one kind of arguments, into the text of a program."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._array import Array
from ._dtypes import DType, Rules, float64, int64
from ._emitting import as_tensor
from ._errors import TraceError
from ._scalars import join_complex, split_complex
from ._sizes import Shape, Size, Sizes, Symbol, get_term, read_symbol
from ._trace import ACTIVE, Trace, quote, tensor_type
from ._trees import Structure, flatten
from ._views import stack


class Tensor(NamedTuple):
    """An argument, as far as all calls of one program agree on it."""

    dtype: DType
    #: Each 0 or 1 where it is that, and else 2.
    sizes: tuple[int, ...]
    #: A single number in host memory, beside tensors on a GPU.
    is_scalar: bool


class Constant(NamedTuple):
    kind: type
    value: Any


#: What is known of each leaf among the arguments. Python's numbers are known by their type.
Kind = Tensor | Constant | type[int] | type[float]


class Made(NamedTuple):
    """Among the leaves that a function returns: the program's result of this number."""

    number: int


class Given(NamedTuple):
    """Or the argument's leaf of this number."""

    number: int


@dataclass
class TracedProgram:
    source: str
    sizes: Sizes
    #: The leaves that are its arguments, and those that are also its last results.
    arguments: list[int]
    written: list[int]
    results: list[tuple[DType, Shape]]
    structure: Structure
    returned: list[Any]


def _declare(
    trace: Trace, number: int, kind: Kind, leaves: Sequence[Any], pinned: Collection[Symbol]
) -> Any:
    """What the function gets for one leaf."""
    if isinstance(kind, Constant):
        return leaves[number]
    name = f"%arg{number}"

    def size(dimension: int, known: bool = False) -> int | Size:
        value = read_symbol(leaves, symbol := (number, dimension))
        return value if known or symbol in pinned else trace.sizes.add_symbol(symbol, value)

    if not isinstance(kind, Tensor):
        trace.arguments[number] = name, (float64 if kind is float else int64).mlir
        return Array([name], float64, weak=True) if kind is float else size(-1)
    if kind.is_scalar:
        trace.arguments[number] = name, kind.dtype.mlir
        return Array([name], kind.dtype)
    shape = tuple(size(at, known < 2) for at, known in enumerate(kind.sizes))
    is_complex = kind.dtype.kind == "c"
    stored = Array([name], kind.dtype.part, shape + (2,) * is_complex)
    trace.arguments[number] = name, stored.type
    return join_complex(stored[..., 0], stored[..., 1]) if is_complex else stored


def _store(x: Array) -> Array:
    return stack(split_complex(x), -1) if x.dtype.kind == "c" else x


def _trace_once(
    function: Callable[[list[Any]], Any],
    name: str,
    kinds: Sequence[Kind],
    leaves: Sequence[Any],
    trace: Trace,
    pinned: Collection[Symbol],
) -> TracedProgram:
    inputs = [_declare(trace, at, kind, leaves, pinned) for at, kind in enumerate(kinds)]
    outputs, structure = flatten(function(inputs))
    tensors = {id(x): at for at, x in enumerate(inputs) if isinstance(x, Array) and not x.is_scalar}
    written = [at for at in tensors.values() if inputs[at].version]
    made: list[Array] = []
    returned: list[Any] = []
    for output in outputs:
        if id(output) in tensors:
            returned.append(Given(tensors[id(output)]))
        elif isinstance(output, Array) or hasattr(output, "shape"):
            returned.append(Made(len(made)))
            made.append(as_tensor(output))
        else:
            returned.append(output)
    stored = [_store(each) for each in made + [inputs[at] for at in written]]

    aliases = {at: f" {{kernel.alias = {n}}}" for n, at in enumerate(written, len(made))}
    declared = (f"{n}: {type_}{aliases.get(at, '')}" for at, (n, type_) in trace.arguments.items())
    types = ", ".join(tensor_type(each.shape, each.dtype) for each in stored)
    last = f"return {', '.join(each.parts[0] for each in stored)} : {types}" if stored else "return"
    body = "".join(f"  {line}\n" for line in (*trace.lines, last))
    source = f"func.func @{quote(name)}({', '.join(declared)}) -> ({types}) {{\n{body}}}\n"
    results = [(each.dtype, each.shape) for each in made]
    return TracedProgram(
        source, trace.sizes, list(trace.arguments), written, results, structure, returned
    )


def trace_program(
    function: Callable[[list[Any]], Any],
    name: str,
    kinds: Sequence[Kind],
    leaves: Sequence[Any],
    rules: Rules,
    pinned: Collection[Symbol] = (),
    *,
    locates: bool = True,
) -> TracedProgram:
    """Traces again while the function asks for the value of a size that is not yet constant."""
    pinned = set(pinned)
    while True:
        trace = Trace(rules, locates=locates)
        token = ACTIVE.set(trace)
        try:
            program = _trace_once(function, name, kinds, leaves, trace, pinned)
        except ValueError as error:
            # NumPy hides our refusal to become one of its elements behind an error of its own.
            if isinstance(error.__cause__, TraceError) and "array element" in str(error):
                raise error.__cause__.with_traceback(error.__traceback__) from None
            raise
        finally:
            ACTIVE.reset(token)
        if not trace.sizes.pinned:
            break
        pinned |= trace.sizes.pinned
    for symbol in pinned:
        value = read_symbol(leaves, symbol)
        trace.sizes.require_equal(get_term(trace.sizes.add_symbol(symbol, value)), value)
    return program
