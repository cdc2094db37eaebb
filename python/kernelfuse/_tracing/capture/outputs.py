"""How each call rebuilds what the traced function returned, or left in a container or an object."""

import copy
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._frameworks.dlpack import DeviceArray, DLPack, Warp, get_original
from ..._frameworks.known import find_framework
from ..._ir.dtypes import DType
from ..._ir.errors import TraceError
from ..._ir.sizes import Leaves, Number
from ..array import Array
from ..emitting import as_tensor
from ..inputs import Inputs
from ..storage import TorchShape
from .items import find_base, make_empty, make_tuple, read_items, replace_items
from .libraries import UnreadPath
from .proxies import MISSING, get_attributes, is_proxy, list_slots
from .shadows import Shadows


@dataclass(slots=True)
class Finished:
    """One call, after its run."""

    results: Sequence[Any]
    leaves: Leaves
    #: Of the nodes of its sizes.
    values: Sequence[Any]
    #: All that its guards have read.
    variables: Sequence[Any]
    built: dict[int, Any] = field(default_factory=dict)


Builder: TypeAlias = Callable[[Finished], Any]


def _once(
    key: int, create: Builder, fill: Callable[[Any, Finished], None] | None = None
) -> Builder:
    """What the function made once is made once, however often it is referred to."""

    def build(call: Finished) -> Any:
        if key not in call.built:
            call.built[key] = create(call)
            if fill:
                fill(call.built[key], call)
        return call.built[key]

    return build


