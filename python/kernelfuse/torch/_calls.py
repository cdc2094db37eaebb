"""Lowers `kernelfuse::call`, so that a jitted function fuses with the ops around it."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from torch.fx import Node

from .._ir.dtypes import DType
from .._ir.sizes import Shape
from .._runtime.program import Program
from .._tracing.array import Array
from .._tracing.emitting import as_tensor
from .._tracing.operands import as_array
from .._tracing.scalars import cast
from .._tracing.trace import current
from ._op import merge
from ._registry import lowers

#: A function's name where it is defined or used, or else a string, in which nothing is one.
_SYMBOL = re.compile(r'(func\.func (?:private )?)?@("(?:[^"\\]|\\.)*"|[\w$.]+)|"(?:[^"\\]|\\.)*"')


def _declare(program: Program) -> str:
    """Copies its functions into the trace, under names of their own. Gives that of the first."""
    prefix, names = "f" + hashlib.sha256(program.text.encode()).hexdigest()[:16], dict[str, str]()
    entry = f"{prefix}_entry"

    def rename(found: re.Match[str]) -> str:
        if not found[2]:
            return found[0]
        own = entry if found[1] == "func.func " else f"{prefix}_{len(names)}"
        return f"{'func.func private ' if found[1] else ''}@{names.setdefault(found[2], own)}"

    lines = (line for line in program.text.splitlines(keepends=True) if not line.startswith("//"))
    current().callees[entry] = _SYMBOL.sub(rename, "".join(lines))
    return entry


def _spell_type(shape: Sequence[int | None], dtype: DType) -> str:
    return f"tensor<{''.join('?x' if n is None else f'{n}x' for n in shape)}{dtype.mlir}>"


def _recast(value: str, source: str, target: str) -> str:
    if source == target:
        return value
    return current().emit(f"tensor.cast {value} : {source} to {target}")


@lowers("kernelfuse::call")
def _call(_: Node, text: str, *given: Any) -> list[Array]:
    trace, program = current(), Program.read(text)
    signature, operands = program.signature, merge(program, *given)
    #: By their numbers, each with its type.
    arguments: dict[int, tuple[str, str]] = {}
    for x, wanted in zip(operands, signature.arguments, strict=True):
        if wanted.is_scalar:
            arguments[wanted.number] = cast(as_array(x), wanted.dtype).parts[0], wanted.dtype.mlir
        else:
            x, type_ = as_tensor(x), _spell_type(wanted.shape, wanted.dtype)
            arguments[wanted.number] = _recast(x.parts[0], x.type, type_), type_
    results = {x.number: _spell_type(x.shape, x.dtype) for x in signature.results}
    raised = [flag for flag in signature.flags if flag.alias >= 0]
    for flag in signature.flags:
        type_ = _spell_type(flag.shape, flag.dtype)
        if flag in raised:
            arguments[flag.number] = f"%flag{len(trace.faults) + raised.index(flag)}", type_
            results[flag.alias] = type_
        else:
            arguments[flag.number] = trace.emit(f"tensor.empty() : {type_}"), type_

    values, types = zip(*(arguments[at] for at in sorted(arguments)), strict=True)
    head = f"func.call @{_declare(program)}({', '.join(values)}) : ({', '.join(types)})"
    returned = ", ".join(results[at] for at in sorted(results))
    made = trace.emit_many(len(results), f"{head} -> ({returned})")
    trace.faults += [(program.faults[flag.number], made[flag.alias]) for flag in raised]

    def take(number: int, dtype: DType, shape: Shape) -> Array:
        own = Array((), dtype, shape).type
        return Array([_recast(made[number], results[number], own)], dtype, shape)

    shapes = signature.infer_shapes([x.shape if isinstance(x, Array) else x for x in operands])
    return [take(x.number, x.dtype, n) for x, n in zip(signature.results, shapes, strict=True)]
