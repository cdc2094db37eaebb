"""The array that a traced function sees. Its operators and methods call the public functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

import kernelfuse as kf

from ._dtypes import DType, as_dtype, bool_, complex128, float64, int64, uint64
from ._errors import TraceError
from ._sizes import Dim, Shape, Size
from ._trace import current, literal, tensor_type

MAX_CONSTANT_ELEMENTS = 1 << 16


@dataclass
class _View:
    base: Array
    derive: Callable[[Array], Array]
    #: Gives the base with new elements in the view's place. A read-only view has none.
    embed: Callable[[Array, Array], Array] | None
    seen: int


def _method(name: str) -> Callable[..., Array]:
    return lambda self, *arguments, **options: getattr(kf, name)(self, *arguments, **options)


def _operators(name: str) -> tuple[Callable[[Array, Operand], Array], ...]:
    """The plain, the reflected and the in-place one."""

    def plain(a: Operand, b: Operand) -> Array:
        result: Array = getattr(kf, name)(a, b)
        return result

    def in_place(self: Array, other: Operand) -> Array:
        result = plain(self, other)
        if self.is_scalar:
            return result
        if result.dtype.rank > self.dtype.rank:
            raise TraceError(f"{self.dtype} cannot take {result.dtype} in place; cast it first")
        self.assign(result)
        return self

    return plain, lambda self, other: plain(other, self), in_place


def _to_assign() -> str:
    if current().in_body:
        return "to make a vector in a combiner, use kernelfuse.stack"
    return "to assign into an array, make it with kernelfuse.zeros, not NumPy's"


class Array:
    """Stands for a tensor, or for a single number, while a function is traced."""

    def __init__(
        self,
        parts: Sequence[str],
        dtype: DType,
        shape: Shape | None = None,
        *,
        weak: bool = False,
        constant: complex | None = None,
    ) -> None:
        self.dtype = dtype
        self.shape: Shape = shape or ()
        #: A number in a register, as in a combiner, rather than a tensor.
        self.is_scalar = shape is None
        #: Like a Python number, it takes the type of the array that it meets.
        self.weak = weak
        self.constant = constant
        #: Counts assignments, those through views too.
        self.version = 0
        self._trace, self._parts = current(), tuple(parts)
        self._view: _View | None = None
        self._root = self
        #: The values of a constant, which a combiner may index until it is assigned to.
        self.table: NDArray[Any] | None = None
        #: A single number that follows from sizes and constants, so that `int()` could tell it.
        self.is_from_sizes = False

    @property
    def parts(self) -> tuple[str, ...]:
        """The values in the program: one, or a real and an imaginary one."""
        if self._trace is not current():
            raise TraceError("this array is left over from another call; pass it as an argument")
        if self.constant is not None:
            return emit_constant(self.constant, self.dtype).parts
        if (view := self._view) and view.seen != self._root.version:
            self._parts, view.seen = view.derive(view.base.copy()).parts, self._root.version
        return self._parts

    @property
    def type(self) -> str:
        """Of each part."""
        return self.dtype.mlir if self.is_scalar else tensor_type(self.shape, self.dtype)

    def copy(self) -> Array:
        """The elements as they are now. Nothing is moved for it."""
        if self.constant is not None:
            return self
        return Array(self.parts, self.dtype, None if self.is_scalar else self.shape, weak=self.weak)

    def make_view(
        self,
        derive: Callable[[Array], Array],
        embed: Callable[[Array, Array], Array] | None = None,
    ) -> Array:
        view = derive(self.copy()).copy()
        if not self.is_scalar:
            view._view, view._root = _View(self, derive, embed, self._root.version), self._root
        return view

    def assign(self, value: Operand) -> None:
        """As `self[...] = value`."""
        if self.is_scalar:
            raise TraceError("a single number cannot be assigned to; make a new one")
        value = kf.broadcast_to(kf.astype(value, self.dtype), self.shape)
        if not self._view:
            self._parts, self.table = value.parts, None
            self.version += 1
        elif self._view.embed:
            self._view.base.assign(self._view.embed(self._view.base.copy(), value.copy()))
        else:
            raise TraceError("a broadcast view cannot be assigned to; copy it first")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        return kf.transpose(self)

    @property
    def mT(self) -> Array:
        return kf.swapaxes(self, -1, -2)

    @property
    def real(self) -> Array:
        return kf.real(self)

    @property
    def imag(self) -> Array:
        return kf.imag(self)

    def reshape(self, *shape: Any) -> Array:
        return kf.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Array:
        return kf.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Array:
        return kf.ravel(self).copy()

    def view(self, dtype: object) -> Array:
        """The same bits, as another type of the same size."""
        return kf._arithmetic.reinterpret(self, as_dtype(dtype))

    astype, conj, conjugate, clip, round = map(_method, ["astype", "conj", "conj", "clip", "round"])
    ravel, squeeze, swapaxes, take = map(_method, ["ravel", "squeeze", "swapaxes", "take"])
    sum, prod, max, min, any, all = map(_method, ["sum", "prod", "max", "min", "any", "all"])
    mean, var, std, argmax, argmin = map(_method, ["mean", "var", "std", "argmax", "argmin"])
    cumsum, cumprod = map(_method, ["cumsum", "cumprod"])

    __neg__, __pos__, __abs__, __invert__ = map(_method, ["negative", "positive", "abs", "invert"])
    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __divmod__, __rdivmod__, _ = _operators("divmod")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __lt__, __gt__, _ = _operators("less")
    __le__, __ge__, _ = _operators("less_equal")
    __eq__ = _method("equal")  # type: ignore[assignment]
    __ne__ = _method("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
    del _

    def __getitem__(self, key: Any) -> Array:
        return kf._indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Operand) -> None:
        kf._indexing.set_item(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no dimensions has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Array({self.dtype}, shape={self.shape})"

    def _refuse(self, asked: str, *remedies: str) -> NoReturn:
        if self.is_from_sizes:
            asked = "a Python number"
            remedies = (
                "use kernelfuse.arange for numpy.arange",
                "keep to + - * // and % on sizes, or make the size a constant first with int()",
            )
        elif self.weak and not current().in_body:
            remedies += ("to make an argument a constant, name it in jit(static=...)",)
        cause = f"a value is not known while its function is traced, so it cannot be {asked}"
        raise TraceError("; ".join((cause, *remedies)))

    def __bool__(self) -> NoReturn:
        self._refuse(
            "true or false",
            "use kernelfuse.where for if, & | ~ for and, or and not, and kernelfuse.maximum or "
            "minimum for max and min",
        )

    def __index__(self) -> NoReturn:
        if self.dtype.rank > 1:
            self._refuse_number()
        self._refuse(
            "a Python integer",
            "to index a list, a tuple or a NumPy array, write kernelfuse.asarray(table)[index]",
            "a size, an axis or a slice's bound must come from sizes and integer arguments",
        )

    def _refuse_number(self, *_: object) -> NoReturn:
        self._refuse(
            "a Python number",
            "use .astype for int() and float(), and kernelfuse's functions for those of math",
            _to_assign(),
        )

    __int__ = __float__ = __complex__ = __round__ = item = tolist = _refuse_number

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        # NumPy names a type for a cast and for an assignment, and mostly not for an index.
        remedies = ["use kernelfuse.asarray for numpy.array and numpy.asarray"]
        if dtype is not None:
            remedies = ["to cast, use .astype", _to_assign(), *remedies]
        if self.dtype.rank == 1:
            remedies.insert(0, "to index a NumPy array, write kernelfuse.asarray(table)[index]")
        self._refuse("part of a NumPy array", *remedies)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return kf._numpy.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        return kf._numpy.call_function(function, arguments, options)


Operand: TypeAlias = Array | Size | complex | np.generic | NDArray[Any] | Sequence[Any]


def _list_parts(value: complex, dtype: DType) -> tuple[float, ...]:
    return (value.real, value.imag) if dtype.kind == "c" else (value.real,)


def emit_constant(value: complex, dtype: DType, *, weak: bool = False) -> Array:
    if dtype.rank == 1 and not math.isfinite(value.real):
        raise TraceError(f"{dtype} cannot hold {value}; use a floating type")
    suffix = "" if dtype is bool_ else f" : {dtype.mlir}"
    numbers = (value != 0,) if dtype is bool_ else _list_parts(value, dtype)
    emit = current().emit
    parts = [emit(f"arith.constant {literal(each, dtype)}{suffix}") for each in numbers]
    return Array(parts, dtype, weak=weak)


def _emit_dense(values: NDArray[Any]) -> Array:
    if values.size > MAX_CONSTANT_ELEMENTS:
        raise TraceError(
            f"an array of {values.size} elements is not an argument, and a constant holds at most "
            f"{MAX_CONSTANT_ELEMENTS}; pass it as an argument"
        )
    dtype = as_dtype(values.dtype)

    def spell(nested: Any) -> str:
        if isinstance(nested, list):
            return f"[{', '.join(map(spell, nested))}]"
        return literal(nested, dtype)

    planes = (values.real, values.imag) if dtype.kind == "c" else (values,)
    texts = (spell(plane.tolist()) if values.size else "" for plane in planes)
    type_ = tensor_type(values.shape, dtype)
    parts = [current().emit(f"arith.constant dense<{t}> : {type_}", outside=True) for t in texts]
    return Array(parts, dtype, values.shape)


def as_array(value: object) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, Size):
        trace = current()
        name = trace.emit(f"arith.index_cast {trace.index(value)} : index to i64", outside=True)
        size = Array([name], int64, weak=True)
        size.is_from_sizes = True
        return size
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return Array((), as_dtype(value.dtype), constant=value.item())
    if isinstance(value, int) and not int64.holds(value):
        return Array((), uint64 if uint64.holds(value) else float64, weak=True, constant=value)
    for kind, dtype in ((bool, bool_), (int, int64), (float, float64), (complex, complex128)):
        if isinstance(value, kind):
            return Array((), dtype, weak=True, constant=value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return _emit_dense(value)
    if isinstance(value, list | tuple):
        if any(isinstance(leaf, Array | Size) for leaf in kf._trees.flatten(value)[0]):
            return kf.stack(value)
        dense = np.asarray(value)
        return kf.astype(_emit_dense(dense), current().rules.default(as_dtype(dense.dtype)))
    if isinstance(value, np.ndarray) and current().in_body:
        raise TraceError(
            "this function does not take a combiner's vectors and matrices; index them, and join "
            "the numbers with kernelfuse.stack"
        )
    remedy = "pass it as an argument" if hasattr(value, "shape") else "give an array or a number"
    if isinstance(value, str | bytes | bytearray):
        remedy = "give a character as ord(c), and text as numpy.frombuffer(data, numpy.uint8)"
    raise TraceError(f"a {type(value).__name__} cannot be used as an operand here; {remedy}")


def require_traced(target: Any) -> Array:
    """For what is about to be changed in place."""
    if not isinstance(target, Array):
        raise TraceError(f"an array that is not traced cannot take traced values; {_to_assign()}")
    return target
