"""The decorator."""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple, TypeAlias, overload

from . import _native
from ._frameworks.places import Place
from ._ir.errors import Error, TraceError, checks_arguments
from ._ir.sizes import Leaves
from ._runtime.assembly import TracedProgram, trace_program
from ._runtime.calls import Call
from ._runtime.dispatch import Dispatcher
from ._runtime.locks import Lock
from ._tracing.capture.guards import History, Role
from ._tracing.capture.libraries import get_package, refusing_draws
from ._tracing.capture.shadows import Shadows
from ._tracing.inputs import Choices, Inputs
from ._tracing.overlap import Overlaps, find_overlaps
from ._tracing.trace import ACTIVE, Jitted, current, with_fastmath

#: How many structures and sets of constants one function remembers.
_MAX_READERS = 256

Arguments: TypeAlias = tuple[Any, ...]
Options: TypeAlias = dict[str, Any]


class _Reader(NamedTuple):
    """The programs that take the same leaves from the same places, under the same guards."""

    key: Hashable
    #: From the arguments and the options, it gives the leaves, or None if a guard fails.
    read: Callable[[Arguments, Options], Leaves | None]
    #: Gives one that does the same for all variables, which few programs need.
    compile_variables: Callable[[], Callable[[Arguments, Options], Any]]
    dispatcher: Dispatcher


_Found: TypeAlias = tuple[_Reader, Leaves, tuple[Call, list[Any]]]


def _has_torch() -> bool:
    return "torch" in sys.modules


# This is torch.compiler.assume_constant_result, without importing PyTorch. Else Dynamo would go
# through all of sys.modules, and fail if anything is imported meanwhile.
_has_torch._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_dynamo_reading() -> bool:
    if not _has_torch():
        return False
    import torch

    return torch.compiler.is_dynamo_compiling()


class _Forward(functools.partial[Any]):
    """torch.compile refuses a module whose `forward` is a method of anything but a function."""

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name[0] == "_" else getattr(self.func, name)


def _bind(function: Any, owner: object, kind: type | None = None) -> Any:
    if owner is None:
        return function
    if is_dynamo_reading():
        return functools.partial(function, owner)
    is_forward = getattr(type(owner), "forward", None) is function
    return (_Forward if is_forward else types.MethodType)(function, owner)


