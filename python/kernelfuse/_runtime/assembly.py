"""Traces a function, for one kind of arguments, into the text of a program."""

import contextlib
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._frameworks.places import Place
from .._ir.dtypes import DType
from .._ir.errors import REFUSALS, TraceError, is_ours, is_users, list_lines
from .._ir.sizes import Leaves, Shape
from .._ir.writer import Argument, quote, tensor_type
from .._ops.views import stack
from .._tracing.array import Array
from .._tracing.capture.outputs import Builder, Outputs
from .._tracing.capture.shadows import Shadows
from .._tracing.inputs import WRAP_BUFFER, Choices, Inputs, Leaf, choose_place
from .._tracing.scalars import split_complex
from .._tracing.trace import ACTIVE, Trace
from .program import Program


class Result(NamedTuple):
    dtype: DType
    shape: Shape
    is_weak: bool


class Written(NamedTuple):
    argument: Argument
    #: False if the function has turned gradients off for all its assignments to it.
    is_tracked: bool


@dataclass
class TracedProgram:
    program: Program
    #: The same, but it leaves its arguments as they are.
    pure: Program
    about: list[Leaf]
    #: Its arguments, and those that are also its last results. The flags of its faults follow.
    arguments: list[Argument]
    written: list[Written]
    results: list[Result]
    #: See `Sizes.compile_all` and `Sizes.compile_volatile`.
    evaluate: Callable[[Leaves], list[Any] | None]
    refresh: Callable[..., list[Any] | None] | None
    #: None if the function gives the first result, and does nothing else.
    finish: Builder | None
    reads_variables: bool
    reads_values: bool
    #: The variables that hold the locks which the function takes.
    locks: list[int]

    def list_written_leaves(self) -> list[int]:
        return [at for each, _ in self.written for at in each.list_leaves()]


class Traced(NamedTuple):
    program: TracedProgram
    leaves: Leaves
    place: Place
    shadows: Shadows | None


#: Calls the function, on what it declares. Gives the output, and the stand-ins if it has any.
Subject = Callable[[Inputs], tuple[Any, Shadows | None]]


def _store(x: Array) -> Array:
    return stack(split_complex(x), -1) if x.dtype.kind == "c" else x


def _write_program(
    name: str, trace: Trace, stored: Sequence[Array], written: Sequence[str], unused: set[str]
) -> Program:
    flags = [f"%flag{at}" for at in range(len(trace.faults))]
    declared = {name: x.type for name, x in trace.arguments.items() if name not in unused}
    faults = {at: fault for at, (fault, _) in enumerate(trace.faults, len(declared))}
    declared |= dict.fromkeys(flags, "tensor<1xi64>")
    values = [x.parts[0] for x in stored] + [result for _, result in trace.faults]
    types = ", ".join(
        [tensor_type(x.shape, x.dtype) for x in stored] + [declared[x] for x in flags]
    )
    for at, argument in enumerate([*written, *flags], len(stored) - len(written)):
        declared[argument] += f" {{kernel.alias = {at}}}"
    last = f"return {', '.join(values)} : {types}" if values else "return"
    body = "".join(f"  {line}\n" for line in (*trace.lines, last))
    parameters = ", ".join(map(": ".join, declared.items()))
    function = f"func.func @{quote(name)}({parameters}) -> ({types}) {{\n{body}}}\n"
    return Program.write("".join([function, *trace.callees.values()]), faults)


def _assemble(trace: Trace, inputs: Inputs, output: Any, shadows: Shadows | None) -> TracedProgram:
    outputs = Outputs(inputs, shadows)
    effects = shadows.effects if shadows else ()
    finish = outputs.describe_call(output, effects)
    given = {f"%arg{at}": x for at, x in enumerate(inputs.traced) if isinstance(x, Array)}
    written = {
        name: x
        for name, x in (given | inputs.shared.bases).items()
        if x.version and name in trace.arguments
    }
    stored = [_store(x).snapshot() for x in (*outputs.made, *written.values())]
    text = " ".join([*trace.lines, *(x.parts[0] for x in stored), *written])
    hidden = {f"%arg{at}" for at, leaf in enumerate(inputs.about) if leaf.is_hidden}
    unused = hidden - set(re.findall(r"%arg\d+", text)) if hidden else hidden
    program = _write_program(inputs.function, trace, stored, list(written), unused)
    arguments = [x for name, x in trace.arguments.items() if name not in unused]
    is_plain = isinstance(output, Array) and outputs.made and not (effects or output.is_element)
    return TracedProgram(
        program,
        _write_program(inputs.function, trace, stored, (), unused) if written else program,
        inputs.about,
        arguments,
        [Written(trace.arguments[name], x.has_tracked_write) for name, x in written.items()],
        [Result(x.dtype, x.shape, x.yields) for x in outputs.made],
        trace.sizes.compile_all(),
        trace.sizes.compile_volatile([*outputs.nodes, *(x.node for x in arguments if x.node >= 0)]),
        None if is_plain else finish,
        outputs.reads_variables,
        outputs.reads_values,
        list(shadows.locks) if shadows else [],
    )


