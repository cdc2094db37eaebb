"""The decorator."""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Collection, Hashable
from typing import Any, overload

from . import _native
from ._dispatch import Compiled, Dispatcher
from ._errors import Error, TraceError
from ._frameworks import FRAMEWORKS, HOST
from ._places import compile_source, open_device
from ._trace import ACTIVE
from ._trees import flatten, unflatten


class _Static:
    """Keeps a value from being taken apart or traced."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Static)
            and repr(self.value) == repr(other.value)
            and self.value == other.value
        )

    def __hash__(self) -> int:
        return hash(tuple(flatten(self.value)[0]))


class Function:
    """A function under `jit`. It takes tensors where the original takes traced arrays."""

    def __init__(self, function: Callable[..., Any], static: Collection[str] = ()) -> None:
        functools.update_wrapper(self, function)
        self._function, self._static = function, frozenset(static)
        self._name = getattr(function, "__name__", type(function).__name__)
        if static and (unknown := self._static - set(inspect.signature(function).parameters)):
            raise TraceError(
                f"{self._name} has no parameter {min(unknown)!r}; name its own in static="
            )
        self._dispatcher = Dispatcher(self._trace, self._name, name_leaf=self._name_leaf)
        self._last: Compiled | None = None

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self._run)(arguments, options)
        return self._run(arguments, options)

    def _run(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if ACTIVE.get():
            return self._function(*arguments, **options)
        structure, leaves = self._flatten(arguments, options)
        call = self._dispatcher.find(structure, leaves)
        self._last = call.compiled
        return call.run(leaves)

    def _flatten(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Hashable, Any]:
        """The structure is None if the arguments are the leaves."""
        if self._static:
            bound = inspect.signature(self._function).bind(*arguments, **options)
            for name in self._static & bound.arguments.keys():
                bound.arguments[name] = _Static(bound.arguments[name])
            arguments, options = bound.args, bound.kwargs
        if not options and all(map(FRAMEWORKS.__contains__, map(type, arguments))):
            return None, arguments
        leaves, structure = flatten((arguments, options))
        is_flat = not options and not any(isinstance(x, tuple | list | dict) for x in arguments)
        return None if is_flat else structure, leaves

    def _trace(self, structure: Any, leaves: list[Any]) -> Any:
        leaves = [leaf.value if isinstance(leaf, _Static) else leaf for leaf in leaves]
        arguments, options = unflatten(structure, leaves) if structure else (leaves, {})
        return self._function(*arguments, **options)

    def _name_leaf(self, structure: Any, at: int) -> str:
        numbers = range(sys.maxsize)
        arguments, options = unflatten(structure, numbers) if structure else (numbers[: at + 1], {})
        with contextlib.suppress(TypeError, ValueError):
            bound = inspect.signature(self._function).bind_partial(*arguments, **options)
            for name, value in bound.arguments.items():
                if at in (leaves := flatten(value)[0]):
                    return (
                        f"argument '{name}'"
                        if value == at
                        else f"item {leaves.index(at)} in '{name}'"
                    )
        return f"argument {at}"

    def _find(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Compiled:
        if arguments or options:
            return self._dispatcher.find(*self._flatten(arguments, options)).compiled
        if not self._last:
            raise Error(f"{self._name} has not been called; call it first, or pass arguments here")
        return self._last

    def _emit(self, compiled: Compiled, kind: _native.OutputKind) -> bytes:
        on_host = compiled.place.ordinal == HOST
        device = open_device(_native.DeviceKind.SIM, HOST) if on_host else compiled.place.open()
        return compile_source(compiled.program.source, device).emit(kind)

    def mlir(self, /, *arguments: Any, **options: Any) -> str:
        """The program for these arguments, or with none for the latest call. Nothing is run."""
        return self._find(arguments, options).program.source

    def ptx(self, /, *arguments: Any, **options: Any) -> str:
        """Its kernels, for the arguments' GPU or else for sm_90."""
        text = self._emit(self._find(arguments, options), _native.OutputKind.PTX)
        return text.decode(errors="replace")

    def cubin(self, /, *arguments: Any, **options: Any) -> bytes:
        """The same kernels, assembled. `nvdisasm` shows their instructions."""
        return self._emit(self._find(arguments, options), _native.OutputKind.CUBIN)

    def explain(self, /, *arguments: Any, **options: Any) -> str:
        """What fused, what did not and why, and what each kernel moves."""
        text = self._emit(self._find(arguments, options), _native.OutputKind.EXPLANATION)
        return text.decode(errors="replace")

    @property
    def program_count(self) -> int:
        """How many programs it has been traced into."""
        return self._dispatcher.count_programs()

    @property
    def launch_count(self) -> int:
        """How many kernels its latest call launched. That is 0 on the host, unless simulated."""
        return self._find((), {}).runner.count_launches()


@overload
def jit(function: Callable[..., Any], /, *, static: str | Collection[str] = ()) -> Function: ...
@overload
def jit(*, static: str | Collection[str] = ()) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, static: str | Collection[str] = ()
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Turns a NumPy-style function into one program.

    Sizes, integers and floats may change between calls without compiling again. Parameters that
    `static` names are constants instead, as are booleans, strings and None.
    """
    names = [static] if isinstance(static, str) else static
    return Function(function, names) if function else functools.partial(Function, static=names)
