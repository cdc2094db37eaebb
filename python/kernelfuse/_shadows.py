"""Gives a traced function stand-ins for all that it can reach, so that it changes nothing real.

Each value is known by the expression that reads it from the call's arguments or from a constant.
Those expressions, with a guard for each, make the function that later calls check themselves with.
"""

import contextlib
import dis
import enum
import functools
import operator
import types
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import kernelfuse as kf

from ._array import Array
from ._builtins import make_builtins, replace_function
from ._containers import find_base, make_empty, make_tuple, read_items, replace_items
from ._errors import TraceError
from ._frameworks import find_framework
from ._inputs import Inputs
from ._libraries import is_constant, is_library
from ._proxies import (
    MISSING,
    Attributes,
    ClassProxy,
    ModuleProxy,
    Namespace,
    find_in_class,
    is_proxy,
    make_proxy,
    unwrap_class,
)
from ._sizes import Number, is_number
from ._source import Source
from ._trace import current

#: A container of more constants than this is guarded as a whole.
_MAX_SINGLE_GUARDS = 16


class Role(enum.Enum):
    #: Its numbers may change from call to call.
    ARGUMENT = enum.auto()
    STATIC = enum.auto()
    #: Its numbers are constants until they are seen to change.
    CAPTURED = enum.auto()


def _is_same(a: object, b: object) -> bool:
    """Equal values may still differ, as 0.0 and -0.0 or (1,) and (True,) do."""
    return type(a) is type(b) and repr(a) == repr(b) and (a == b or a != a)


def _are_identical(items: Any, others: Any) -> bool:
    return all(map(operator.is_, items, others))


def _are_same(items: Any, others: Sequence[Any]) -> bool:
    return len(items) == len(others) and (
        _are_identical(items, others) or all(map(_is_same, items, others))
    )


def _list_class_globals(code: types.CodeType) -> list[str]:
    """The body of a class reads globals without asking for those that are missing."""
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    own = [] if code.co_flags & 1 else dis.get_instructions(code)
    names = [each.argval for each in own if each.opname == "LOAD_NAME"]
    return names + [name for each in inner for name in _list_class_globals(each)]


