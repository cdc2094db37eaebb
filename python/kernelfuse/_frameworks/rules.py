"""The types that each library gives to an expression. They are found by asking it."""

import enum
import functools
import operator
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._ir.dtypes import DType, as_dtype, bfloat16, bool_, float16, float32, int64
from .._ir.errors import TraceError


class Strength(enum.Enum):
    ARRAY = enum.auto()
    #: A weakly typed array of JAX's, or a tensor of PyTorch's with no dimensions.
    YIELDING = enum.auto()
    #: One of Python's.
    NUMBER = enum.auto()


class Type(NamedTuple):
    dtype: DType
    strength: Strength = Strength.ARRAY

    def __str__(self) -> str:
        is_number = self.strength is Strength.NUMBER
        return type(_NUMBERS[self.dtype.rank]).__name__ if is_number else str(self.dtype)


class Signature(NamedTuple):
    #: To which the operands are cast.
    operands: tuple[DType, ...]
    result: Type


_NUMBERS = (True, 1, 1.0, 1j)
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "negative": operator.neg,
    "positive": operator.pos,
    "invert": operator.invert,
    "abs": operator.abs,
}


@dataclass(frozen=True)
class Rules(ABC):
    #: What Python's numbers become on their own.
    integer: DType
    floating: DType
    on_gpu: bool

    name: ClassVar[str]
    #: Whether a Python integer that a type cannot hold wraps in an operator.
    wraps_integers: ClassVar[bool] = True

    @property
    @abstractmethod
    def array_class(self) -> type: ...

    @abstractmethod
    def _promote(self, types: tuple[Type, ...]) -> Type: ...

    @abstractmethod
    def _try(self, function: Callable[..., Any], types: tuple[Type, ...]) -> Type:
        """What the function gives for such operands."""

    def _resolve(self, name: str, types: tuple[Type, ...], inexact: bool) -> Signature:
        if name in _OPERATORS:
            result = self._try(_OPERATORS[name], types)
        elif inexact:
            result = self._try(operator.truediv, (self._promote(types),) * 2)
        else:
            result = self._promote(types)
        common = types[0].dtype if name == "abs" else result.dtype
        return Signature((common,) * len(types), Type(bool_) if name in COMPARISONS else result)

    @functools.cache  # noqa: B019
    def _ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                return question(*arguments)
        except (TypeError, ValueError, RuntimeError) as refusal:
            return str(refusal).strip().partition("\n")[0]

    def _answer(self, name: str, types: tuple[Type, ...], *question: Any) -> Any:
        if isinstance(answer := self._ask(*question), str):
            raise TraceError(
                f"{name} does not take {' and '.join(map(str, types))} in {self.name} ({answer}); "
                "cast its operands first"
            )
        return answer

    def promote(self, *types: Type) -> Type:
        types = tuple(dict.fromkeys(types))
        found: Type = self._answer("promotion", types, self._promote, types)
        return found

    def resolve(self, name: str, types: tuple[Type, ...], *, inexact: bool = False) -> Signature:
        """For the elementwise function with this name in NumPy."""
        found: Signature = self._answer(name, types, self._resolve, name, types, inexact)
        return found

    def _reduce(self, method: str, dtype: DType) -> DType:
        options = (0,) if method.startswith("cum") else ()
        return self._try(operator.methodcaller(method, *options), (Type(dtype),)).dtype

    def reduce(self, method: str, dtype: DType) -> DType:
        """For the arrays' method of this name. Floats and complex numbers keep their type."""
        if dtype.rank >= 2:
            return dtype
        found: DType = self._answer(method, (Type(dtype),), self._reduce, method, dtype)
        return found

    def inexact(self, dtype: DType) -> DType:
        """What a division gives."""
        return dtype if dtype.rank >= 2 else self.resolve("divide", (Type(dtype),) * 2).result.dtype

    def default(self, dtype: DType) -> DType:
        """The type of a Python number of that kind."""
        if dtype.kind == "c":
            return self.floating.wide.complex
        return (bool_, self.integer, self.floating)[dtype.rank]

    def canonical(self, dtype: DType) -> DType:
        """What an array becomes that is cast to it."""
        return dtype

    def takes_in_place(self, result: DType, target: DType) -> bool:
        return result.rank <= target.rank

    def keeps_wide(self, name: str, types: tuple[Type, ...]) -> bool:
        """Whether a single number is not rounded to the 16 bits of the array beside it."""
        return False


