"""A first trace of a combiner, which notes how many dimensions it uses of what it is given.

Until then the state's shape is open, so the combiner gets probes. An op on those is only noted.
One that needs dimensions, as a subscript does, asks for them, and for that its operand is
computed under the shapes so far.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from .._ir.operators import Traced
from .._ir.trees import flatten, unflatten
from .._tracing.array import Array
from .._tracing.trace import ACTIVE, current

_REDUCTIONS = ("sum", "prod", "max", "min", "amax", "amin", "any", "all")


class Reading(Protocol):
    """One way to divide the arrays into lines and states, which can be revised."""

    #: Counts the revisions.
    revision: int

    def revise(self, missing: int, leaves: frozenset[int]) -> bool:
        """Gives a value that is made of these leaves so many more dimensions, if it can."""


def deferring(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if (trace := ACTIVE.get()) and trace.reading:
            return _defer(name, function, arguments, options)
        return function(*arguments, **options)

    return call


def compute(tree: Any) -> Any:
    """With a value in the place of each probe."""
    leaves, structure = flatten(tree)
    return unflatten(structure, (x.compute() if type(x) is Probe else x for x in leaves))


def _list_probes(tree: Any) -> list[Probe]:
    return [x for x in flatten(tree)[0] if type(x) is Probe]


def _ask(x: Any, count_missing: Callable[[tuple[int, ...]], int]) -> None:
    """Revises the reading until the probe has the dimensions that are wanted of its shape."""
    while type(x) is Probe:
        value = x.compute()
        is_element = isinstance(value, np.ndarray) or (type(value) is Array and value.is_scalar)
        missing = count_missing(value.shape) if is_element else 0
        if missing <= 0 or not x.reading.revise(missing, x.leaves):
            return


def _count_missing_for(key: Any, shape: Sequence[int]) -> int:
    entries = [each for each in (key if type(key) is tuple else (key,)) if each is not None]
    dots = next((at for at, each in enumerate(entries) if each is ...), len(entries))
    before, after = entries[:dots], entries[dots + 1 :]
    pairs = [*zip(before, shape, strict=False), *zip(after[::-1], shape[::-1], strict=False)]
    is_outside = any(type(index) is int and not -size <= index < size for index, size in pairs)
    return max(max(len(before) + len(after), 1) - len(shape), is_outside)


def _ask_for_axes(x: Any, axes: Any) -> None:
    counts = [max(a + 1, -a) for a in flatten(axes)[0] if type(a) is int]
    _ask(x, lambda shape: max(counts, default=1) - len(shape))


def _ask_for_product(a: Any, b: Any) -> None:
    # Two elements of one array multiply to a third only if they are matrices.
    is_own = type(a) is type(b) is Probe and a.is_given and b.is_given and a.leaves == b.leaves
    for x in (a, b):
        _ask(x, lambda shape: 2 - len(shape) if is_own or not shape else 0)


def _defer(
    name: str, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Probe:
    if name in ("get_item", "getitem", "_assign"):
        _ask(arguments[0], functools.partial(_count_missing_for, arguments[1]))
    elif name == "matmul" and len(arguments) == 2:
        _ask_for_product(*arguments)
    elif arguments and name in _REDUCTIONS:
        _ask_for_axes(arguments[0], options.get("axis", arguments[1:2]))
    elif arguments and name == "swapaxes":
        _ask_for_axes(arguments[0], arguments[1:])
    inputs = _list_probes((arguments, options))
    # A list may be changed before the probe is computed.
    given, named = unflatten(*flatten((arguments, options))[::-1])
    return Probe(
        current().reading,
        lambda: function(*compute(given), **compute(named)),
        frozenset().union(*(each.leaves for each in inputs)),
        inputs,
    )


def _assign(target: Any, key: Any, value: Any) -> Any:
    changed = target.copy()
    changed[key] = value
    return changed


def _call_method(name: str, x: Any, *arguments: Any, **options: Any) -> Any:
    return getattr(x, name)(*arguments, **options)


class Probe(Traced):
    """A value of the combiner, and how to compute it under any reading."""

    __array_priority__ = 2000

    def __init__(
        self,
        reading: Reading,
        make: Callable[[], Any],
        leaves: frozenset[int],
        inputs: Sequence[Probe] | None = None,
    ) -> None:
        self.reading, self.leaves, self.is_given = reading, leaves, inputs is None
        self._make, self._inputs = make, inputs or ()
        self._value: Any = None
        self._revision = -1

    def compute(self) -> Any:
        # A long combiner is deeper than Python's stack.
        pending, revision = [self], self.reading.revision
        with current().probing(None):
            while pending:
                probe = pending[-1]
                if stale := [each for each in probe._inputs if each._revision != revision]:
                    pending += stale
                elif pending.pop()._revision != revision:
                    probe._value, probe._revision = probe._make(), revision
        return self._value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "mT":
            _ask_for_axes(self, -2)
        if name in ("T", "mT", "real", "imag"):
            return _defer(name, getattr, (self, name), {})
        if not callable(getattr(np.ndarray, name, None)) and not callable(
            getattr(self.compute(), name)
        ):
            return getattr(self.compute(), name)
        method = functools.partial(_call_method, name)
        return lambda *arguments, **options: _defer(name, method, (self, *arguments), options)

    def __setitem__(self, key: Any, value: Any) -> None:
        before = Probe(self.reading, self._make, self.leaves, self._inputs)
        vars(self).update(vars(_defer("_assign", _assign, (before, key, value), {})))

    def __len__(self) -> int:
        _ask_for_axes(self, 0)
        return len(self.compute())

    def __iter__(self) -> Iterator[Any]:
        if isinstance(value := self.compute(), dict):
            return iter(value)
        return (_defer("getitem", operator.getitem, (self, at), {}) for at in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = "sum" if method in ("reduce", "accumulate") else ufunc.__name__
        return _defer(name, getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj):
            return function(*compute(arguments), **options)
        return _defer(function.__name__, function, arguments, options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _defer(function.__name__, function, args, kwargs or {})


def _define_operators() -> None:
    def define(name: str, function: Callable[..., Any], step: int = 1) -> None:
        own = function.__name__
        setattr(Probe, f"__{name}__", lambda *xs: _defer(own, function, xs[::step], {}))

    reflected = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
    for name in f"{reflected} lt le gt ge eq ne neg pos abs invert getitem".split():
        define(name, getattr(operator, f"__{name}__"))
    for name in reflected.split():
        define("r" + name, getattr(operator, f"__{name}__"), -1)
    define("divmod", divmod)
    define("rdivmod", divmod, -1)

    # These need the value now, and mostly refuse.
    def define_eager(name: str) -> None:
        setattr(
            Probe, name, lambda x, *rest, **named: _call_method(name, x.compute(), *rest, **named)
        )

    for name in ("bool", "index", "int", "float", "complex", "round", "array", "repr", "format"):
        define_eager(f"__{name}__")


_define_operators()