class Shadows:
    def __init__(self, inputs: Inputs, package: str, history: dict[str, set[str]]) -> None:
        """`history` has the values that captured numbers have had in earlier traces."""
        self.source, self._inputs, self._package = Source(), inputs, package
        self._history = history
        self.numbers: dict[str, set[str]] = defaultdict(set)
        #: What names each of the leaves in the source.
        self.leaves: list[str] = []
        #: Each is a function and its arguments, to be called after every run.
        self.effects: list[tuple[Any, ...]] = []
        self.builtins = make_builtins(self)
        #: By the id of the real one: that, its variable and its stand-in.
        self._known: dict[int, tuple[Any, str, Any]] = {}
        self._variables: dict[int, str] = {}
        self._mutable: dict[type, list[str]] = defaultdict(list)
        self._namespaces: dict[int, Namespace] = {}
        self._subclasses: dict[type, type] = {}
        self._recorders: list[Callable[[], None]] = []
        inputs.tables += self._known, self._namespaces, self._recorders, self.effects
        current().adopt = self.adopt

    def adopt(self, function: Any) -> Any:
        """The stand-in for a function that is known to be the same in every call."""
        return self.wrap(
            function, self.source.name(function), getattr(function, "__name__", "self")
        )

    def is_library(self, module: str | None) -> bool:
        return is_library(module, self._package)

    def is_constant(self, value: object) -> bool:
        return is_constant(value, self._package)

    def is_jitted(self, value: object) -> bool:
        return issubclass(type(value), kf.Function)

    def find_variable(self, shadow: object) -> int | None:
        """The number of the variable that holds what it stands for."""
        return int(variable[1:]) if (variable := self._variables.get(id(shadow))) else None

    def get_real_class(self, kind: type) -> type:
        return next((real for real, own in self._subclasses.items() if own is kind), kind)

    def _note(self, real: object, variable: str, shadow: Any) -> Any:
        self._known[id(real)] = real, variable, shadow
        if shadow is not None:
            self._variables[id(shadow)] = variable
        return shadow

    def _read(self, value: object, expression: str, *, is_mutable: bool = True) -> str:
        variable = self.source.assign(expression)
        self.source.require(f"type({variable}) is {self.source.name(type(value))}")
        if is_mutable:
            self._mutable[type(value)].append(variable)
        return variable

    def _require_same(self, value: object, expression: str, *, by_value: bool = False) -> None:
        if expression == (own := self.source.name(value)):
            return
        if by_value:
            variable = self.source.assign(expression)
            self.source.require(
                f"{variable} is {own} or {self.source.name(_is_same)}({variable}, {own})"
            )
        else:
            self.source.require(f"{expression} is {own}")

    def wrap(
        self, value: Any, expression: str, path: str, role: Role = Role.CAPTURED, name: str = ""
    ) -> Any:
        """`path` is how the user would write it, and `name` what errors call it."""
        kind, name = type(value), name or f"'{path}'"
        if id(value) in self._variables or is_proxy(value) or issubclass(kind, Array | Number):
            return value
        if known := self._known.get(id(value)):
            if expression != self.source.find_name(value):
                self.source.require(f"{expression} is {known[1]}")
            return known[2]
        if is_number(value):
            return self._wrap_number(value, expression, name, role)
        if find_framework(value):
            return self._wrap_tensor(value, expression, name, role)
        if role is not Role.CAPTURED:
            self._inputs.refuse_foreign(value, name)
        if issubclass(kind, tuple) or find_base(kind):
            return self._wrap_container(value, expression, path, role)
        if issubclass(kind, type | types.ModuleType):
            self._require_same(value, expression)
            return self.wrap_class(value) if issubclass(kind, type) else self._wrap_module(value)
        if (
            callable(value)
            and (shadow := self._wrap_callable(value, expression, path)) is not MISSING
        ):
            return shadow
        if self.is_constant(value):
            self._require_same(
                value, expression, by_value=find_in_class(kind, "__eq__")[0] is not object
            )
            return replace_function(value, self) if callable(value) else value
        attributes = Attributes(self, value, self._read(value, expression), path)
        self._recorders.append(attributes.record_changes)
        return self._note(value, str(attributes.variable), make_proxy(attributes))

    def _wrap_number(self, value: Any, expression: str, name: str, role: Role) -> Any:
        has_changed = False
        if role is Role.CAPTURED:
            self.numbers[name].add(repr(value))
            earlier = self._history.get(name, {repr(value)})
            has_changed = earlier != {repr(value)}
        if not (has_changed or role is Role.ARGUMENT):
            self._require_same(value, expression, by_value=True)
            return value
        self.leaves.append(self._read(value, expression, is_mutable=False))
        return self._inputs.add(value, name, is_hidden=role is Role.CAPTURED)

    def _wrap_tensor(self, value: Any, expression: str, name: str, role: Role) -> Any:
        variable, is_hidden = self._read(value, expression), role is Role.CAPTURED
        if self._inputs.takes(value, name, is_hidden=is_hidden):
            self.leaves.append(variable)
            return self._note(value, variable, self._inputs.add(value, name, is_hidden=is_hidden))
        # It is a constant of the program, for as long as its elements stay the same.
        framework, source = find_framework(value), self.source
        assert framework
        contents, copy = framework.fingerprint(value), framework.copy(value)
        source.require(
            f"{source.name(framework.fingerprint)}({variable}) == {source.name(contents)}"
        )

        def refuse_change() -> None:
            if framework.fingerprint(copy) != contents:
                raise TraceError(
                    f"{name} is changed in place, but cannot be an argument of the program; put it "
                    "on the device of the other tensors, and use only what can be traced on it"
                )

        self._recorders.append(refuse_change)
        return self._note(value, variable, copy)

    def _wrap_items(self, value: Any, variable: str, path: str, role: Role) -> list[Any]:
        source, base = self.source, find_base(type(value))
        items = read_items(value) if base else list(enumerate(value))
        values, is_dict = [item for _, item in items], isinstance(value, dict)
        are_same = source.name(_are_same)
        if is_dict and items:
            source.require(f"{are_same}({variable}, {source.name(tuple(key for key, _ in items))})")
        if type(value) not in (tuple, list, dict):
            elements = base.values if is_dict else (base or tuple).__iter__
            variable = source.assign(f"[*{source.name(elements)}({variable})]")
            is_dict = False
        is_table = role is not Role.ARGUMENT and len(items) > _MAX_SINGLE_GUARDS
        if base is set or (is_table and all(type(x) in (int, float, str, bool) for x in values)):
            source.require(
                f"{are_same}({variable}{'.values()' * is_dict}, {source.name(tuple(values))})"
            )
            return values
        if not (is_dict and items):
            source.require(f"len({variable}) == {len(items)}")
        return [
            self.wrap(
                item,
                f"{variable}[{source.name(key) if is_dict else at}]",
                f"{path}[{key!r}]",
                role,
                f"item {key!r} in '{path}'",
            )
            for at, (key, item) in enumerate(items)
        ]

    def _wrap_container(self, value: Any, expression: str, path: str, role: Role) -> Any:
        is_tuple, kind = isinstance(value, tuple), self._subclass(type(value))
        variable = self._read(value, expression, is_mutable=not is_tuple)
        if is_tuple:
            values = self._wrap_items(value, variable, path, role)
            if kind is type(value) and _are_identical(values, value):
                return value
            return make_tuple(kind, values)
        shadow = self._note(value, variable, make_empty(value, kind))
        keys = [key for key, _ in read_items(value)]
        replace_items(shadow, keys, self._wrap_items(value, variable, path, role))
        if not self.is_library(type(value).__module__) and hasattr(value, "__dict__"):
            object.__setattr__(
                shadow, "__dict__", self.wrap(vars(value), f"vars({variable})", path)
            )
        before = read_items(shadow)

        def record_changes() -> None:
            after = read_items(shadow)
            if len(after) != len(before) or any(
                old is not new or key != other
                for (key, old), (other, new) in zip(before, after, strict=True)
            ):
                self.effects.append(
                    (replace_items, shadow, [k for k, _ in after], [v for _, v in after])
                )

        self._recorders.append(record_changes)
        return shadow

    def _subclass(self, kind: type) -> type:
        """Python's own code looks into a container, so it gets no proxy, but cloned methods."""
        if self.is_library(kind.__module__) or kind in self._subclasses:
            return self._subclasses.get(kind, kind)
        members: dict[str, Any] = {}
        for owner in kind.__mro__[::-1]:
            for name, found in vars(owner).items():
                members.pop(name, None)
                function = found.fget if type(found) is property and not found.fset else found
                if type(function) is types.FunctionType and not self._is_foreign(function):
                    method = self._defer(function)
                    members[name] = method if function is found else property(method)
        own = type(kind)(kind.__name__, (kind,), members | {"__slots__": ()}) if members else kind
        return self._subclasses.setdefault(kind, own)

    def _defer(self, function: Any) -> Callable[..., Any]:
        return lambda *arguments, **options: self.adopt(function)(*arguments, **options)

    def wrap_class(self, kind: type) -> Any:
        kind = self.get_real_class(unwrap_class(kind))
        if known := self._known.get(id(kind)):
            return known[2]
        has_clock = kind.__module__ == "datetime" and hasattr(kind, "today")
        if self.is_library(kind.__module__) and not has_clock:
            return replace_function(kind, self)
        if issubclass(kind, BaseException | enum.Enum):
            return kind
        attributes = Attributes(
            self, kind, self.source.assign(self.source.name(kind)), kind.__name__
        )
        attributes.proxy = ClassProxy(kind.__name__, (), {"_attributes": attributes})
        self._recorders.append(attributes.record_changes)
        return self._note(kind, str(attributes.variable), attributes.proxy)

    def instantiate(self, kind: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        if issubclass(kind, tuple) or find_base(kind):
            return self._subclass(kind)(*arguments, **options)
        if kind.__new__ is not object.__new__ or type(kind).__call__ is not type.__call__:
            return kind(*arguments, **options)
        proxy = make_proxy(Attributes(self, object.__new__(kind), None, kind.__name__))
        proxy.__init__(*arguments, **options)
        return proxy

    def _get_namespace(self, real: dict[str, Any]) -> Namespace:
        if id(real) not in self._namespaces:
            self._namespaces[id(real)] = namespace = Namespace(self, real)
            self._recorders.append(namespace.record_changes)
        return self._namespaces[id(real)]

    def _wrap_module(self, module: types.ModuleType) -> Any:
        proxy = ModuleProxy(module, self._get_namespace(vars(module)))
        return self._note(module, self.source.assign(self.source.name(module)), proxy)

    def _is_foreign(self, function: types.FunctionType) -> bool:
        name = function.__globals__.get("__name__")
        return self.is_library(name) or str(name).startswith("namedtuple_")

    def _wrap_callable(self, value: Any, expression: str, path: str) -> Any:
        """MISSING for one that holds nothing of the user's."""

        def wrap_parts(*names: str) -> list[Any]:
            variable = self._read(value, expression, is_mutable=False)
            return [self.wrap(getattr(value, name), f"{variable}.{name}", path) for name in names]

        kind = type(value)
        if kind is types.FunctionType:
            # A library's decorator may hold the user's function.
            inner = getattr(value, "__wrapped__", None) if value.__closure__ else None
            if not self._is_foreign(value) or (inner and not self.is_library(inner.__module__)):
                return self._clone(value, self.source.assign(expression), path)
        elif self.is_jitted(value):
            return wrap_parts("__wrapped__")[0]
        elif kind is functools.partial:
            function, arguments, options = wrap_parts("func", "args", "keywords")
            return functools.partial(function, *arguments, **options)
        elif kind is types.MethodType and not isinstance(value.__self__, enum.Enum):
            if (
                not self.is_constant(value.__self__)
                and type(value.__func__) is not types.FunctionType
                and not self.is_jitted(value.__func__)
            ):
                return getattr(*wrap_parts("__self__", "__name__"))
            function, owner = wrap_parts("__func__", "__self__")
            return types.MethodType(function, owner)
        elif kind in (types.BuiltinMethodType, types.MethodWrapperType):
            owner = value.__self__
            if isinstance(owner, type):
                self.source.require(f"{expression} == {self.source.name(value)}")
                return replace_function(value, self)
            if owner is not None and not isinstance(owner, types.ModuleType):
                return getattr(*wrap_parts("__self__", "__name__"))
        return MISSING

    def _clone(self, function: types.FunctionType, variable: str, path: str) -> Any:
        code, source = function.__code__, self.source
        source.require(f"{variable}.__code__ is {source.name(code)}")
        source.require(f"{variable}.__globals__ is {source.name(function.__globals__)}")
        scope = function.__globals__
        if not self._is_foreign(function):
            scope = self._get_namespace(scope)
            for name in _list_class_globals(code):
                scope.get(name)
        fresh: list[tuple[Any, str, str]] = []
        cells = []
        for at, (name, cell) in enumerate(
            zip(code.co_freevars, function.__closure__ or (), strict=True)
        ):
            expression = f"{variable}.__closure__[{at}]"
            if name == "__class__":
                cells.append(cell)
            elif id(cell) in self._known:
                cells.append(self.wrap(cell, expression, name))
            else:
                fresh.append((cell, source.assign(expression), name))
                cells.append(self._note(cell, fresh[-1][1], types.CellType()))
        clone = types.FunctionType(code, scope, function.__name__, None, tuple(cells))
        clone.__qualname__, clone.__doc__ = function.__qualname__, function.__doc__
        self._note(function, variable, clone)
        for cell, own, name in fresh:
            self._fill_cell(cell, own, name)
        for part in ("__defaults__", "__kwdefaults__", "__dict__"):
            if part != "__kwdefaults__" or code.co_kwonlyargcount:
                setattr(clone, part, self.wrap(getattr(function, part), f"{variable}.{part}", path))
        return clone

    def _fill_cell(self, cell: types.CellType, variable: str, name: str) -> None:
        def read(cell: types.CellType) -> Any:
            with contextlib.suppress(ValueError):
                return cell.cell_contents
            return MISSING

        shadow = self._known[id(cell)][2]
        if read(cell) is not MISSING:
            shadow.cell_contents = self.wrap(read(cell), f"{variable}.cell_contents", name)
        before = read(shadow)

        def record_changes() -> None:
            if (after := read(shadow)) is MISSING and before is not MISSING:
                self.effects.append((delattr, shadow, "cell_contents"))
            elif after is not before:
                self.effects.append((setattr, shadow, "cell_contents", after))

        self._recorders.append(record_changes)

    def finish(self) -> None:
        """Notes what the function has changed, and that what was not the same must stay apart."""
        for record_changes in self._recorders:
            record_changes()
        for variables in self._mutable.values():
            if len(variables) > 3:
                ids = ", ".join(f"id({each})" for each in variables)
                self.source.require(f"len({{{ids}}}) == {len(variables)}")
            elif len(variables) > 1:
                self.source.require(" is not ".join(variables + variables[: len(variables) - 2]))