@dataclass(frozen=True)
class NumPyRules(Rules):
    """CuPy's too, and those of any other DLPack producer."""

    name = "NumPy"
    wraps_integers = False

    @property
    def array_class(self) -> type:
        found: type = sys.modules.get("cupy" if self.on_gpu else "numpy", np).ndarray
        return found

    def _spell(self, own: Type) -> Any:
        """NumPy has no bfloat16, so float16 stands in."""
        if own.strength is Strength.NUMBER:
            return _NUMBERS[own.dtype.rank]
        return np.dtype((float16 if own.dtype is bfloat16 else own.dtype).name)

    def _read(self, found: Any, types: tuple[Type, ...]) -> DType:
        dtype, given = as_dtype(found), [each.dtype for each in types]
        if dtype is not float16 or bfloat16 not in given:
            return dtype
        return float32 if float16 in given else bfloat16

    def _promote(self, types: tuple[Type, ...]) -> Type:
        return Type(self._read(np.result_type(*map(self._spell, types)), types))

    def _try(self, function: Callable[..., Any], types: tuple[Type, ...]) -> Type:
        spelled = map(self._spell, types)
        examples = (np.ones(1, x) if isinstance(x, np.dtype) else x for x in spelled)
        return Type(self._read(function(*examples).dtype, types))

    def _resolve(self, name: str, types: tuple[Type, ...], inexact: bool) -> Signature:
        if not isinstance(ufunc := getattr(np, name, None), np.ufunc):
            return super()._resolve(name, types, inexact)
        spelled = (np.dtype(bool) if x is True else x for x in map(self._spell, types))
        given = (x if isinstance(x, np.dtype) else type(x) for x in spelled)
        *operands, result = (self._read(x, types) for x in ufunc.resolve_dtypes((*given, None)))
        return Signature(tuple(operands), Type(result))

    def takes_in_place(self, result: DType, target: DType) -> bool:
        return np.can_cast(self._spell(Type(result)), self._spell(Type(target)), "same_kind")


@dataclass(frozen=True)
class TorchRules(Rules):
    name = "PyTorch"

    @property
    def array_class(self) -> type:
        found: type = sys.modules["torch"].Tensor
        return found

    def _make(self, own: Type) -> Any:
        if own.strength is Strength.NUMBER:
            return _NUMBERS[own.dtype.rank]
        torch, shape = sys.modules["torch"], (1,) * (own.strength is Strength.ARRAY)
        return torch.ones(shape, dtype=getattr(torch, own.dtype.name), device="cpu")

    def _promote(self, types: tuple[Type, ...]) -> Type:
        def join(weaker: Type, stronger: Type) -> Type:
            dtype = sys.modules["torch"].result_type(self._make(weaker), self._make(stronger))
            return Type(as_dtype(dtype), stronger.strength)

        ordered = sorted(types, key=lambda each: -each.strength.value)
        return Type(functools.reduce(join, ordered).dtype)

    def _try(self, function: Callable[..., Any], types: tuple[Type, ...]) -> Type:
        try:
            return Type(as_dtype(function(*map(self._make, types)).dtype))
        except NotImplementedError:
            # It has few kernels for its wider unsigned types, but they promote as any other.
            if not any(each.dtype.kind == "u" and each.dtype.bits > 8 for each in types):
                raise
            return self._promote(types)

    def keeps_wide(self, name: str, types: tuple[Type, ...]) -> bool:
        """This is how its kernels are written, which cannot be asked."""
        has_number = any(each.strength is Strength.NUMBER for each in types)
        if self.on_gpu:
            return has_number and name in ("add", "subtract", "multiply", "divide", "floor_divide")
        if types[-1].strength is Strength.ARRAY:
            return has_number and name in ("multiply", "divide")
        return name in ("multiply", "divide", "floor_divide")


@dataclass(frozen=True)
class JaxRules(Rules):
    name = "JAX"

    @property
    def array_class(self) -> type:
        found: type = sys.modules["jax"].Array
        return found

    def canonical(self, dtype: DType) -> DType:
        narrow = self.integer is not int64 and dtype.part.bits == 64
        return (
            as_dtype(sys.modules["jax"].dtypes.canonicalize_dtype(dtype.name)) if narrow else dtype
        )

    def _promote(self, types: tuple[Type, ...]) -> Type:
        stack = sys.modules["jax"].numpy.stack
        return self._try(lambda *operands: stack(operands), types, shape=())

    def _try(
        self, function: Callable[..., Any], types: tuple[Type, ...], shape: tuple[int, ...] = (1,)
    ) -> Type:
        jax = sys.modules["jax"]

        def call(*arrays: Any) -> Any:
            pairs = zip(types, arrays, strict=True)
            return function(
                *(_NUMBERS[t.dtype.rank] if t.strength is Strength.NUMBER else x for t, x in pairs)
            )

        examples = (
            jax.ShapeDtypeStruct(
                shape, self.canonical(t.dtype).name, weak_type=t.strength is Strength.YIELDING
            )
            for t in types
        )
        found = jax.eval_shape(call, *examples)
        return Type(as_dtype(found.dtype), Strength.YIELDING if found.weak_type else Strength.ARRAY)
