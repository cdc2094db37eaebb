"""Gives a traced function stand-ins for all that it can reach, so that it changes nothing real.

Each value is known by the expression that reads it from the call's arguments or from a constant.
Those expressions, with a guard for each, make the function that later calls check themselves with.
"""

import enum
import functools
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ..._frameworks.arraylike import convert, is_table
from ..._frameworks.dlpack import adopt
from ..._frameworks.known import find_framework
from ..._ir.errors import TraceError
from ..._ir.sizes import Number, is_number, is_symbolic
from ..._ir.source import Source
from ..array import Array
from ..inputs import Inputs
from ..overlap import may_overlap
from ..trace import current
from .builtins import make_builtins
from .calls import find_stand_in, recalled, wrap_constant
from .constants import require_unchanged
from .containers import SPARSE, make_subclass, wrap_container
from .effects import refusing_effects
from .functions import wrap_callable
from .guards import History, Role, is_same
from .items import find_base
from .libraries import is_constant, is_library
from .proxies import (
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

#: What a tensor tells without showing its elements.
_OF_TENSORS = {"grad", "requires_grad", "is_leaf", "device", "is_cuda", "is_cpu", "strides"}


class Shadows:
    def __init__(self, inputs: Inputs, package: str, history: History) -> None:
        self.source, self._inputs, self._package, self._history = Source(), inputs, package, history
        #: By name, the values of the captured numbers and tables.
        self.values: dict[str, set[str]] = defaultdict(set)
        #: What names each of the leaves in the source.
        self.leaves: list[str] = []
        #: Each is a function and its arguments, to be called after every run.
        self.effects: list[tuple[Any, ...]] = []
        #: When the function has ended, they add the effects that show in their stand-ins.
        self.recorders: list[Callable[[], None]] = []
        #: The numbers of the variables that hold the locks which it takes.
        self.locks: dict[int, None] = {}
        self.builtins = make_builtins(self)
        #: The real one, its variable and its stand-in, by the id of the first and of the last.
        self._by_real: dict[int, tuple[Any, str, Any]] = {}
        self._by_shadow: dict[int, tuple[Any, str, Any]] = {}
        self._mutable: dict[type, list[str]] = defaultdict(list)
        self._namespaces: dict[int, Namespace] = {}
        self._subclasses: dict[type, type] = {}
        self._unchanged: set[int] = set()
        inputs.tables += self._by_real, self._by_shadow, self._namespaces
        inputs.tables += self.recorders, self.effects
        current().adopt = self.adopt
        current().refusing_effects = functools.partial(refusing_effects, self)

    def is_library(self, module: str | None) -> bool:
        return is_library(module, self._package)

    def is_constant(self, value: object) -> bool:
        return is_constant(value, self._package)

    def is_foreign(self, function: types.FunctionType) -> bool:
        name = function.__globals__.get("__name__")
        return self.is_library(name) or str(name).startswith("namedtuple_")

    def is_steady(self, name: str, value: object) -> bool:
        """Whether it has had this value in all earlier traces."""
        self.values[name].add(text := repr(value))
        return self._history.values.get(name, {text}) == {text}

    def require_whole(self, path: str) -> None:
        self._history.whole.add(path)
        self._inputs.is_given_up = True

    def knows(self, real: object) -> bool:
        return id(real) in self._by_real

    def find_variable(self, shadow: object) -> int | None:
        """The number of the variable that holds what it stands for."""
        return int(known[1][1:]) if (known := self._by_shadow.get(id(shadow))) else None

    def find_real(self, shadow: Any) -> Any:
        """What it stands for, as a constant of the program."""
        if issubclass(type(shadow), Number):
            return shadow.fix()
        if type(shadow) is tuple:
            return tuple(map(self.find_real, shadow))
        if not (known := self._by_shadow.get(id(shadow))):
            return shadow
        self.source.require(f"{known[1]} is {self.source.name(known[0])}")
        return known[0]

    def identify(self, shadow: object) -> int:
        """As `id`."""
        if not (known := self._by_shadow.get(id(shadow))):
            return id(shadow)
        self.source.require(f"id({known[1]}) == {id(known[0])}")
        return id(known[0])

    def note(self, real: object, variable: str, shadow: Any) -> Any:
        self._by_real[id(real)] = real, variable, shadow
        if shadow is not None:
            self._by_shadow[id(shadow)] = real, variable, shadow
        return shadow

    def read(self, value: object, expression: str, *, is_mutable: bool = True) -> str:
        """Gives it a variable, and guards its type."""
        variable = self.source.assign(expression)
        # Dynamo has a module's tables of hooks as plain dicts.
        is_loose = type(value) is OrderedDict or is_number(value) or is_symbolic(value)
        is_loose = is_loose or bool(find_framework(value))
        require = self.source.require_exactly if is_loose else self.source.require
        require(f"type({variable}) is {self.source.name(type(value))}")
        if is_mutable:
            self._mutable[type(value)].append(variable)
        return variable

    def require_same(self, value: object, expression: str) -> None:
        source = self.source
        if expression == (own := source.name(value)):
            return
        if find_in_class(type(value), "__eq__")[0] is object:
            source.require(f"{expression} is {own}")
        else:
            variable = source.assign(expression)
            source.require(f"{variable} is {own} or {source.name(is_same)}({variable}, {own})")

    def require_unchanged(self, member: enum.Enum) -> None:
        """A member must stay itself, for `is` and `match`, so its methods see the real values."""
        is_plain = type(member.value) in (int, float, str) and not any(
            hasattr(found, "__get__")
            for name, found in vars(type(member)).items()
            if not name.startswith("_") and name not in type(member).__members__
        )
        if not is_plain and not self.is_library(type(member).__module__):
            require_unchanged(self, member, self.source.name(member), self._unchanged)

    def adopt(self, function: Any) -> Any:
        """The stand-in for a function that is known to be the same in every call."""
        path = getattr(function, "__name__", "self")
        return self.wrap(function, self.source.name(function), path)

    def wrap(
        self, value: Any, expression: str, path: str, role: Role = Role.CAPTURED, name: str = ""
    ) -> Any:
        """`path` is how the user would write it, and `name` what errors call it."""
        kind, name = type(value), name or f"'{path}'"
        if id(value) in self._by_shadow or is_proxy(value) or issubclass(kind, Array | Number):
            return value
        if known := self._by_real.get(id(value)):
            if expression != self.source.find_name(value):
                self.source.require(f"{expression} is {known[1]}")
            return known[2]
        if is_number(value) or (is_symbolic(value) and value.node.pytype is not bool):
            return self._wrap_number(value, expression, name, role)
        if find_framework(value):
            return self._wrap_tensor(value, expression, path, name, role)
        lists, may_be_array = self._inputs.choices.lists, kind is list and role is Role.ARGUMENT
        is_listed = may_be_array and lists.is_array(value, name)
        if (is_plain := is_listed or is_table(value)) or hasattr(kind, "__dlpack__"):
            variable = self.read(value, expression)
            adopted = convert(value) if is_plain else self._inputs.adopt(value, name)
            expression = f"{self.source.name(convert if is_plain else adopt)}({variable})"
            return self.note(
                value, variable, self._wrap_tensor(adopted, expression, path, name, role)
            )
        if not role.is_hidden:
            self._inputs.refuse_buffer(value, name)
        if kind in SPARSE and role is Role.CAPTURED and self._may_be_sparse(path):
            variable = self.read(value, expression)
            return self.note(value, variable, SPARSE[kind](self, value, variable, path))
        if issubclass(kind, tuple) or find_base(kind):
            shadow = wrap_container(
                self, value, expression, path, Role.CAPTURED if role.is_hidden else role
            )
            if may_be_array:
                lists.note(shadow, name)
            return shadow
        if issubclass(kind, type | types.ModuleType):
            self.require_same(value, expression)
            return self.wrap_class(value) if issubclass(kind, type) else self._wrap_module(value)
        shadow = wrap_callable(self, value, expression, path) if callable(value) else MISSING
        if shadow is not MISSING:
            return shadow
        if self.is_constant(value):
            return wrap_constant(self, value, expression, path)
        return self.wrap_object(value, expression, path)

    def _may_be_sparse(self, path: str) -> bool:
        """That may cost a second attempt, so not in the first trace, which is mostly the last."""
        inputs = self._inputs
        is_sparse = self._history.has_traced and inputs.choices.allows_sparse
        inputs.has_sparse |= (is_sparse := is_sparse and path not in self._history.whole)
        return is_sparse

    def wrap_object(self, value: Any, expression: str, path: str) -> Any:
        attributes = Attributes(self, value, self.read(value, expression), path)
        self.recorders.append(attributes.record_changes)
        return self.note(value, str(attributes.variable), make_proxy(attributes))

    def _wrap_number(self, value: Any, expression: str, name: str, role: Role) -> Any:
        is_free = role is Role.ARGUMENT
        if role.is_hidden:
            is_free = (
                not self.is_steady(name, value) and (name, -1) not in self._inputs.choices.pinned
            )
        if not (is_free or is_symbolic(value)):
            self.require_same(value, expression)
            return value
        if not is_free and role is Role.STATIC:
            self._inputs.choices.pinned.add((name, -1))
        self.leaves.append(self.read(value, expression, is_mutable=False))
        return self._inputs.add(value, name, is_hidden=role.is_hidden)

    def _wrap_tensor(self, value: Any, expression: str, path: str, name: str, role: Role) -> Any:
        variable = self.read(value, expression)
        if not self._inputs.takes(value, name, is_hidden=role.is_hidden):
            return self.note(value, variable, self._freeze(value, variable, name))
        self.leaves.append(variable)
        if (x := self._inputs.add(value, name, is_hidden=role.is_hidden)) is not None:
            attributes = Attributes(self, value, variable, path, x)
            x.plain_class = type(value)
            x.follow_attributes(
                attributes, lambda name: name in _OF_TENSORS or not hasattr(type(value), name)
            )
            self.recorders.append(attributes.record_changes)
        return self.note(value, variable, x)

    def _freeze(self, value: Any, variable: str, name: str) -> Any:
        """A tensor that is a constant of the program, for as long as its elements stay the same."""
        framework, source = find_framework(value), self.source
        assert framework
        contents, copy = framework.fingerprint(value), framework.copy(value)
        fingerprint = source.name(framework.fingerprint)
        source.require(f"{fingerprint}({variable}) == {source.name(contents)}")

        def refuse_change() -> None:
            is_changed = framework.fingerprint(copy) != contents
            inputs = zip(self.leaves, self._inputs.leaves, self._inputs.traced, strict=True)
            for own, leaf, x in inputs:
                if isinstance(x, Array) and x.version:
                    is_changed |= may_overlap(value, leaf)
                    source.require(f"not {source.name(may_overlap)}({variable}, {own})")
            if is_changed:
                raise TraceError(
                    f"{name} is changed in place, but cannot be an argument of the program; put it "
                    "on the device of the other tensors, and use only what can be traced on it"
                )

        self.recorders.append(refuse_change)
        return copy

    def subclass(self, kind: type) -> type:
        """That of the stand-ins for a container of this class."""
        if kind not in self._subclasses and not self.is_library(kind.__module__):
            self._subclasses[kind] = make_subclass(self, kind)
        return self._subclasses.get(kind, kind)

    def get_real_class(self, kind: type) -> type:
        return next((real for real, own in self._subclasses.items() if own is kind), kind)

    def find_class_proxy(self, kind: type) -> Any:
        return known[2] if (known := self._by_real.get(id(kind))) else None

    def wrap_class(self, kind: type) -> Any:
        kind = self.get_real_class(unwrap_class(kind))
        if self.knows(kind):
            return self.find_class_proxy(kind)
        has_clock = kind.__module__ == "datetime" and hasattr(kind, "today")
        if self.is_library(kind.__module__) and not has_clock:
            return find_stand_in(kind, self)
        if issubclass(kind, enum.Enum):
            for member in kind:
                self.require_unchanged(member)
        if issubclass(kind, BaseException | enum.Enum):
            return kind
        variable = self.source.assign(self.source.name(kind))
        attributes = Attributes(self, kind, variable, kind.__name__)
        attributes.proxy = ClassProxy(kind.__name__, (), {"_attributes": attributes})
        self.recorders.append(attributes.record_changes)
        return self.note(kind, variable, attributes.proxy)

    def instantiate(self, kind: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        if issubclass(kind, tuple) or find_base(kind):
            return self.subclass(kind)(*arguments, **options)
        if kind.__new__ is not object.__new__ or type(kind).__call__ is not type.__call__:
            # With no arguments, it is likely to give its one instance.
            is_single = not (arguments or options)
            return (
                recalled(kind, self, kind.__name__)() if is_single else kind(*arguments, **options)
            )
        proxy = make_proxy(Attributes(self, object.__new__(kind), None, kind.__name__))
        proxy.__init__(*arguments, **options)
        return proxy

    def get_namespace(self, real: dict[str, Any]) -> Namespace:
        if id(real) not in self._namespaces:
            self._namespaces[id(real)] = namespace = Namespace(self, real)
            self.recorders.append(namespace.record_changes)
        return self._namespaces[id(real)]

    def _wrap_module(self, module: types.ModuleType) -> Any:
        proxy = ModuleProxy(module, self.get_namespace(vars(module)))
        return self.note(module, self.source.assign(self.source.name(module)), proxy)

    def finish(self) -> None:
        """Notes what the function has changed, and that what was not the same must stay apart."""
        for record_changes in self.recorders:
            record_changes()
        for variables in self._mutable.values():
            if len(variables) > 3:
                ids = ", ".join(f"id({each})" for each in variables)
                self.source.require_exactly(f"len({{{ids}}}) == {len(variables)}")
            elif len(variables) > 1:
                self.source.require_exactly(
                    " is not ".join(variables + variables[: len(variables) - 2])
                )
