"""The tensors and numbers that a program takes, and what the traced function gets for each."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._frameworks.base import HOST
from .._frameworks.dlpack import DeviceArray, DLPack, adopt
from .._frameworks.known import find_framework, get_framework, get_owner
from .._frameworks.numpy import NumPy
from .._frameworks.places import Place
from .._ir.dtypes import DType, find_dtype, float64, int64
from .._ir.errors import TraceError
from .._ir.sizes import Leaves, get_example, is_number, is_symbolic
from .._ir.writer import Argument
from .array import Array
from .lists import Lists
from .operands import MAX_CONSTANT_ELEMENTS
from .overlap import Overlaps, SharedMemory
from .scalars import cast, join_complex
from .trace import current

WRAP_BUFFER = "pass bytes as numpy.frombuffer(data, numpy.uint8)"


class Tensor(NamedTuple):
    """An argument, as far as all calls of one program agree on it."""

    dtype: DType | None
    #: Each 0 or 1 where it is that, and else 2.
    sizes: tuple[int, ...]
    #: The GPU, or HOST.
    ordinal: int
    is_weak: bool
    #: Whether it is one number in host memory and no more, which a kernel can take by value.
    is_number: bool


def classify(leaf: Any) -> object:
    if owner := find_framework(leaf):
        sizes, ordinal = tuple(min(get_example(n), 2) for n in leaf.shape), owner.locate(leaf)
        is_single = ordinal == HOST and not sizes
        is_plain = is_single and not (owner.is_intercepted() or owner.is_carried(leaf))
        return Tensor(find_dtype(leaf.dtype), sizes, ordinal, owner.is_weak(leaf), is_plain)
    if is_symbolic(leaf):
        return leaf.node.pytype
    is_huge = isinstance(leaf, int | np.integer) and not int64.holds(int(leaf))
    return type(leaf) if is_number(leaf) and not is_huge else (type(leaf), leaf)


def _spell_number(number: Any) -> str:
    """Unlike equality, this tells -0.0 from 0.0, and finds a NaN the same as itself."""
    return repr(float(number) if is_symbolic(number) else number)


class Leaf(NamedTuple):
    #: As errors call it.
    name: str
    #: Whether the function has found it by itself, and was not given it.
    is_hidden: bool = False


def choose_place(leaves: Leaves, about: Sequence[Leaf]) -> Place | None:
    """A single number in host memory goes with any device, and a captured NumPy array too.

    The array of a library that is not known goes with those of any other on its device.
    """

    def rank(at: int) -> tuple[bool, ...]:
        owner, is_hidden = get_owner(leaves[at]), about[at].is_hidden
        is_single = not leaves[at].shape and owner.locate(leaves[at]) == HOST
        is_numpy, is_foreign = isinstance(owner, NumPy), isinstance(owner, DLPack)
        stays = not owner.moves_arrays
        return (
            stays,
            is_hidden and is_numpy,
            is_single,
            is_foreign,
            is_hidden,
            is_single and is_numpy,
        )

    tensors = [at for at, leaf in enumerate(leaves) if find_framework(leaf)]
    return Place.of(leaves[min(tensors, key=rank)]) if tensors else None


@dataclass
class Choices:
    """What one attempt at tracing passes on to the next."""

    place: Place | None = None
    #: The sizes and numbers that are constants: a leaf's name, and a dimension or -1.
    pinned: set[tuple[str, int]] = field(default_factory=set)
    #: The names of the captured tensors that are constants.
    frozen: set[str] = field(default_factory=set)
    #: Whether captured containers may be guarded item by item.
    allows_sparse: bool = True
    lists: Lists = field(default_factory=Lists)
    overlaps: Overlaps = ()
    #: With overlaps, all leaves, as an earlier trace has found them.
    known: Leaves = ()


class Unplaced(Exception):
    """The function must be traced again, now that a tensor has shown where it runs."""


class Inputs:
    def __init__(self, function: str, choices: Choices) -> None:
        self.function, self.choices = function, choices
        self.place = choices.place or Place.on(get_framework(NumPy), "cpu")
        self.leaves: list[Any] = []
        self.about: list[Leaf] = []
        #: What the function has got for each.
        self.traced: list[Any] = []
        #: All tensors that it has met, with those that it got as constants.
        self.met: list[tuple[Any, Leaf]] = []
        self.shared = SharedMemory(choices.overlaps)
        #: Other things that hold the real tensors.
        self.tables: list[Any] = []
        #: Whether any container has a sparse stand-in, and whether one has proved not to do.
        self.has_sparse = self.is_given_up = False

    def refuse(self, name: str, cause: str) -> TraceError:
        return TraceError(f"{name} of {self.function} {cause}")

    def refuse_buffer(self, value: object, name: str) -> None:
        if isinstance(value, bytearray | memoryview):
            raise self.refuse(name, f"is a {type(value).__name__}; {WRAP_BUFFER}")

    def adopt(self, value: object, name: str) -> DeviceArray:
        try:
            return adopt(value)
        except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
            cause = f"is a {type(value).__name__} that DLPack cannot pass ({error})"
            raise self.refuse(name, f"{cause}; copy it to a plain array") from error

    def _find_obstacle(self, x: Any, *, is_hidden: bool) -> str | None:
        owner, place = get_owner(x), self.place
        if not (dtype := find_dtype(x.dtype)):
            is_text = getattr(x.dtype, "kind", None) == "S"
            remedy = "pass its .view(numpy.uint8)" if is_text else "cast it to another"
            return f"has the type {x.dtype}; {remedy}"
        ordinal, is_numpy = owner.locate(x), isinstance(owner, NumPy)
        is_foreign = isinstance(owner, DLPack)
        if place.framework.moves_arrays and (owner is place.framework or is_numpy or is_foreign):
            return None
        if ordinal == HOST and not x.shape:
            is_stranded = dtype.kind == "c" and place.ordinal != HOST
            return f"is complex and on the host; move it to {place.device}" if is_stranded else None
        is_taken = owner is place.framework or is_foreign or (is_hidden and is_numpy)
        if is_taken and ordinal == place.ordinal:
            return None
        return (
            f"is {owner.name}'s on {owner.get_device(x)}, and another is {place.framework.name}'s "
            f"on {place.device}; give all from one library and device"
        )

    def takes(self, x: Any, name: str, *, is_hidden: bool) -> bool:
        """Whether the tensor can be an argument of the program. One that is given must."""
        self.met.append((x, Leaf(name, is_hidden)))
        obstacle = self._find_obstacle(x, is_hidden=is_hidden)
        if obstacle and not is_hidden and self.choices.place:
            raise self.refuse(name, obstacle)
        return not self.choices.place or not (obstacle or name in self.choices.frozen)

    def require_placed(self) -> None:
        """Ends the first attempt, which only looks for the place, if the arguments show it."""
        if not self.choices.place and self.met:
            raise Unplaced

    def release(self) -> None:
        """Stand-ins refer to each other, so tensors would live until the next collection."""
        for each in (self.leaves, self.met, *self.tables):
            each.clear()

    def list_freezable(self, sources: set[str] | None) -> set[str]:
        """The captured tensors that can be constants, among these values if any are given."""
        return {
            self.about[at].name
            for at, (leaf, x) in enumerate(zip(self.leaves, self.traced, strict=False))
            if self.about[at].is_hidden
            and (sources is None or f"%arg{at}" in sources)
            and (owner := find_framework(leaf))
            and owner.can_copy(leaf)
            and not x.version
            and math.prod(leaf.shape) <= MAX_CONSTANT_ELEMENTS
        }

    def add(self, value: Any, name: str, *, is_hidden: bool = False) -> Any:
        if not self.choices.place and find_framework(value):
            if is_hidden:
                raise Unplaced
            return None
        self.leaves.append(value)
        self.about.append(Leaf(name, is_hidden))
        with current().outside_step(), current().probing(None), current().detaching(False):
            self.traced.append(self._declare(len(self.leaves) - 1, classify(value)))
        return self.traced[-1]

    def _declare_number(self, at: int, dimension: int, value: Any) -> Any:
        sizes, value = current().sizes, get_example(value)
        symbol = sizes.add_symbol((at, dimension), value)
        if (self.about[at].name, dimension) not in self.choices.pinned:
            return symbol
        if type(value) is int:
            sizes.compute(operator.eq, symbol, value)
        else:
            sizes.compute(_spell_number, symbol)
        return value

    def _declare(self, at: int, kind: object) -> Any:
        trace, value, name = current(), self.leaves[at], f"%arg{at}"
        if not isinstance(kind, Tensor):
            if isinstance(kind, tuple):
                return value
            number = self._declare_number(at, -1, value)
            if not isinstance(value, complex | np.complexfloating):
                trace.declare_number(name, type(get_example(value)), leaf=at)
            return number
        dtype = kind.dtype
        assert dtype
        place = self.place
        if place.framework.moves_arrays:
            dtype = trace.rules.canonical(dtype)
        elif kind.is_number and place.ordinal != HOST and not place.is_intercepted:
            passed = float64 if dtype.kind == "f" else int64
            trace.arguments[name] = Argument(passed.mlir, leaf=at)
            x = cast(Array([name], passed), dtype)
            x.origin = at
            return x
        shape = tuple(
            n if n < 2 else self._declare_number(at, d, value.shape[d])
            for d, n in enumerate(kind.sizes)
        )
        if self.shared.holds(at):
            x = self.shared.make_view(at, dtype, shape)
        else:
            is_complex = dtype.kind == "c"
            x = Array([name], dtype.part, shape + (2,) * is_complex)
            trace.arguments[name] = Argument(x.type, leaf=at)
            x = join_complex(x[..., 0], x[..., 1]) if is_complex else x
        x.origin, x.yields, x.is_box = at, kind.is_weak, True
        x.find_strides = lambda: trace.read_strides(at)
        return x