@contextlib.contextmanager
def _tracing(trace: Trace) -> Iterator[None]:
    refusals: list[TraceError] = []
    tokens = ACTIVE.set(trace), REFUSALS.set(refusals)
    try:
        yield
        # The plain function would not have taken the path that handles it.
        for refusal in refusals:
            if refusal.__traceback__ and not is_ours(refusal.__traceback__.tb_frame):
                raise refusal
    except ValueError as error:
        # NumPy hides our refusal to become one of its elements behind an error of its own.
        if isinstance(error.__cause__, TraceError) and "array element" in str(error):
            raise error.__cause__.with_traceback(error.__traceback__) from None
        raise
    except TypeError as error:
        if re.search(r"\bArray\b", str(error)):
            cause = str(error).partition("\n")[0]
            remedy = "use kernelfuse's function, or NumPy's, or do this outside the function"
            raise TraceError(
                f"this does not take a traced array ({cause}); {remedy}",
                next(reversed(list_lines(error)), None),
            ) from error
        raise
    finally:
        ACTIVE.reset(tokens[0])
        REFUSALS.reset(tokens[1])
        refusals.clear()


def _find_culprits(failure: Exception, trace: Trace) -> set[str] | None:
    """The values that went into the arrays which our code, or a library's, was given last."""
    arrays: list[Array] = []
    for frame, _ in traceback.walk_tb(failure.__traceback__):
        if is_users(frame):
            arrays = []
        else:
            pending = list(frame.f_locals.values())
            pending += [x for each in pending if type(each) in (tuple, list) for x in each]
            arrays += [each for each in pending if type(each) is Array]
    return trace.find_sources(part for x in arrays for part in x.last_parts) if arrays else None


def _relax(failure: Exception, inputs: Inputs, trace: Trace) -> bool:
    """Makes constants of what was not one, as other code may need real values."""
    choices, numbers = inputs.choices, trace.sizes.nodes
    if inputs.has_sparse:
        choices.allows_sparse = False
        return True
    symbols = {(inputs.about[n.operands[0]].name, n.operands[1]) for n in numbers if not n.function}
    for known, more in (
        (choices.frozen, inputs.list_freezable(_find_culprits(failure, trace))),
        (choices.pinned, {each for each in symbols if each[1] < 0}),
        (choices.pinned, symbols),
    ):
        if not more <= known:
            known |= more  # type: ignore[operator]
            return True
    return False


def _is_more_telling(error: Exception, earlier: Exception | None) -> bool:
    """An attempt with more constants may fail because of them, and then it gets no further."""
    if not isinstance(earlier, TraceError):
        return True
    return list_lines(error) > list_lines(earlier)


def trace_program(subject: Subject, name: str, choices: Choices, *, locates: bool = True) -> Traced:
    """Traces again while the function shows that it needs another place, or more constants."""
    is_placed, met = choices.place is not None, []
    furthest: Exception | None = None
    while True:
        inputs = Inputs(name, choices)
        trace = Trace(inputs.place, choices.known or inputs.leaves, locates=locates)
        failure = traced = None
        try:
            with trace.framework.tracing(), _tracing(trace):
                output, shadows = subject(inputs)
                program = _assemble(trace, inputs, output, shadows)
            traced = Traced(program, [*inputs.leaves], inputs.place, shadows)
        except Exception as error:
            failure = error
            if _is_more_telling(error, furthest):
                furthest = error
        met += inputs.met
        place = choices.place if is_placed else met and choose_place(*zip(*met, strict=True))
        pinned = {(inputs.about[at].name, dimension) for at, dimension in trace.sizes.pinned}
        is_settled = (not place or place == choices.place) and pinned <= choices.pinned
        is_settled = is_settled and not inputs.is_given_up
        choices.place = place or None
        choices.pinned |= pinned
        goes_on = not is_settled or (failure and locates and _relax(failure, inputs, trace))
        tensors = {leaf.name for _, leaf in met}
        if choices.lists.retract(tensors) or (
            not goes_on and choices.lists.convert(failure, choices.place)
        ):
            goes_on, is_settled, met, choices.pinned = True, False, [], set()
            choices.place = choices.place if is_placed else None
        inputs.release()
        furthest = furthest if is_settled and not inputs.has_sparse else None
        if goes_on:
            continue
        if not place and not failure:
            remedy = f"pass one, and {WRAP_BUFFER}"
            raise TraceError(f"{name} has no tensor argument to tell where it runs; {remedy}")
        if failure:
            raise furthest or failure
        assert traced
        return traced
