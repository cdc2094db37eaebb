"""The state of one trace, which a context variable holds while its function runs."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from .._frameworks.known import find_framework, get_owner
from .._frameworks.places import Place
from .._ir.errors import TraceError
from .._ir.sizes import Dim, Leaves, Shape, get_example, get_hint
from .._ir.writer import NAMES, Writer

ACTIVE: ContextVar["Trace | None"] = ContextVar("kernelfuse.trace", default=None)


def current() -> "Trace":
    if trace := ACTIVE.get():
        return trace
    raise TraceError("this works only while a function is traced; put it under @kernelfuse.jit")


class Jitted:
    """A function under `jit`, as a trace that calls it sees it."""

    __wrapped__: Callable[..., Any]
    _fastmath: bool


def with_fastmath(function: Callable[..., Any], fastmath: bool) -> Callable[..., Any]:
    """A function under `jit` keeps its own setting, whatever its caller's."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        with current().approximating(fastmath):
            return function(*arguments, **options)

    return call


def _read_stride(at: int, dimension: int, leaves: Leaves) -> int:
    return get_owner(leaves[at]).get_strides(leaves[at])[dimension]


def _are_in_order(count: int, leaves: Leaves) -> bool:
    for x in leaves[:count]:
        if owner := find_framework(x):
            pairs = zip(
                map(get_example, x.shape), map(get_example, owner.get_strides(x)), strict=True
            )
            steps = [abs(step) for size, step in pairs if size > 1 and step]
            if steps != sorted(steps, reverse=True):
                return False
    return True


class Trace(Writer):
    def __init__(self, place: Place, leaves: Leaves, *, locates: bool) -> None:
        super().__init__(locates=locates)
        self.place, self.rules, self.framework = place, place.rules, place.framework
        #: Gives the stand-in for a function that is called from outside all stand-ins.
        self.adopt: Callable[[Any], Any] = lambda function: function
        #: Around a call of this step, it refuses changes to Python's own state.
        self.refusing_effects: Callable[[Any], AbstractContextManager[Any]] = contextlib.nullcontext
        #: Counts assignments.
        self.writes = 0
        #: The values that the plain function may not have in row-major order, though all its
        #: arguments are.
        self.reordered: set[str] = set()
        #: Whether one of our elementwise functions is at work, on types that it has settled.
        self.is_lifting = False
        #: Whether functions and divisions may be approximate.
        self.fastmath = False
        #: How many of the functions that are running will be differentiated.
        self.recordings = 0
        #: The shape of a combiner's state, while probes are finding it.
        self.reading: Any = None
        #: The lengths, in this call, of the axes that have been scanned.
        self.scanned: set[int] = set()
        self._leaves = leaves
        self._detaches: bool | None = None

    def emit_many(self, count: int, op: str, *, outside: bool = False) -> list[str]:
        names = super().emit_many(count, op, outside=outside)
        if self.reordered and not self.reordered.isdisjoint(NAMES.findall(op)):
            self.reordered.update(names)
        return names

    @property
    def is_detaching(self) -> bool:
        """Whether what is computed now is a constant to the gradients, as under `torch.no_grad`."""
        if self._detaches is not None:
            return self._detaches
        return self.place.is_tracking and not self.framework.is_tracking()

    def mix_along(self, shape: Sequence[Dim], *axes: int) -> None:
        """Threads exchange a step's elements along these dimensions, so they must be static."""
        if self.step:
            self.sizes.pin(*(shape[at] for at in axes))
            sizes = {at - len(shape): get_hint(shape[at]) for at in axes}
            self.step.uses_of_shapes += [each for each in sizes.items() if each[1] != 1]

    def show_shape(self, shape: Shape) -> None:
        """The user's code has asked for it."""
        if self.step:
            self.step.uses_of_shapes.append(tuple(map(get_hint, shape)))

    @contextlib.contextmanager
    def _setting(self, name: str, value: object) -> Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, before)

    def approximating(self, fastmath: bool) -> AbstractContextManager[None]:
        return self._setting("fastmath", fastmath)

    def detaching(self, detaches: bool) -> AbstractContextManager[None]:
        return self._setting("_detaches", detaches)

    def probing(self, reading: object) -> AbstractContextManager[None]:
        return self._setting("reading", reading)

    def read(self, function: Callable[[Leaves], Any]) -> Any:
        return self.sizes.read(function, self._leaves)

    def read_strides(self, at: int) -> Shape:
        dimensions = range(len(self._leaves[at].shape))
        return tuple(self.read(functools.partial(_read_stride, at, d)) for d in dimensions)

    def are_arguments_in_order(self) -> bool:
        return bool(self.read(functools.partial(_are_in_order, len(self._leaves))))


def region(arguments: Sequence[str], lines: Sequence[str], last: str) -> str:
    indented = "".join(f"  {line}\n" for line in (*lines, last))
    return f"{{\n^bb0({', '.join(map(current().locate, arguments))}):\n{indented}}}"
