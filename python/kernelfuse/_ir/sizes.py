"""Sizes and numbers that are known only at a call, and the guards under which a trace holds."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .errors import TraceError, is_asked_by_us
from .operators import Traced, ops
from .source import Source

#: An argument's position among the leaves, and one of its dimensions, or -1 for a number's value.
Symbol: TypeAlias = tuple[int, int]
#: A node, or -1 for none, and what is added to it.
Term: TypeAlias = tuple[int, int]
Leaves: TypeAlias = Sequence[Any]

#: What a program can compute from sizes, and so make shapes of.
INDEX_OPS: dict[object, str] = {
    operator.add: "addi",
    operator.sub: "subi",
    operator.mul: "muli",
    operator.floordiv: "floordivsi",
}
_INDEX_LIMIT = 1 << 63


def is_number(value: object) -> bool:
    return type(value) in (int, float, complex) or issubclass(type(value), np.number)


def is_symbolic(value: object) -> bool:
    """Whether it is a number of PyTorch's tracers, which keep guards of their own on it."""
    return type(value).__name__ in ("SymInt", "SymFloat", "SymBool")


def get_example(value: Any) -> Any:
    """A symbolic number's value in the call that its tracer has seen. Any other stays as it is."""
    if not is_symbolic(value):
        return value
    if value.node.hint is None:
        raise TraceError("a size depends on data; call this function before or outside that op")
    return value.node.pytype(value.node.hint)


def _is_index(value: object) -> bool:
    return type(value) is int or issubclass(type(value), Size)


def get_term(size: Dim) -> Term:
    return size.term if isinstance(size, Size) else (-1, size)


def get_hint(number: Any) -> Any:
    """Its value in the call that is being traced."""
    return number.hint if isinstance(number, Number) else number


def same(a: Dim, b: Dim) -> bool:
    """Whether they are equal in every call. Unlike `==`, it adds no guard."""
    return get_term(a) == get_term(b)