class Outputs:
    """A builder keeps nothing of the trace alive."""

    def __init__(self, inputs: Inputs, shadows: Shadows | None) -> None:
        self._inputs, self._shadows = inputs, shadows
        #: The program's results, and the nodes and whether any variables that builders read.
        self.made: list[Array] = []
        self.nodes: list[int] = []
        self.reads_variables = self.reads_values = False
        self._builders: dict[int, tuple[object, Builder]] = {}
        self._views: list[tuple[Array, list[Builder]]] = []

    def describe(self, value: Any) -> Builder:
        if id(value) not in self._builders:
            self._builders[id(value)] = value, self._describe(value)
        return self._builders[id(value)][1]

    def _describe_array(self, x: Array) -> Builder:
        if (origin := x.origin) is not None:
            if isinstance(self._inputs.leaves[origin], DeviceArray):
                return lambda call: get_original(call.leaves[origin])
            return lambda call: call.leaves[origin]
        x.require_one_meaning()
        if self._shadows and x.has_base_among(lambda _: True):
            # Whether it is a view of something that is given out too shows only at the end.
            settled: list[Builder] = []
            self._views.append((x, settled))
            return _once(id(x), lambda call: settled[0](call))
        return self._make(x)

    def _describe_view(self, x: Array) -> Builder | None:
        def is_real(each: Array) -> bool:
            if each.origin is not None:
                return not isinstance(self._inputs.leaves[each.origin], DeviceArray)
            return id(each) in self._builders and not isinstance(framework, DLPack)

        framework = self._inputs.place.framework
        if not x.has_base_among(is_real) or not (found := x.find_base()):
            return None
        base, replay = found
        self.reads_values = True
        build = self.describe(base) if is_real(base) else self._describe_view(base)
        return build and (lambda call: replay(build(call), call.values))

    def _make(self, x: Array) -> Builder:
        at = len(self.made)
        self.made.append(as_tensor(x))
        if isinstance(self._inputs.place.framework, Warp):
            return lambda call: get_original(call.results[at])
        if x.is_element:
            return _once(id(x), lambda call: call.results[at][()])
        return lambda call: call.results[at]

    def _describe(self, value: Any) -> Builder:
        kind, shadows = type(value), self._shadows
        if issubclass(kind, Array):
            return self._describe_array(value)
        if issubclass(kind, Number):
            node, offset = value.term
            self.nodes.append(node)
            self.reads_values = True
            return lambda call: call.values[node] + offset if offset else call.values[node]
        if shadows and (variable := shadows.find_variable(value)) is not None:
            self.reads_variables = True
            return lambda call: call.variables[variable]
        kind = shadows.get_real_class(kind) if shadows else kind
        if issubclass(kind, tuple):
            kind = sys.modules["torch"].Size if kind is TorchShape else kind
            parts = list(map(self.describe, value))
            if kind is tuple:
                return lambda call: tuple([part(call) for part in parts])
            return lambda call: make_tuple(kind, [part(call) for part in parts])
        if find_base(kind):
            return self._describe_container(value, kind)
        if kind is UnreadPath:
            value = Path(value)
        elif kind is DType:
            value = self._inputs.place.framework.spell(value)
        elif isinstance(value, np.ndarray) and value.dtype == object:
            raise TraceError(
                "an array of Python objects cannot be given out; make it with kernelfuse.array"
            )
        elif owner := find_framework(value):
            return _once(id(value), lambda _: owner.copy(value))
        elif shadows and (
            is_proxy(value) or not shadows.is_constant(value) or kind is types.FunctionType
        ):
            return self._describe_object(value, shadows)
        return lambda _: value

    def _describe_container(self, value: Any, kind: type) -> Builder:
        empty, keys = make_empty(value, kind), [key for key, _ in read_items(value)]
        parts: list[Builder] = []
        attributes: list[Builder] = []

        def fill(made: Any, call: Finished) -> None:
            replace_items(made, [key(call) for key in names], [part(call) for part in parts])
            for each in attributes:
                object.__setattr__(made, "__dict__", each(call))

        names = list(map(self.describe, keys)) if issubclass(kind, dict) else []
        build = _once(id(value), lambda _: make_empty(empty, kind), fill)
        self._builders[id(value)] = value, build
        parts += (self.describe(item) for _, item in read_items(value))
        if own := getattr(value, "__dict__", None):
            attributes.append(self.describe(own))
        return build

    def _describe_object(self, value: Any, shadows: Shadows) -> Builder:
        if is_proxy(value):
            kind, members = get_attributes(value).kind, get_attributes(value).written
        elif isinstance(value, types.FunctionType) and shadows.is_library(value.__module__):
            return lambda _: value
        elif isinstance(value, bytearray | np.random.Generator | np.random.RandomState):
            return _once(id(value), lambda _: copy.deepcopy(value))
        elif (
            callable(value)
            or isinstance(value, Iterator)
            or not (hasattr(value, "__dict__") or hasattr(value, "__slots__"))
        ):
            raise TraceError(
                f"{self._inputs.function} gives out a {type(value).__name__}, which may hold "
                "traced values; give arrays, numbers, and containers or plain objects of them"
            )
        else:
            slots = (name for name in list_slots(type(value)) if hasattr(value, name))
            kind, members = type(value), {name: getattr(value, name) for name in slots}
            members |= getattr(value, "__dict__", {})
        parts: dict[str, Builder] = {}

        def fill(made: Any, call: Finished) -> None:
            for name, part in parts.items():
                object.__setattr__(made, name, part(call))

        build = _once(id(value), lambda _: kind.__new__(kind), fill)  # type: ignore[call-overload]
        self._builders[id(value)] = value, build
        parts |= {name: self.describe(x) for name, x in members.items() if x is not MISSING}
        return build

    def describe_call(self, output: Any, effects: Sequence[tuple[Any, ...]]) -> Builder:
        """It gives the output, after the effects."""
        result = self.describe(output)
        steps = [(function, self.describe(tuple(rest))) for function, *rest in effects]
        for x, settled in self._views:
            settled.append(self._describe_view(x) or self._make(x))

        def finish(call: Finished) -> Any:
            for function, arguments in steps:
                function(*arguments(call))
            return result(call)

        return finish if steps else result
