"""A call of a jitted function, while Dynamo reads the code around it.

The function is traced at once, on examples. Dynamo then reads the function's own guards, which
fetch every tensor and number that it uses, so that Dynamo tracks those and guards the rest. What
is left for the graph is one call on those leaves.
"""

import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._dynamo import variables
from torch._dynamo.comptime import ComptimeContext, comptime
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables.base import AttributeMutationNew
from torch._dynamo.variables.tensor import SymNodeVariable

from .._frameworks.places import Place
from .._ir.sizes import Leaves
from .._jit import Function
from .._runtime.assembly import TracedProgram
from .._runtime.calls import gather_arguments
from .._tracing.capture.outputs import Finished
from .._tracing.inputs import classify
from ._integration import TorchOp
from ._launch import TORCH


class _Site(NamedTuple):
    traced: TracedProgram
    place: Place
    kinds: list[object]


#: Graphs name them by number, and may last as long as the process.
_SITES: dict[int, _Site] = {}
_NUMBERS = itertools.count()
#: What Dynamo reads of each. It needs a way to them that it can check again, and reads an object's
#: attributes only when they are asked for.
_PARTS = types.ModuleType("parts")
#: From the work at compile time to the code that is being read.
_ANSWERS: list[int | str] = []


def _find_object(variable: Any) -> Any:
    """With the attributes that the graph has given it so far, which Dynamo keeps apart."""
    effects = InstructionTranslator.current_tx().output.side_effects
    if not isinstance(variable.mutation_type, AttributeMutationNew):
        return variable.value
    made = object.__new__(type(variable.value))
    for name, value in effects.store_attr_mutations.get(variable, {}).items():
        object.__setattr__(made, name, _find_example(value))
    return made


def _find_example(variable: Any) -> Any:
    variable = variable.realize()
    if isinstance(variable, variables.TensorVariable | SymNodeVariable):
        return variable.as_proxy().node.meta["example_value"]
    if isinstance(variable, variables.BaseListVariable):
        items, kind = list(map(_find_example, variable.items)), variable.python_type()
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if isinstance(variable, variables.ConstDictVariable):
        pairs = variable.items.items()
        return variable.python_type()((_find_example(k.vt), _find_example(x)) for k, x in pairs)
    if isinstance(variable, variables.UserDefinedObjectVariable):
        return _find_object(variable)
    if isinstance(variable, variables.NestedUserFunctionVariable):
        return variable.get_function()
    if isinstance(variable, variables.UserMethodVariable):
        return types.MethodType(variable.fn, _find_example(variable.obj))
    return variable.as_python_constant()


def _answer(work: Callable[..., int], context: ComptimeContext, *names: str) -> None:
    """From examples of these locals. If it fails, the call reports the cause outside the graph."""
    own = map(context.get_local, names)
    try:
        given = [_find_example(x._i_will_not_complain_if_bc_breaks_VariableTracker()) for x in own]
        reader: Any = InstructionTranslator.current_tx()
        with reader.fake_mode:
            _ANSWERS.append(work(*given))
    except Exception as error:
        _ANSWERS.append(f"kernelfuse cannot put this call in a graph: {error}")


def _trace(function: Function, arguments: tuple[Any, ...], options: dict[str, Any]) -> int:
    traced, leaves, place, shadows = function._trace_program(arguments, options)
    if traced.locks or place.framework is not TORCH:
        raise NotImplementedError("it takes a lock, or no tensor of PyTorch's")
    source, taken = shadows.source, f"[{', '.join(shadows.leaves)}]"
    result = f"{taken}, {source.list_variables() if traced.reads_variables else '()'}"
    read = source.compile("arguments, options", result, exact=False)
    _SITES[number := next(_NUMBERS)] = _Site(traced, place, list(map(classify, leaves)))
    evaluate = traced.evaluate if traced.reads_values else None
    setattr(_PARTS, f"site{number}", (read, evaluate, traced.finish))
    return number


def _check(number: int, found: tuple[Leaves, Any] | None) -> int:
    """The examples do not show what the graph has done to an object so far."""
    traced, _, kinds = _SITES[number]
    if not found or list(map(classify, found[0])) != kinds or traced.evaluate(found[0]) is None:
        raise NotImplementedError("an object that it reads has been changed in the same graph")
    return number


def _trace_now(context: ComptimeContext) -> None:
    _answer(_trace, context, "function", "arguments", "options")


def _check_now(context: ComptimeContext) -> None:
    _answer(_check, context, "number", "found")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _take_answer() -> Any:
    return _ANSWERS.pop()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _apply(number: int, *leaves: Any) -> Sequence[Any]:
    traced, place, _ = _SITES[number]
    values = traced.evaluate(leaves)
    assert values is not None
    return TorchOp(traced, place.device, False)(gather_arguments(traced, leaves, values))


_run_outside = torch.compiler.disable(Function._run)


def record_call(function: Function, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    comptime(_trace_now)
    number = _take_answer()
    if isinstance(number, int):
        read, evaluate, finish = getattr(_PARTS, f"site{number}")
        found: tuple[Leaves, Sequence[Any]] = read(arguments, options)
        comptime(_check_now)
        number = _take_answer()
    if not isinstance(number, int):
        torch._dynamo.graph_break(msg=number)
        return _run_outside(function, arguments, options)
    leaves, found_variables = found
    results = _apply(number, *leaves)
    if finish is None:
        return results[0]
    return finish(Finished(results, leaves, evaluate(leaves) if evaluate else (), found_variables))