class Function(Jitted):
    """A compiled function, as `kf.jit` returns it.

    Call it with real arrays where the original function takes traced ones. Its methods show what
    was compiled. Each describes the program for the arguments that you pass to it, without running
    that program, or with no arguments the program of the latest call.

    >>> double = kf.jit(lambda x: 2 * x)
    >>> isinstance(double, kf.Function), double(np.array([1, 2]))
    (True, array([2, 4]))
    """

    def __init__(
        self, function: Callable[..., Any], static: Collection[str] = (), fastmath: bool = False
    ) -> None:
        functools.update_wrapper(
            self, function, updated=["__dict__"] * inspect.isfunction(function)
        )
        self._function, self._static, self._fastmath = function, frozenset(static), fastmath
        self._name = getattr(function, "__name__", type(function).__name__)
        if static and (unknown := self._static - set(inspect.signature(function).parameters)):
            raise TraceError(
                f"{self._name} has no parameter {min(unknown)!r}; name its own in static="
            )
        #: The latest first.
        self._readers: list[_Reader] = []
        self._history = History()
        self._last: Call | None = None
        self._lock = Lock()
        # It may be put into a class later.
        if inspect.isfunction(function) and function.__code__.co_varnames[:1] == ("self",):
            self.__set_name__()

    def __reduce__(self) -> str | tuple[Any, ...]:
        """As a plain function, it goes by its name if it has one. A copy compiles for itself."""
        found: Any = sys.modules.get(self.__module__)
        for part in (name := getattr(self, "__qualname__", "")).split("."):
            found = getattr(found, part, None)
        return name if found is self else (Function, (self._function, self._static, self._fastmath))

    # Dynamo 2.11 would bind one that an instance holds, if this were a Python function.
    __get__ = _bind.__call__  # type: ignore[operator]

    def __set_name__(self, *_: object) -> None:
        self.__class__ = _Method

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if is_dynamo_reading():
            # Dynamo runs an import statement, and would trace into any other way to load this.
            from .torch._dynamo import record_call

            return record_call(self, arguments, options)
        return self._run(arguments, options)

    def _run(
        self,
        arguments: Arguments,
        options: Options,
        overlaps: Overlaps = (),
        holds_locks: bool = False,
    ) -> Any:
        if trace := ACTIVE.get():
            return with_fastmath(trace.adopt(self._function), self._fastmath)(*arguments, **options)
        reader, leaves, (call, values) = self._find(arguments, options, overlaps)
        self._last, program, variables = call, call.traced, ()
        if program.reads_variables or program.locks:
            # Another thread may have changed what the guards have just passed.
            if (variables := reader.compile_variables()(arguments, options)) is None:
                return self._run(arguments, options, overlaps, holds_locks)
            if program.locks and not holds_locks:
                with contextlib.ExitStack() as held:
                    for at in program.locks:
                        held.enter_context(variables[at])
                    return self._run(arguments, options, overlaps, holds_locks=True)
        try:
            return call.run(leaves, values, variables)
        except Error as error:
            # The runtime looks for overlaps when it binds, so other calls pay nothing for them.
            written = program.list_written_leaves()
            if overlaps or " overlaps " not in str(error):
                raise
            if not (overlaps := find_overlaps(leaves, written)):
                raise
        return self._run(arguments, options, overlaps, holds_locks)

    def _defer(self, /, *arguments: Any) -> tuple[Leaves, Callable[[Leaves], Any]]:
        """The tensors and numbers that a call would take now, and what runs it on others alike."""
        _, leaves, (call, values) = self._find(arguments, {})
        if call.traced.reads_variables:
            raise TraceError(
                "the function changes a variable or an object, and its pullback would do so again; "
                "make that change outside it, or call vjp inside jit"
            )
        return leaves, lambda others: call.run(others, values, ())

    def _find(self, arguments: Arguments, options: Options, overlaps: Overlaps = ()) -> _Found:
        for reader in (readers := self._readers):
            leaves = reader.read(arguments, options)
            if leaves is not None and (found := reader.dispatcher.find(leaves, overlaps)):
                if reader is not readers[0]:
                    self._put_first(reader)
                return reader, leaves, found
        with self._lock.current:
            if readers is not self._readers:
                return self._find(arguments, options, overlaps)
            return self._trace(arguments, options, overlaps)

    def _put_first(self, reader: _Reader) -> None:
        others = (each for each in self._readers[: _MAX_READERS - 1] if each is not reader)
        self._readers = [reader, *others]

    def _name_parameters(self, arguments: Arguments, options: Options) -> dict[int | str, str]:
        """For each position and keyword, the parameter that takes it."""
        names: dict[int | str, str] = {}
        with contextlib.suppress(TypeError, ValueError):
            signature = inspect.signature(self._function)
            bound = signature.bind(*range(len(arguments)), **{key: key for key in options})
            for name, taken in bound.arguments.items():
                names |= dict.fromkeys(taken if isinstance(taken, tuple | dict) else [taken], name)
        return names

    def _call_traced(
        self, arguments: Arguments, options: Options, inputs: Inputs
    ) -> tuple[Any, Shadows]:
        shadows = Shadows(
            inputs, get_package(getattr(self._function, "__module__", "")), self._history
        )
        source, names = shadows.source, self._name_parameters(arguments, options)
        source.require(f"len(arguments) == {len(arguments)}")
        source.require(
            f"tuple(options) == {source.name(tuple(options))}" if options else "not options"
        )

        def wrap(key: int | str, value: Any, expression: str) -> Any:
            name = names.get(key, str(key))
            role = Role.STATIC if name in self._static else Role.ARGUMENT
            return shadows.wrap(value, expression, name, role, f"argument '{name}'")

        given = [wrap(at, x, f"arguments[{at}]") for at, x in enumerate(arguments)]
        named = {key: wrap(key, x, f"options[{source.name(key)}]") for key, x in options.items()}
        inputs.require_placed()
        with refusing_draws(), current().approximating(self._fastmath):
            output = shadows.adopt(self._function)(*given, **named)
        shadows.finish()
        return output, shadows

    def _trace_program(
        self, arguments: Arguments, options: Options, overlaps: Overlaps = ()
    ) -> tuple[TracedProgram, Leaves, Place, Shadows]:
        subject = functools.partial(self._call_traced, arguments, options)
        choices = Choices(
            overlaps=overlaps, known=self._find(arguments, options)[1] if overlaps else ()
        )
        program, leaves, place, shadows = trace_program(subject, self._name, choices)
        assert shadows
        self._history.add(shadows.values)
        return program, leaves, place, shadows

    def _trace(self, arguments: Arguments, options: Options, overlaps: Overlaps) -> _Found:
        program, leaves, place, shadows = self._trace_program(arguments, options, overlaps)
        source, taken = shadows.source, f"[{', '.join(shadows.leaves)}]"
        key = source.get_key(), taken
        reader = next((each for each in self._readers if each.key == key), None) or _Reader(
            key,
            source.compile("arguments, options", taken),
            functools.cache(lambda: source.compile("arguments, options", source.list_variables())),
            Dispatcher(self._name),
        )
        found = reader.dispatcher.add(program, place, leaves, overlaps)
        self._put_first(reader)
        return reader, leaves, found

    def _find_call(self, arguments: Arguments, options: Options) -> Call:
        if arguments or options:
            return self._find(arguments, options)[2][0]
        if not self._last:
            raise Error(f"{self._name} has not been called; call it first, or pass arguments here")
        return self._last

    def mlir(self, /, *arguments: Any, **options: Any) -> str:
        """Returns the MLIR program for these arguments, or with none for the latest call.

        >>> "kernel.scan" in kf.jit(kf.cumsum).mlir(np.ones(8))
        True
        """
        return self._find_call(arguments, options).traced.program.text

    def ptx(self, /, *arguments: Any, **options: Any) -> str:
        """Returns the kernels as PTX, for these arguments or with none for the latest call.

        The target is the arguments' GPU, or sm_90 if they are in host memory.

        >>> ".target sm_90" in kf.jit(kf.exp).ptx(np.ones(8))
        True
        """
        text = self._find_call(arguments, options).executable.plan().emit(_native.OutputKind.PTX)
        return text.decode(errors="replace")

    def cubin(self, /, *arguments: Any, **options: Any) -> bytes:
        """Returns the kernels of `ptx` assembled into a cubin, which `nvdisasm` can disassemble.

        >>> kf.jit(kf.exp).cubin(np.ones(8))[1:4]
        b'ELF'
        """
        return self._find_call(arguments, options).executable.plan().emit(_native.OutputKind.CUBIN)

    def explain(self, /, *arguments: Any, **options: Any) -> str:
        """Returns a report on the kernels for these arguments, or with none for the latest call.

        It lists each kernel's source lines, its schedule, and what it reads, writes and stores for
        later kernels. Under `kf.simulate` or `kf.reference`, they are the kernels that a GPU would
        launch.

        >>> @kf.jit
        ... def energy(x):
        ...     return kf.cumsum(x * x)
        >>> print(energy.explain(np.ones(8)))
        'energy' runs in 1 ...
        """
        if not (arguments or options):
            return self._find_call((), {}).explain()
        _, leaves, (call, values) = self._find(arguments, options)
        return call.explain(call.lay_out(leaves, values))

    @property
    def program_count(self) -> int:
        """The number of programs that the function has been traced into so far.

        >>> double = kf.jit(lambda x: 2 * x)
        >>> for x in np.ones(3), np.ones(50), np.ones(3, np.float32):
        ...     _ = double(x)
        >>> double.program_count  # A new type needs a new program, and a new size does not.
        2
        """
        return sum(each.dispatcher.count_programs() for each in self._readers)

    @property
    def launch_count(self) -> int:
        """The number of kernels that the latest call launched. It is 0 under `kf.reference`.

        >>> f = kf.jit(lambda x: kf.exp(x) * x + 1)
        >>> with kf.simulate():
        ...     _ = f(np.ones(8))
        >>> f.launch_count
        1
        """
        return self._find_call((), {}).count_launches()


