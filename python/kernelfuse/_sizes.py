"""Sizes that are known only at a call, and the guards under which a trace holds for others."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import kernelfuse as kf

from ._errors import TraceError

#: An argument's position among the leaves, and one of its dimensions, or -1 for an integer's value.
Symbol: TypeAlias = tuple[int, int]
#: A node, or -1 for none, and what is added to it.
Term: TypeAlias = tuple[int, int]

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "floordivsi": operator.floordiv,
}


def get_term(size: Dim) -> Term:
    return size.term if isinstance(size, Size) else (-1, size)


def get_hint(size: Dim) -> int:
    """Its value in the call that is being traced."""
    return size.hint if isinstance(size, Size) else size


def same(a: Dim, b: Dim) -> bool:
    """Whether they are equal in every call. Unlike `==`, it adds no guard."""
    return get_term(a) == get_term(b)


def same_shape(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


class Sizes:
    """The integer expressions of one trace, each after its operands."""

    def __init__(self) -> None:
        self.nodes: list[tuple[str, Term, Term]] = []
        self._numbers: dict[tuple[str, Term, Term], int] = {}
        self.guards: dict[tuple[Callable[[int, int], bool], Term, Term], bool] = {}
        #: Symbols whose value the function has asked for. It is traced again with them constant.
        self.pinned: set[Symbol] = set()

    def add(self, kind: str, a: Term, b: Term, hint: int) -> Size:
        node = (kind, a, b)
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return Size(self, (self._numbers[node], 0), hint)

    def add_symbol(self, symbol: Symbol, hint: int) -> Size:
        return self.add("symbol", symbol, (-1, 0), hint)

    def require_equal(self, term: Term, value: int) -> None:
        self.guards[operator.eq, term, (-1, value)] = True

    def pin(self, size: Size) -> None:
        pending = {size.term[0]}
        while pending and (number := max(pending)) >= 0:
            pending.remove(number)
            kind, a, b = self.nodes[number]
            if kind == "symbol":
                self.pinned.add(a)
            else:
                pending |= {a[0], b[0]}

    def evaluate(self, leaves: Sequence[Any]) -> Callable[[Term], int] | None:
        """Gives each term's value for these arguments, or None if a guard does not hold."""
        values: list[int] = []

        def value(term: Term) -> int:
            return term[1] + (values[term[0]] if term[0] >= 0 else 0)

        for kind, a, b in self.nodes:
            if kind == "symbol":
                values.append(read_symbol(leaves, a))
            elif kind == "floordivsi" and value(b) == 0:
                return None
            else:
                values.append(_ARITHMETIC[kind](value(a), value(b)))
        guards = self.guards.items()
        holds = all(test(value(a), value(b)) == wanted for (test, a, b), wanted in guards)
        return value if holds else None


def read_symbol(leaves: Sequence[Any], symbol: Symbol) -> int:
    leaf, dimension = symbol
    return int(leaves[leaf] if dimension < 0 else leaves[leaf].shape[dimension])


def _compute(kind: str, a: Dim, b: Dim) -> Dim:
    sizes = next(each.sizes for each in (a, b) if isinstance(each, Size))
    (first, offset), (second, other) = left, right = get_term(a), get_term(b)
    if kind == "floordivsi" and get_hint(b) == 0:
        raise TraceError("a size is divided by zero; give a divisor that is not 0")
    hint = _ARITHMETIC[kind](get_hint(a), get_hint(b))
    if kind == "subi" and first == second:
        return hint
    if kind == "addi" and -1 in (first, second):
        return Size(sizes, (max(first, second), offset + other), hint)
    if kind == "subi" and second == -1:
        return Size(sizes, (first, offset - other), hint)
    if kind in ("addi", "muli"):
        right, left = sorted((left, right))
    if kind == "muli" and right == (-1, 0):
        return 0
    if kind in ("muli", "floordivsi") and right == (-1, 1):
        return Size(sizes, left, hint)
    return sizes.add(kind, left, right, hint)


def _operator(
    exact: Callable[[Dim, Dim], Dim] | None, function: str, *, reflected: bool = False
) -> Callable[[Size, Any], Any]:
    def apply(size: Size, other: Any) -> Any:
        a, b = (other, size) if reflected else (size, other)
        if exact and isinstance(other, int | Size):
            return exact(a, b)
        if isinstance(other, list | tuple | str):
            return NotImplemented
        return getattr(kf, function)(a, b)

    return apply


def _operators(
    exact: Callable[[Dim, Dim], Dim] | None, function: str
) -> tuple[Callable[[Size, Any], Any], Callable[[Size, Any], Any]]:
    return _operator(exact, function), _operator(exact, function, reflected=True)


def _comparison(test: Callable[[Any, Any], bool]) -> Callable[[Size, Any], Any]:
    def compare(size: Size, other: Any) -> Any:
        if isinstance(other, float):
            return test(int(size), other)
        if hasattr(other, "__index__") and not isinstance(other, Size | kf.Array):
            other = operator.index(other)
        if not isinstance(other, int | Size):
            return NotImplemented
        outcome = test(size.hint, get_hint(other))
        if size.term[0] != get_term(other)[0]:
            size.sizes.guards[test, size.term, get_term(other)] = outcome
        return outcome

    return compare


class Size:
    """An integer that may differ between calls: a size, or an integer argument.

    A comparison has its usual result, and other calls get another trace if theirs would differ.
    `int()` makes it a constant, so that each value is compiled apart.
    """

    __slots__ = ("hint", "sizes", "term")
    __array_ufunc__ = None

    def __init__(self, sizes: Sizes, term: Term, hint: int) -> None:
        self.sizes, self.term, self.hint = sizes, term, hint

    def __repr__(self) -> str:
        return repr(self.hint)

    def __index__(self) -> int:
        self.sizes.pin(self)
        return self.hint

    def __hash__(self) -> int:
        return hash(int(self))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Dim:
        return _compute("subi", 0, self)

    def __abs__(self) -> Dim:
        return self if self >= 0 else -self

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, int) and 0 <= exponent <= 8:
            return self * self ** (exponent - 1) if exponent else 1
        return kf.power(self, exponent)

    __add__, __radd__ = _operators(lambda a, b: _compute("addi", a, b), "add")
    __sub__, __rsub__ = _operators(lambda a, b: _compute("subi", a, b), "subtract")
    __mul__, __rmul__ = _operators(lambda a, b: _compute("muli", a, b), "multiply")
    __floordiv__, __rfloordiv__ = _operators(
        lambda a, b: _compute("floordivsi", a, b), "floor_divide"
    )
    __mod__, __rmod__ = _operators(lambda a, b: a - a // b * b, "remainder")
    __truediv__, __rtruediv__ = _operators(None, "divide")
    __and__, __rand__ = _operators(None, "bitwise_and")
    __or__, __ror__ = _operators(None, "bitwise_or")
    __xor__, __rxor__ = _operators(None, "bitwise_xor")
    __lshift__, __rlshift__ = _operators(None, "left_shift")
    __rshift__, __rrshift__ = _operators(None, "right_shift")
    __rpow__ = _operator(None, "power", reflected=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]
