"""Stand-ins for objects, classes and modules. They note what is read, and keep what is written."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, MappingView
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..._ir.errors import TraceError
from ..trace import Jitted
from .guards import Role
from .items import find_base

if TYPE_CHECKING:
    from .shadows import Shadows

MISSING: Any = object()


def find_in_class(kind: type, name: str, after: type | None = None) -> tuple[Any, Any]:
    """The class that defines it, and the attribute as it stands there."""
    bases = kind.__mro__[kind.__mro__.index(after) + 1 if after else 0 :]
    return next(((b, vars(b)[name]) for b in bases if name in vars(b)), (None, MISSING))


def list_slots(kind: type) -> list[str]:
    members = (found for base in kind.__mro__ for found in vars(base).values())
    return [each.__name__ for each in members if isinstance(each, types.MemberDescriptorType)]


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Namespace(dict[str, Any]):
    """A module's globals. Python asks a subclass of dict for those that it lacks."""

    def __init__(self, shadows: Shadows, real: dict[str, Any]) -> None:
        own = ("__name__", "__package__", "__spec__", "__file__")
        super().__init__({n: real[n] for n in own if n in real}, __builtins__=shadows.builtins)
        self.shadows, self.real = shadows, real
        self.loaded: dict[str, Any] = {}

    def __missing__(self, name: str) -> Any:
        shadows, source = self.shadows, self.shadows.source
        if name in self.loaded or name not in self.real:
            raise KeyError(name)
        value = self.real[name]
        expression = f"{source.name(self.real)}[{source.name(name)}]"
        if shadows.is_library(self.real.get("__name__")) and (
            callable(value) or isinstance(value, types.ModuleType) or _is_special(name)
        ):
            expression = source.name(value)
        self[name] = self.loaded[name] = shadows.wrap(value, expression, name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        if super().__contains__(name) or name in self.loaded:
            return super().__contains__(name)
        source, is_there = self.shadows.source, name in self.real
        source.require(f"({source.name(name)} in {source.name(self.real)}) is {is_there}")
        return is_there

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def record_changes(self) -> None:
        for name in dict.fromkeys([*self, *self.loaded]):
            value = dict.get(self, name, MISSING)
            if value is MISSING:
                self.shadows.effects.append((self.real.pop, name))
            elif value is not self.loaded.get(name, MISSING) and not _is_special(name):
                self.shadows.effects.append((functools.partial(self.real.__setitem__, name), value))


@dataclass
class Attributes:
    """Those of one object or class, as the traced function sees them."""

    shadows: Shadows
    real: Any
    #: What names the real one in the guards. None if the function has made it.
    variable: str | None
    path: str
    proxy: Any = None
    loaded: dict[str, Any] = field(default_factory=dict)
    #: It is the proxy's own `__dict__`. What has been deleted is MISSING.
    written: dict[str, Any] = field(default_factory=dict)
    #: Whether that has been given out, and so holds all.
    _is_whole: bool = False

    @property
    def kind(self) -> type:
        return self.real if isinstance(self.real, type) else type(self.real)

    def bind(self, owner: type, name: str) -> Any:
        """An attribute of a class that is code, with the proxy as its `self`. Else MISSING."""
        found, source = vars(owner)[name], self.shadows.source
        instance = None if isinstance(self.real, type) else self.proxy

        def clone(function: Any, suffix: str = "") -> Any:
            expression = f"{source.name(vars(owner))}[{source.name(name)}]{suffix}"
            if self.shadows.is_library(owner.__module__):
                return function
            return self.shadows.wrap(function, expression, f"{owner.__name__}.{name}")

        if isinstance(found, types.FunctionType) or issubclass(type(found), Jitted):
            return clone(found) if instance is None else types.MethodType(clone(found), instance)
        if isinstance(found, staticmethod):
            return clone(found.__func__, ".__func__")
        if isinstance(found, classmethod):
            is_container = issubclass(self.kind, tuple) or find_base(self.kind)
            kind = (self.shadows.subclass if is_container else self.shadows.wrap_class)(self.kind)
            return types.MethodType(clone(found.__func__, ".__func__"), kind)
        if instance is None:
            return MISSING
        if isinstance(found, property):
            return clone(found.fget, ".fget")(instance)
        if isinstance(found, functools.cached_property):
            if self.variable:
                source.require(f"{source.name(name)} not in vars({self.variable})")
            return self.written.setdefault(name, clone(found.func, ".func")(instance))
        if owner is object and callable(found):
            return found.__get__(instance, type(instance)) if hasattr(found, "__get__") else found
        if isinstance(getattr(type(found), "__get__", None), types.FunctionType):
            return clone(found).__get__(instance, self.kind)
        if hasattr(found, "cache_info"):
            return functools.partial(self.shadows.adopt(found), instance)
        if self.variable and issubclass(self.kind, types.MappingProxyType | MappingView):
            return getattr(self._copy_contents(), name) if callable(found) else MISSING
        if inspect.ismethoddescriptor(found) and callable(found):
            return functools.partial(self._refuse, name)
        return MISSING

    def _copy_contents(self) -> Any:
        """Of a view of a dict."""
        if "" not in self.loaded:
            kind = dict if self.kind is types.MappingProxyType else list
            expression = f"{self.shadows.source.name(kind)}({self.variable})"
            self.loaded[""] = self.shadows.wrap(kind(self.real), expression, self.path, Role.WHOLE)
        return self.loaded[""]

    def _refuse(self, method: str, *_: object, **__: object) -> None:
        raise TraceError(
            f"'{self.path}' is a {self.kind.__name__}, whose {method} would be called only once, "
            "when the function is traced; do that outside it, and pass the result in as an argument"
        )

    def _load(self, name: str) -> Any:
        source, value = self.shadows.source, getattr(self.real, name, MISSING)
        if _is_special(name) and (value is MISSING or not callable(value)):
            return value
        if not self.variable and value is not MISSING and not hasattr(self.kind, name):
            return value
        owner = self.variable or source.name(self.kind)
        if value is MISSING:
            source.require(f"not hasattr({owner}, {source.name(name)})")
            return value
        expression = f"getattr({owner}, {source.name(name)})"
        return self.shadows.wrap(value, expression, f"{self.path}.{name}")

    def _require_lookup(self, name: str, owner: type | None) -> None:
        """Nothing may come to hide the class's attribute, or its lack of one."""
        source, kind = self.shadows.source, self.shadows.source.name(self.kind)
        if (
            self.variable
            and not isinstance(self.real, type)
            and hasattr(self.real, "__dict__")
            and not _is_special(name)
        ):
            source.require(f"{source.name(name)} not in {self.variable}.__dict__")
        if not owner:
            source.require(f"not hasattr({kind}, {source.name(name)})")
        for base in self.kind.__mro__[: self.kind.__mro__.index(owner)] if owner else ():
            if not self.shadows.is_library(base.__module__):
                source.require(f"{source.name(name)} not in {source.name(vars(base))}")

    def _find_written_in_class(self, name: str) -> Any:
        for base in self.kind.__mro__:
            proxy = self.shadows.find_class_proxy(base)
            if type(proxy) is ClassProxy and name in (
                written := _get_class_attributes(proxy).written
            ):
                return written[name]
            if name in vars(base):
                break
        return MISSING

    def _look_up(self, name: str) -> Any:
        """In Python's order: a descriptor that can be set, the object's own, the class's."""
        owner, found = find_in_class(self.kind, name)
        is_class = isinstance(self.real, type)
        comes_first = not is_class and hasattr(type(found), "__set__")
        if comes_first and (bound := self.bind(owner, name)) is not MISSING:
            return bound
        if name in self.written or (not is_class and name in getattr(self.real, "__dict__", ())):
            return self._get_own(name)
        if (value := self._find_written_in_class(name)) is not MISSING:
            self._require_lookup(name, owner)
            return value
        if owner and (bound := self.bind(owner, name)) is not MISSING:
            self._require_lookup(name, owner)
            return bound
        if not owner and self._has_own("__getattr__"):
            self._require_lookup(name, owner)
            return self.get("__getattr__")(name)
        return self._get_own(name)

    def _get_own(self, name: str) -> Any:
        if name in self.written:
            return self.written[name]
        if name not in self.loaded:
            self.loaded[name] = self._load(name)
        return MISSING if self._is_whole and name in vars(self.real) else self.loaded[name]

    def get(self, name: str) -> Any:
        if name == "__dict__" and not isinstance(self.real, type):
            return self.load_all()
        if (value := self._look_up(name)) is MISSING:
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")
        return value

    def _has_own(self, method: str) -> bool:
        """Whether the user's code defines it."""
        owner = find_in_class(type(self.real), method)[0]
        return bool(owner) and not self.shadows.is_library(owner.__module__)

    def load_all(self) -> dict[str, Any]:
        if not self._is_whole and self.variable:
            source, own = self.shadows.source, vars(self.real)
            source.require(f"tuple(vars({self.variable})) == {source.name(tuple(own))}")
            for name in [each for each in own if each not in self.loaded]:
                expression = f"vars({self.variable})[{source.name(name)}]"
                self.loaded[name] = self.shadows.wrap(own[name], expression, f"{self.path}.{name}")
            values = {name: self.loaded[name] for name in own} | self.written
            self.written.clear()
            self.written.update({name: x for name, x in values.items() if x is not MISSING})
            self._is_whole = True
        return self.written

    def copy_state(self) -> dict[str, Any]:
        slots = list_slots(self.kind)
        state = {name: value for name in slots if (value := self._get_own(name)) is not MISSING}
        return state | (self.load_all() if hasattr(self.real, "__dict__") else {})

    def set(self, name: str, value: Any) -> None:
        owner, found = find_in_class(type(self.real), name)
        source = self.shadows.source
        if self._has_own("__setattr__") and not isinstance(self.real, type):
            self.get("__setattr__")(name, value)
        elif isinstance(found, property):
            if not found.fset:
                raise AttributeError(f"property '{name}' of '{self.kind.__name__}' has no setter")
            expression = f"{source.name(vars(owner))}[{source.name(name)}].fset"
            self.shadows.wrap(found.fset, expression, name)(self.proxy, value)
        elif isinstance(getattr(type(found), "__set__", None), types.FunctionType):
            self.shadows.wrap(found, source.name(found), name).__set__(self.proxy, value)
        else:
            self.written[name] = value

    def record_changes(self) -> None:
        removed = vars(self.real).keys() - self.written.keys() if self._is_whole else ()
        for name, value in (dict.fromkeys(removed, MISSING) | self.written).items():
            if value is MISSING:
                self.shadows.effects.append((_remove, self.proxy, name))
            elif value is not self.loaded.get(name, MISSING):
                self.shadows.effects.append(
                    (self._choose_assignment(name), self.proxy, name, value)
                )

    def _choose_assignment(self, name: str) -> Callable[..., None]:
        """The user's own code for it has run already."""
        if isinstance(self.real, type):
            return setattr
        found = find_in_class(self.kind, name)[1]
        if isinstance(found, property) or isinstance(
            getattr(type(found), "__set__", None), types.FunctionType
        ):
            return lambda real, name, value: real.__dict__.update({name: value})
        return object.__setattr__ if self._has_own("__setattr__") else setattr


def _remove(real: object, name: str) -> None:
    """The function may have made the attribute too."""
    with contextlib.suppress(AttributeError):
        delattr(real, name)


def get_attributes(proxy: object) -> Attributes:
    found: Attributes = object.__getattribute__(proxy, "_attributes")
    return found


def _rebuild(kind: type, values: dict[str, Any]) -> object:
    made: object = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(made, name, value)
    return made


class ObjectProxy:
    __slots__ = ("__dict__", "__weakref__", "_attributes")

    def __getattribute__(self, name: str) -> Any:
        own = get_attributes(self)
        if name == "__class__":
            scope = sys._getframe(1).f_globals
            is_traced = isinstance(scope, Namespace) or scope.get("__name__") == "dataclasses"
            return own.shadows.wrap_class(own.kind) if is_traced else own.kind
        if name == "__reduce_ex__":
            return lambda _: (_rebuild, (own.kind, own.copy_state()))
        return own.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        get_attributes(self).set(name, value)

    def __delattr__(self, name: str) -> None:
        get_attributes(self).written[name] = MISSING

    def __hash__(self) -> int:
        return hash(_identify(self))

    def __eq__(self, other: object) -> bool:
        return _identify(self) is (_identify(other) if is_proxy(other) else other)

    def __repr__(self) -> str:
        return repr(_identify(self))


def _identify(proxy: object) -> Any:
    own = get_attributes(proxy)
    if own.variable:
        own.shadows.source.require(f"{own.variable} is {own.shadows.source.name(own.real)}")
    return own.real


def is_proxy(value: object) -> bool:
    return issubclass(type(value), ObjectProxy)


_NOT_FORWARDED = {"new", "init", "del", "getattribute", "getattr", "setattr", "delattr", "class"}
_NOT_FORWARDED |= {"init_subclass", "class_getitem", "subclasshook", "reduce_ex", "set_name"}


@functools.lru_cache(maxsize=256)
def _make_proxy_class(kind: type) -> type:
    """Python looks for special methods in the class alone."""

    def forward(name: str) -> Callable[..., Any]:
        return lambda self, *rest, **options: get_attributes(self).get(name)(*rest, **options)

    members: dict[str, Any] = {"__slots__": ()}
    for name in filter(_is_special, dir(kind)):
        owner, found = find_in_class(kind, name)
        if name in ("__dataclass_fields__", "__match_args__") or (name, found) == (
            "__hash__",
            None,
        ):
            members[name] = found
        elif callable(found) and owner is not object and name.strip("_") not in _NOT_FORWARDED:
            members[name] = forward(name)
    return type(kind.__name__, (ObjectProxy,), members)


def make_proxy(attributes: Attributes) -> Any:
    proxy: object = object.__new__(_make_proxy_class(attributes.kind))
    attributes.proxy = proxy
    object.__setattr__(proxy, "_attributes", attributes)
    attributes.written = object.__getattribute__(proxy, "__dict__")
    return proxy


class ClassProxy(type):
    """Its instances are classes, so that they work in `isinstance` and `match`."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if bases:
            return types.new_class(name, unwrap_class(bases), None, lambda own: own.update(members))
        return super().__new__(cls, name, bases, members)

    def __getattribute__(cls, name: str) -> Any:
        own = _get_class_attributes(cls)
        if name == "__new__":
            return lambda kind, *rest, **options: own.real.__new__(
                unwrap_class(kind), *rest, **options
            )
        is_code = isinstance(find_in_class(own.real, name)[1], types.FunctionType)
        return getattr(own.real, name) if _is_special(name) and not is_code else own.get(name)

    def __setattr__(cls, name: str, value: Any) -> None:
        _get_class_attributes(cls).written[name] = value

    def __call__(cls, /, *arguments: Any, **options: Any) -> Any:
        own = _get_class_attributes(cls)
        return own.shadows.instantiate(own.real, arguments, options)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, unwrap_class(cls))

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(unwrap_class(kind), unwrap_class(cls))

    def __getitem__(cls, key: Any) -> Any:
        return unwrap_class(cls)[key]

    def __hash__(cls) -> int:
        return hash(unwrap_class(cls))

    def __eq__(cls, other: object) -> bool:
        return unwrap_class(cls) is unwrap_class(other)

    def __repr__(cls) -> str:
        return repr(unwrap_class(cls))


def _get_class_attributes(proxy: type) -> Attributes:
    found: Attributes = type.__getattribute__(proxy, "_attributes")
    return found


def unwrap_class(kind: Any) -> Any:
    if type(kind) is tuple:
        return tuple(map(unwrap_class, kind))
    return _get_class_attributes(kind).real if type(kind) is ClassProxy else kind


class ModuleProxy(types.ModuleType):
    def __init__(self, real: types.ModuleType, namespace: Namespace) -> None:
        object.__setattr__(self, "_parts", (real, namespace))

    def __getattribute__(self, name: str) -> Any:
        real, namespace = object.__getattribute__(self, "_parts")
        if name == "__dict__":
            return namespace
        if _is_special(name):
            return getattr(real, name)
        try:
            return namespace[name]
        except KeyError:
            pass
        # A module may make an attribute when it is asked for.
        source, value = namespace.shadows.source, getattr(real, name, MISSING)
        if value is MISSING:
            source.require(f"not hasattr({source.name(real)}, {source.name(name)})")
            return getattr(real, name)
        expression = f"getattr({source.name(real)}, {source.name(name)})"
        return namespace.shadows.wrap(value, expression, name)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__getattribute__(self, "_parts")[1][name] = value


class SuperProxy:
    def __init__(self, after: type, attributes: Attributes) -> None:
        self._parts = after, attributes

    def __getattribute__(self, name: str) -> Any:
        after, attributes = object.__getattribute__(self, "_parts")
        owner, found = find_in_class(attributes.kind, name, after)
        if not owner:
            raise AttributeError(f"'super' object has no attribute '{name}'")
        bound = attributes.bind(owner, name)
        if bound is not MISSING:
            return bound
        source = attributes.shadows.source
        return attributes.shadows.wrap(
            found, f"{source.name(vars(owner))}[{source.name(name)}]", name
        )