def same_shape(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


class Node(NamedTuple):
    #: None for a symbol, which is then the operands. With no operands, it takes the leaves.
    function: Callable[..., Any] | None
    operands: tuple[Any, ...]
    kind: type
    #: Whether it may differ between calls with the same shapes and integers.
    is_volatile: bool

    @property
    def is_index_op(self) -> bool:
        return self.function in INDEX_OPS and all(map(_is_index, self.operands))

    def list_inputs(self) -> list[int]:
        return [each.term[0] for each in self.operands if isinstance(each, Number)]


class Sizes:
    """The expressions on the numbers of one trace, each after its operands.

    The host evaluates them with Python's own operators, so they mean what they do there.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[object, int] = {}
        #: The values that some nodes must have.
        self._guards: dict[int, object] = {}
        #: Symbols whose value the function has asked for. It is traced again with them constant.
        self.pinned: set[Symbol] = set()

    def _add(self, node: Node, hint: Any) -> Any:
        names = (x.term if isinstance(x, Number) else (type(x), repr(x)) for x in node.operands)
        number = self._numbers.setdefault((node.function, *names), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        if is_number(hint):
            return (Size if type(hint) is int else Number)(self, (number, 0), hint)
        self._guards[number] = hint
        return hint

    def add_symbol(self, symbol: Symbol, hint: Any) -> Any:
        is_integer = isinstance(hint, int | np.integer)
        return self._add(Node(None, symbol, type(hint), not is_integer), hint)

    def require_own(self, number: object) -> None:
        if isinstance(number, Number) and number.sizes is not self:
            raise TraceError("this number is left over from another call; pass it as an argument")

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        """A result that is no number, such as a comparison's, is given as it is, and guarded."""
        for each in operands:
            self.require_own(each)
        hint = function(*map(get_hint, operands))
        if type(hint) is int and abs(hint) >= _INDEX_LIMIT:
            self.pin(*operands)
            return hint
        node = Node(function, operands, type(hint), is_volatile=False)
        # A call with another integer, even one made from floats, is prepared anew.
        inputs = (self.nodes[at] for at in node.list_inputs())
        is_volatile = any(each.is_volatile and each.kind is not int for each in inputs)
        return self._add(node._replace(is_volatile=is_volatile), hint)

    def read(self, function: Callable[[Leaves], Any], leaves: Leaves) -> Any:
        """Something else about the leaves, such as a stride."""
        hint = get_example(function(leaves))
        return self._add(Node(function, (), type(hint), is_volatile=True), hint)

    def find_inputs(self, numbers: Iterable[int]) -> list[int]:
        """These nodes and all that they follow from, in order."""
        found, pending = set(), list(numbers)
        while pending:
            if (number := pending.pop()) not in found:
                found.add(number)
                pending += self.nodes[number].list_inputs()
        return sorted(found)

    def pin(self, *numbers: Any) -> None:
        for at in self.find_inputs(x.term[0] for x in numbers if isinstance(x, Number)):
            if not (node := self.nodes[at]).function:
                self.pinned.add(node.operands)

    def _write(self, source: Source, number: int) -> None:
        def spell(x: Any) -> str:
            if not isinstance(x, Number):
                return source.name(x)
            return f"values[{x.term[0]}]" + (f" + {source.name(x.term[1])}" if x.term[1] else "")

        node, symbolic = self.nodes[number], f"{source.name(is_symbolic)}(value)"
        if node.function:
            operands = ", ".join(map(spell, node.operands)) or "leaves"
            source.add(f"value = {source.name(node.function)}({operands})")
            source.require(f"type(value) is {source.name(node.kind)} or {symbolic}")
        else:
            leaf, dimension = node.operands
            source.add(f"value = leaves[{leaf}]" + f".shape[{dimension}]" * (dimension >= 0))
        if node.kind is bool and number in self._guards:
            source.require("value" if self._guards[number] else "not value")
        elif number in self._guards:
            source.require(f"value == {source.name(self._guards[number])}")
        elif node.function and node.kind is int:
            source.require(f"{symbolic} or abs(value) < {_INDEX_LIMIT}")

    def compile_all(self) -> Callable[[Leaves], list[Any] | None]:
        """The function gives each node's value, or None if a guard does not hold."""
        source = Source()
        source.add("values = []")
        for number in range(len(self.nodes)):
            self._write(source, number)
            source.add("values.append(value)")
        return source.compile("leaves", "values")

    def compile_volatile(self, used: Iterable[int]) -> Callable[..., list[Any] | None] | None:
        """The same, from the values of a call with equal shapes and integers. None if those do."""
        harmless = (None, operator.add, operator.sub, operator.mul, operator.neg)
        risky = (at for at, node in enumerate(self.nodes) if node.function not in harmless)
        needed = [at for at in self.find_inputs([*used, *risky]) if self.nodes[at].is_volatile]
        source = Source()
        source.add("values = values.copy()")
        for number in needed:
            self._write(source, number)
            if self.nodes[number].kind is int:
                source.require(f"value == values[{number}]")
            source.add(f"values[{number}] = value")
        return source.compile("leaves, values", "values") if needed else None


def get_value(number: Any, values: Sequence[Any]) -> Any:
    """In the call whose nodes have these values."""
    if not isinstance(number, Number):
        return number
    node, offset = number.term
    return values[node] + offset if offset else values[node]


def _compute_index(function: Callable[[Any, Any], Any], a: Dim, b: Dim) -> Any:
    """Simplifies, so that equal sizes mostly have equal terms."""
    sizes = next(each.sizes for each in (a, b) if isinstance(each, Size))
    if function in (operator.add, operator.mul) and get_term(a) < get_term(b):
        a, b = b, a
    (first, offset), (second, other) = get_term(a), get_term(b)
    hint = function(get_hint(a), get_hint(b))
    if function is operator.sub and first == second:
        return hint
    if second < 0 and abs(hint) < _INDEX_LIMIT >> 1 and abs(other) < _INDEX_LIMIT >> 32:
        if function in (operator.add, operator.sub):
            return Size(sizes, (first, function(offset, other)), hint)
        if other == 1:
            return a
        if other == 0:
            return 0
    return sizes.compute(function, a, b)


def _is_scalar(value: object) -> bool:
    return isinstance(value, Number | bool | np.bool_) or is_number(value)


def _operators(function: Callable[[Any, Any], Any], name: str) -> tuple[Callable[..., Any], ...]:
    """The plain and the reflected one."""

    def apply(own: Number, other: Any, a: Any, b: Any) -> Any:
        if type(other) is np.ndarray and ops.is_numpys():
            return getattr(ops, name)(a, b)
        if isinstance(other, Traced):
            return NotImplemented
        if not _is_scalar(other):
            return function(*(x.fix() if x is own else x for x in (a, b)))
        if not (_is_index(a) and _is_index(b)):
            return own.sizes.compute(function, a, b)
        if function in INDEX_OPS:
            return _compute_index(function, a, b)
        if function is operator.mod:
            return a - a // b * b
        if function is operator.pow and type(b) is int and 0 <= b <= 8:
            return math.prod([a] * b)
        if name.startswith(("equal", "not_", "less", "greater")):
            (first, offset), (second, other_offset) = get_term(a), get_term(b)
            if first == second:
                return function(offset, other_offset)
        return own.sizes.compute(function, a, b)

    return lambda a, b: apply(a, b, a, b), lambda b, a: apply(b, a, a, b)


def _computed(*functions: Any) -> list[Callable[..., Any]]:
    def make(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda number, *rest: number.sizes.compute(function, number, *rest)

    return list(map(make, functions))


def _fixed(*functions: Any) -> list[Callable[..., Any]]:
    def make(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda number, *rest, **options: function(number.fix(), *rest, **options)

    return list(map(make, functions))


def _call_fixed(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    def fix(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(fix, value))
        return value.fix() if isinstance(value, Number) else value

    return function(*map(fix, arguments), **{name: fix(x) for name, x in options.items()})


class Number:
    """A Python or NumPy number that may differ between calls.

    A comparison has its usual result, and other calls get another trace if theirs would differ.
    What needs the number itself, as `float()` and `str()` do, makes it a constant, so that each
    value is compiled apart.
    """

    __slots__ = ("hint", "sizes", "term")
    __array_priority__ = 1000

    def __init__(self, sizes: Sizes, term: Term, hint: Any) -> None:
        self.sizes, self.term, self.hint = sizes, term, hint

    def fix(self) -> Any:
        self.sizes.pin(self)
        return self.hint

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self) if is_asked_by_us() else type(self.hint)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.hint, name)
        if name in ("real", "imag"):
            return self.sizes.compute(operator.attrgetter(name), self)
        return found if name in ("dtype", "shape", "ndim", "size") else getattr(self.fix(), name)

    def __repr__(self) -> str:
        return repr(self.hint if is_asked_by_us() else self.fix())

    def __str__(self) -> str:
        return str(self.hint if is_asked_by_us() else self.fix())

    def __format__(self, style: str) -> str:
        return format(self.hint if is_asked_by_us() else self.fix(), style)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        is_plain = method == "__call__" and ufunc.nout == 1 and not options
        numbers = [x[()] if type(x) is np.ndarray and not x.ndim else x for x in inputs]
        if is_plain and all(map(_is_scalar, numbers)):
            return self.sizes.compute(ufunc, *numbers)
        is_traced = any(isinstance(x, Traced) for x in (*inputs, *options.get("out", ())))
        if is_traced or (is_plain and ops.is_numpys()):
            return ops.call_ufunc(ufunc, method, inputs, options)
        return _call_fixed(getattr(ufunc, method), inputs, options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _call_fixed(function, args, kwargs or {})

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __bool__, __neg__, __pos__ = _computed(bool, operator.neg, operator.pos)
    __abs__, __invert__, __round__ = _computed(abs, operator.invert, round)
    __floor__, __ceil__, __trunc__ = _computed(math.floor, math.ceil, math.trunc)
    __int__, __float__, __complex__ = _fixed(int, float, complex)
    __index__, __hash__, __array__ = _fixed(operator.index, hash, np.array)
    __add__, __radd__ = _operators(operator.add, "add")
    __sub__, __rsub__ = _operators(operator.sub, "subtract")
    __mul__, __rmul__ = _operators(operator.mul, "multiply")
    __truediv__, __rtruediv__ = _operators(operator.truediv, "divide")
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, "floor_divide")
    __mod__, __rmod__ = _operators(operator.mod, "remainder")
    __pow__, __rpow__ = _operators(operator.pow, "power")
    __and__, __rand__ = _operators(operator.and_, "bitwise_and")
    __or__, __ror__ = _operators(operator.or_, "bitwise_or")
    __xor__, __rxor__ = _operators(operator.xor, "bitwise_xor")
    __lshift__, __rlshift__ = _operators(operator.lshift, "left_shift")
    __rshift__, __rrshift__ = _operators(operator.rshift, "right_shift")
    __eq__, __ne__ = _operators(operator.eq, "equal")[0], _operators(operator.ne, "not_equal")[0]
    __lt__, __le__ = _operators(operator.lt, "less")[0], _operators(operator.le, "less_equal")[0]
    __gt__ = _operators(operator.gt, "greater")[0]
    __ge__ = _operators(operator.ge, "greater_equal")[0]

    def __copy__(self, *_: object) -> Number:
        return self

    __deepcopy__ = __copy__


class Size(Number):
    """The stand-in for an integer that may change between calls: a size, or an integer argument.

    Arithmetic on it needs no new program when it changes. A comparison returns an ordinary boolean,
    and a later call for which that would differ is traced again. `int()` makes it a constant, so
    that each value is compiled separately.

    >>> first_half = kf.jit(lambda x: x[: x.shape[0] // 2])
    >>> first_half(np.arange(4)), first_half(np.arange(6)), first_half.program_count
    (array([0, 1]), array([0, 1, 2]), 1)
    >>> kf.jit(lambda x: isinstance(x.shape[0], kf.Size))(np.arange(4))
    True
    """

    __slots__ = ()

    def __neg__(self) -> Any:
        return 0 - self


class Count(Size):
    """The elements of an array. PyTorch calls it for the shape, as in `x.size(0)`."""

    __slots__ = ("_shape",)

    def __init__(self, sizes: Sizes, shape: Shape) -> None:
        count: Any = math.prod(shape)
        count = count if isinstance(count, Size) else sizes.compute(int, count)
        super().__init__(sizes, count.term, count.hint)
        self._shape = shape

    def __call__(self, dim: int | None = None) -> Any:
        return self._shape if dim is None else self._shape[dim]


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]
