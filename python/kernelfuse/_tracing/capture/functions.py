"""Stand-ins for the user's functions: the same code, over stand-ins for globals and closures."""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import types
from typing import TYPE_CHECKING, Any

from ..trace import Jitted, with_fastmath
from .calls import find_stand_in
from .guards import Role, are_identical
from .proxies import MISSING

if TYPE_CHECKING:
    from .shadows import Shadows


def _list_class_globals(code: types.CodeType) -> list[str]:
    """The body of a class reads globals without asking for those that are missing."""
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    own = [] if code.co_flags & 1 else dis.get_instructions(code)
    names = [each.argval for each in own if each.opname == "LOAD_NAME"]
    return names + [name for each in inner for name in _list_class_globals(each)]


def read_cell(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return MISSING


def _fill_cell(shadows: Shadows, real: Any, shadow: Any, variable: str, name: str) -> None:
    if read_cell(real) is not MISSING:
        shadow.cell_contents = shadows.wrap(read_cell(real), f"{variable}.cell_contents", name)
    before = read_cell(shadow)

    def record_changes() -> None:
        if (after := read_cell(shadow)) is MISSING and before is not MISSING:
            shadows.effects.append((delattr, shadow, "cell_contents"))
        elif after is not before:
            shadows.effects.append((setattr, shadow, "cell_contents", after))

    shadows.recorders.append(record_changes)


def _wrap_attributes(shadows: Shadows, function: Any, variable: str, path: str) -> Any:
    """Dynamo reads a function's attributes by name alone, so it has only a copy of their dict."""
    source, real = shadows.source, vars(function)
    items = (f"{name}: getattr({variable}, {name})" for name in map(source.name, real))
    expression = source.assign(f"{variable}.__dict__", f"{{{', '.join(items)}}}")
    own = shadows.wrap(real, expression, f"{path}.__dict__", Role.WHOLE)
    before = [*own, *own.values()]

    def refuse_changes() -> None:
        if len(before) != 2 * len(own) or not are_identical(before, [*own, *own.values()]):
            source.refuse_tracers()

    shadows.recorders.append(refuse_changes)
    return own


def _clone(shadows: Shadows, function: types.FunctionType, variable: str, path: str) -> Any:
    code, source, scope = function.__code__, shadows.source, function.__globals__
    source.require(f"{variable}.__code__ is {source.name(code)}")
    source.require_exactly(f"{variable}.__globals__ is {source.name(scope)}")
    if not shadows.is_foreign(function):
        scope = shadows.get_namespace(scope)
        for name in _list_class_globals(code):
            scope.get(name)
    fresh, cells = [], []
    for at, cell in enumerate(function.__closure__ or ()):
        name, expression = code.co_freevars[at], f"{variable}.__closure__[{at}]"
        if name == "__class__":
            cells.append(cell)
        elif shadows.knows(cell):
            cells.append(shadows.wrap(cell, expression, name))
        else:
            cells.append(shadows.note(cell, own := source.assign(expression), types.CellType()))
            fresh.append((cell, cells[-1], own, name))
    clone = types.FunctionType(code, scope, function.__name__, None, tuple(cells))
    clone.__qualname__, clone.__doc__ = function.__qualname__, function.__doc__
    # Before the cells are filled, as one may hold the function itself.
    shadows.note(function, variable, clone)
    for parts in fresh:
        _fill_cell(shadows, *parts)
    for part in ["__defaults__"] + ["__kwdefaults__"] * bool(code.co_kwonlyargcount):
        value, expression = getattr(function, part), f"{variable}.{part}"
        setattr(clone, part, shadows.wrap(value, expression, f"{path}.{part}", Role.WHOLE))
    clone.__dict__ = _wrap_attributes(shadows, function, variable, path)
    return clone


def wrap_callable(shadows: Shadows, value: Any, expression: str, path: str) -> Any:
    """MISSING for one that holds nothing of the user's."""

    def wrap_parts(*names: str) -> list[Any]:
        variable = shadows.read(value, expression, is_mutable=False)
        # Dynamo has a partial's arguments as a list.
        texts = (f"tuple({variable}.args)" if n == "args" else f"{variable}.{n}" for n in names)
        parts = zip(names, texts, strict=True)
        return [shadows.wrap(getattr(value, n), text, path, Role.WHOLE) for n, text in parts]

    kind = type(value)
    if kind is types.FunctionType and not hasattr(value, "dispatch"):
        # A library's decorator may hold the user's function.
        inner = getattr(value, "__wrapped__", None) if value.__closure__ else None
        if not shadows.is_foreign(value) or (inner and not shadows.is_library(inner.__module__)):
            return _clone(shadows, value, shadows.source.assign(expression), path)
    elif issubclass(kind, Jitted):
        has_own = any(not name.startswith("_") for name in vars(value))
        return (
            shadows.wrap_object(value, expression, path)
            if has_own
            else with_fastmath(wrap_parts("__wrapped__")[0], value._fastmath)
        )
    elif issubclass(kind, functools.partial) and shadows.is_library(kind.__module__):
        function, arguments, options = wrap_parts("func", "args", "keywords")
        return functools.partial(function, *arguments, **options)
    elif kind is types.MethodType and not isinstance(value.__self__, enum.Enum):
        if type(value.__func__) is types.FunctionType and shadows.is_foreign(value.__func__):
            if not isinstance(value.__self__, type):
                return getattr(*wrap_parts("__self__", "__name__"))
        elif type(value.__func__).__module__.startswith("_cython"):
            return getattr(*wrap_parts("__self__", "__name__"))
        function, owner = wrap_parts("__func__", "__self__")
        return types.MethodType(function, owner)
    elif kind in (types.BuiltinMethodType, types.MethodWrapperType):
        if isinstance(owner := value.__self__, type):
            shadows.source.require(f"{expression} == {shadows.source.name(value)}")
            return find_stand_in(value, shadows)
        if owner is not None and not isinstance(owner, types.ModuleType):
            return getattr(*wrap_parts("__self__", "__name__"))
    return MISSING
