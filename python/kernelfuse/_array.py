"""The array that a traced function sees. Its operators and methods call the public functions."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

import kernelfuse as kf

from ._dtypes import as_dtype, bool_
from ._errors import TraceError, is_asked_by_us
from ._replays import method
from ._rules import JaxRules, NumPyRules, TorchRules
from ._sizes import Dim, Number, get_hint
from ._storage import Storage
from ._trace import ACTIVE, current


def _method(name: str) -> Callable[..., Array]:
    return lambda self, *arguments, **options: getattr(kf, name)(self, *arguments, **options)


def _spread(name: str) -> Callable[..., Array]:
    def method(self: Array, *arguments: Any, **options: Any) -> Array:
        if isinstance(current().rules, TorchRules) and "ddof" not in options:
            raise TraceError(
                f"{name}() divides by n - 1 in PyTorch, and by n in NumPy; write {name}(ddof=1) "
                f"for PyTorch's, or {name}(ddof=0) for NumPy's"
            )
        return _method(name)(self, *arguments, **options)

    return method


def _reduction(name: str) -> Callable[..., Array]:
    def method(self: Array, axis: Any = None, *arguments: Any, **options: Any) -> Array:
        is_torch = isinstance(current().rules, TorchRules)
        if is_torch and isinstance(axis, tuple | list) and not axis:
            raise TraceError(
                f"{name} of no axes takes all in PyTorch, and none in NumPy; write {name}() for "
                f"PyTorch's, or kernelfuse.{name}(x, ()) for NumPy's"
            )
        result = _method(name)(self, axis, *arguments, **options)
        if is_torch and name in ("max", "min") and not isinstance(axis, tuple | list | None):
            result.is_pair = True
        return result

    return method


def _operators(name: str) -> tuple[Callable[[Array, Operand], Array], ...]:
    """The plain, the reflected and the in-place one."""

    def plain(a: Operand, b: Operand) -> Array:
        result: Array = getattr(kf, name)(a, b)
        return result

    def in_place(self: Array, other: Operand) -> Array:
        result = plain(self, other)
        is_value = self.is_element or (self.is_scalar and self.origin is None)
        if is_value or not self.is_mutable:
            return result
        kf._updates.assign_result(self, result)
        return self

    return plain, lambda self, other: plain(other, self), in_place


def advise_on_assigning() -> str:
    if current().in_body:
        return "to make a vector in a combiner, use kernelfuse.stack"
    return "to assign into an array, make it with kernelfuse.zeros, not the library's"


class Array(Storage):
    """Stands for a tensor, or for a single number, while a function is traced."""

    #: The class of the tensor that it stands for, if it is a leaf.
    plain_class: type | None = None
    #: In PyTorch, it would be values and their indices.
    is_pair = False
    _attributes: Any = None

    def follow_attributes(self, attributes: Any, is_followed: Callable[[str], bool]) -> None:
        """From now on, these are read from the real tensor, and written to it."""
        self._attributes, self._is_followed = attributes, is_followed

    def __setattr__(self, name: str, value: Any) -> None:
        if is_asked_by_us():
            object.__setattr__(self, name, value)
        elif name in ("real", "imag") or (name == "data" and value is self):
            kf._updates.set_item(getattr(self, name), ..., value)
        elif self._attributes and self._is_followed(name) and name != "device":
            self._attributes.written[name] = value
        else:
            raise TraceError(f"the {name} of a traced array cannot be set; make a new array")

    def require_one_meaning(self) -> None:
        if self.is_pair:
            raise TraceError(
                "max and min along an axis give values and indices in PyTorch, and values in "
                "NumPy; write kernelfuse.max(x, axis) for the values, and x.argmax(axis) for the "
                "indices"
            )

    def __getattr__(self, name: str) -> Any:
        rules, is_private = self._trace.rules, name.startswith("_")
        if self._attributes and not is_private and self._is_followed(name):
            return self._attributes.get(name)
        if name == "weak_type" and type(rules) is JaxRules:
            return self.yields
        if is_private or not hasattr(rules.array_class, name):
            raise AttributeError(f"'Array' object has no attribute '{name}'")
        if name == "at":
            return kf._updates.Updates(self)
        if name == "data" and type(rules) is TorchRules:
            return self
        self.require_one_meaning()
        remedy = (
            f"write kernelfuse.{name}(x)" if name in kf.__all__ else "use kernelfuse's functions"
        )
        raise TraceError(f"a traced array has no {name}; {remedy}, or do that outside the function")

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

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
        is_swap = len(axes) == 2 and (self.ndim != 2 or axes[0] % 2 <= axes[1] % 2)
        if is_swap and isinstance(current().rules, TorchRules):
            raise TraceError(
                "transpose(a, b) swaps two axes in PyTorch, and lists all in NumPy; write "
                "x.swapaxes(a, b) for PyTorch's, or kernelfuse.transpose(x, axes) for NumPy's"
            )
        return kf.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Array:
        flat = kf.reshape(self, self.size)
        return flat if isinstance(current().rules, TorchRules) else flat.copy()

    def conj(self) -> Array:
        if self._dtype.kind != "c":
            return self
        is_view = isinstance(current().rules, TorchRules)
        return (
            self.make_view(kf.conj, lambda _, new: kf.conj(new), replay=method("conj"))
            if is_view
            else kf.conj(self)
        )

    def __pos__(self) -> Array:
        result = kf.positive(self)
        return self if isinstance(current().rules, TorchRules) else result

    def take(self, indices: Operand, axis: int | None = None, **options: Any) -> Array:
        taken: Array = kf._numpy.take(self, indices, axis, **options)
        return taken

    def view(self, dtype: object) -> Array:
        """The same bits, as another type of the same size."""
        return kf._arithmetic.reinterpret(self, as_dtype(dtype))

    conjugate = conj
    astype, clip, round = map(_method, ["astype", "clip", "round"])
    ravel, squeeze, swapaxes = map(_method, ["ravel", "squeeze", "swapaxes"])
    sum, prod, max, min, mean = map(_reduction, ["sum", "prod", "max", "min", "mean"])
    any, all, argmax, argmin = map(_method, ["any", "all", "argmax", "argmin"])
    cumsum, cumprod = map(_method, ["cumsum", "cumprod"])
    var, std = map(_spread, ["var", "std"])

    __neg__, __abs__, __invert__ = map(_method, ["negative", "abs", "invert"])
    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __divmod__, __rdivmod__, _ = _operators("divmod")
    _, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __matmul__, __rmatmul__, _ = _operators("matmul")
    __lt__, __gt__, _ = _operators("less")
    __le__, __ge__, _ = _operators("less_equal")
    __eq__ = _method("equal")  # type: ignore[assignment]
    __ne__ = _method("not_equal")  # type: ignore[assignment]
    del _

    def __hash__(self) -> int:
        if type(self._trace.rules) is not TorchRules:
            raise TypeError("unhashable type: 'Array'")
        return id(self)

    def __imatmul__(self, other: Operand) -> Array:
        product = kf.matmul(self, other)
        if type(self._trace.rules) is not NumPyRules:
            return product
        kf._updates.assign_result(self, product)
        return self

    def __pow__(self, exponent: Operand) -> Array:
        is_numpys = type(self._trace.rules) is NumPyRules and self._dtype is bool_ and self.ndim
        if is_numpys and type(get_hint(exponent)) is int and exponent == 2:
            return kf.square(self)
        return kf.power(self, exponent)

    def __getitem__(self, key: Any) -> Array:
        self.require_one_meaning()
        return kf._indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Operand) -> None:
        kf._updates.set_item(self, key, value)

    def __len__(self) -> int:
        self.require_one_meaning()
        if not self.shape:
            raise TypeError("an array with no dimensions has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Array({self._dtype}, shape={self.shape})"

    def __format__(self, style: str = "") -> str:
        if ACTIVE.get() and not is_asked_by_us():
            self._refuse("made into text", "give it to print as it is, or return it")
        return repr(self)

    __str__ = __format__

    def _refuse(self, asked: str, *remedies: str) -> NoReturn:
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
            advise_on_assigning(),
        )

    __int__ = __float__ = __complex__ = __round__ = item = tolist = _refuse_number

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        # NumPy names a type for a cast and for an assignment, and mostly not for an index.
        remedies = ["use kernelfuse.asarray for numpy.array and numpy.asarray"]
        if dtype is not None:
            remedies = ["to cast, use .astype", advise_on_assigning(), *remedies]
        if self.dtype.rank == 1:
            remedies.insert(0, "to index a NumPy array, write kernelfuse.asarray(table)[index]")
        self._refuse("part of a NumPy array", *remedies)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return kf._numpy.call_ufunc(ufunc, method, inputs, options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Python would take a failed `+=` for a `+`, which leaves the tensor as it was."""
        name = function.__name__
        if re.fullmatch(r"[a-z_]*[a-z]_|__(setitem|i(?!n)[a-z]+)__", name):
            kf._operands.require_traced(args[0])
        return NotImplemented

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        return kf._numpy.call_function(function, arguments, options)


Operand: TypeAlias = Array | Number | complex | np.generic | NDArray[Any] | Sequence[Any]