class _Method(Function):
    """One that a class holds, and Dynamo must therefore bind."""

    __get__ = _bind


@overload
def jit(
    function: Callable[..., Any], /, *, static: str | Collection[str] = (), fastmath: bool = False
) -> Function: ...
@overload
def jit(
    *, static: str | Collection[str] = (), fastmath: bool = False
) -> Callable[[Callable[..., Any]], Function]: ...
@checks_arguments
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static: str | Collection[str] = (),
    fastmath: bool = False,
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Compiles a NumPy-style function into one program of fused kernels.

    Use it as `@kf.jit`, or with options as `@kf.jit(static=..., fastmath=...)`. The compiled
    function takes arrays of NumPy, PyTorch, JAX, CuPy or any other library with DLPack, and runs on
    their device. It returns what the original would return in that library, up to rounding, or
    raises an error that names the line at fault.

    A function is traced and compiled at its first call with each set of types, ranks and devices.
    Sizes and numbers may then change without compiling again, except that the sizes 0 and 1 get
    their own programs. Booleans, strings and None are constants, with a program for each value.

    Args:
        function: The function to compile. Its arguments and results may be nested in containers and
            objects. Each array arrives as a `kf.Array`.
        static: The name of a parameter, or several names, whose values are also constants.
        fastmath: Whether divisions, `exp`, `exp2`, `expm1`, `log`, `log1p`, `sqrt`, `tanh` and
            `erf` use faster approximations on a GPU. A jitted function that it calls keeps its own
            setting.

    Returns:
        A `kf.Function`, or a decorator that makes one if `function` is left out.

    Example:
        >>> @kf.jit
        ... def drawdown(prices):
        ...     return kf.cummax(prices) - prices
        >>> drawdown(np.array([3.0, 5.0, 2.0, 4.0]))
        array([0., 0., 3., 1.])

        >>> @kf.jit(static="axis")
        ... def center(x, axis):
        ...     return x - x.mean(axis, keepdims=True)
        >>> center(np.array([[1.0, 3.0], [2.0, 8.0]]), axis=1)
        array([[-1.,  1.],
               [-3.,  3.]])
    """
    names = [static] if isinstance(static, str) else static
    make = functools.partial(Function, static=names, fastmath=fastmath)
    if function is not None and not callable(function):
        raise TraceError(f"jit takes a function, not a {type(function).__name__}; write jit(f)(x)")
    return make if function is None else make(function)
