"""The array that a traced function sees. Its operators and methods call the public functions."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._frameworks.rules import JaxRules, NumPyRules, TorchRules
from .._ir import operators
from .._ir.dtypes import as_dtype, bool_
from .._ir.errors import TraceError, is_asked_by_us
from .._ir.sizes import Count, Dim, Number, get_hint
from .replays import method
from .storage import Storage, TorchShape
from .trace import ACTIVE, current


class _Ops(Protocol):
    def __getattr__(self, name: str) -> Callable[..., Array]: ...


ops: _Ops = operators.ops
#: Only PyTorch's methods take these.
_TORCH_OPTIONS = frozenset({"dim", "dims", "keepdim", "correction", "unbiased"})
#: A real tensor's operators arrive under these names.
_REFLECTED = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}
#: What PyTorch's tensors tell that is the same for any array on their device.
_OF_DEVICES = ("device", "is_cuda", "is_cpu", "is_meta", "is_sparse", "layout")
_NOT_FOR_JAX = (
    "JAX's functions do not take a traced array; write kernelfuse.exp for jax.numpy.exp and so on, "
    "and kernelfuse.recur for jax.lax.scan"
)


def _is_torchs() -> bool:
    return isinstance(current().rules, TorchRules)


def _spell(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    return current().framework.load_integration().trace_own(function, arguments, options)


def _call_torch(name: str, x: Array, *arguments: Any, **options: Any) -> Any:
    """Does what PyTorch's method of that name does."""
    return _spell(getattr(current().rules.array_class, name), (x, *arguments), options)


def _method(name: str) -> Callable[..., Array]:
    def method(self: Array, *arguments: Any, **options: Any) -> Any:
        keeps = len(arguments) > 1 and type(arguments[1]) is bool
        if (keeps or not _TORCH_OPTIONS.isdisjoint(options)) and _is_torchs():
            return _call_torch(name, self, *arguments, **options)
        return getattr(ops, name)(self, *arguments, **options)

    return method


def _spread(name: str) -> Callable[..., Array]:
    """They divide by n - 1 in PyTorch, and by n in NumPy."""

    def method(self: Array, *arguments: Any, **options: Any) -> Any:
        if _is_torchs() and "ddof" not in options:
            return _call_torch(name, self, *arguments, **options)
        return _method(name)(self, *arguments, **options)

    return method


def _reduction(name: str) -> Callable[..., Array]:
    def method(self: Array, *arguments: Any, **options: Any) -> Any:
        if not _is_torchs():
            return _method(name)(self, *arguments, **options)
        axis = arguments[0] if arguments else options.get("axis")
        is_extreme = name in ("max", "min")
        if (isinstance(axis, tuple | list) and not axis) or (is_extreme and type(axis) is Array):
            return _call_torch(name, self, *arguments, **options)
        result = _method(name)(self, *arguments, **options)
        if is_extreme and type(result) is Array and not isinstance(axis, tuple | list | None):
            result.find_pair = functools.partial(
                _call_torch, name, self.snapshot(), *arguments, **options
            )
        return result

    return method


def _operators(name: str) -> tuple[Callable[[Array, Operand], Array], ...]:
    """The plain, the reflected and the in-place one."""

    def plain(a: Operand, b: Operand) -> Array:
        result: Array = getattr(ops, name)(a, b)
        return result

    def in_place(self: Array, other: Operand) -> Array:
        result = plain(self, other)
        is_value = self.is_element or (self.is_scalar and self.origin is None)
        if is_value or not self.is_mutable:
            return result
        ops.assign_result(self, result)
        return self

    return plain, lambda self, other: plain(other, self), in_place


def advise_on_assigning() -> str:
    if current().in_body:
        return "to make a vector in a combiner, use kernelfuse.stack"
    return "to assign into an array, make it with kernelfuse.zeros, not the library's"


class Array(Storage):
    """The stand-in for an array, or for a single number, while `kf.jit` traces a function.

    It has a `shape` and a `dtype`, but no values, so it cannot be the condition of an `if` or
    become a Python number. It supports Python's operators, indexing and assignment, and NumPy's
    usual attributes and methods, such as `T`, `reshape`, `astype` and `sum`. Where libraries
    differ, it behaves like the caller's array. To make one, use `kf.asarray` or a function such as
    `kf.zeros`.

    >>> kf.jit(lambda x: (isinstance(x, kf.Array), x.ndim, x[::-1] + 1))(np.array([1, 2]))
    (True, 1, array([3, 2]))
    """

    #: The class of the tensor that it stands for, if it is a leaf.
    plain_class: type | None = None
    #: In PyTorch, it would be values and their indices. This gives those.
    find_pair: Callable[[], Any] | None = None
    _attributes: Any = None

    def follow_attributes(self, attributes: Any, is_followed: Callable[[str], bool]) -> None:
        """From now on, these are read from the real tensor, and written to it."""
        self._attributes, self._is_followed = attributes, is_followed

    def __setattr__(self, name: str, value: Any) -> None:
        if is_asked_by_us():
            object.__setattr__(self, name, value)
        elif name in ("real", "imag"):
            ops.set_item(getattr(self, name), ..., value)
        elif name == "data" and type(value) is Array and value.has_base_among(lambda x: x is self):
            self.detach().assign(value)
        elif self._attributes and self._is_followed(name) and name != "device":
            self._attributes.written[name] = value
        else:
            raise TraceError(f"the {name} of a traced array cannot be set; make a new array")

    def require_one_meaning(self) -> None:
        if self.find_pair:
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
        if self.find_pair and name in ("values", "indices"):
            return getattr(self.find_pair(), name)
        if is_private or not hasattr(rules.array_class, name):
            raise AttributeError(f"'Array' object has no attribute '{name}'")
        if name == "sharding":
            raise TraceError(_NOT_FOR_JAX)
        if name == "at":
            return ops.at(self)
        self.require_one_meaning()
        if type(rules) is TorchRules:
            if name == "data":
                return self.detach()
            is_moved = name == "cuda" and self._trace.place.device.type != "cuda"
            if is_moved or name in ("numpy", "backward"):
                remedy = "call it outside the function, on an argument or a result"
                raise TraceError(f"a traced array has no {name}; {remedy}")
            if name in _OF_DEVICES:
                return self._trace.framework.load_integration().tell_of_device(
                    self._trace.place.device, name
                )
            if callable(getattr(rules.array_class, name)):
                return functools.partial(_call_torch, name, self)
        remedy = (
            f"write kernelfuse.{name}(x)"
            if name in operators.ops.public
            else "use kernelfuse's functions"
        )
        raise TraceError(f"a traced array has no {name}; {remedy}, or do that outside the function")

    @property
    def type(self) -> Any:
        """Its type in MLIR, but for the user's code PyTorch's method of this name."""
        if type(self._trace.rules) is TorchRules and not is_asked_by_us():
            return functools.partial(_call_torch, "type", self)
        return super().type

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    @property
    def ndim(self) -> int:
        if self._trace.step and not is_asked_by_us():
            self._trace.show_shape(self._shape)
        return len(self._shape)

    @property
    def size(self) -> Dim:
        if not is_asked_by_us():
            self._trace.show_shape(self._shape)
            if type(self._trace.rules) is TorchRules:
                return Count(self._trace.sizes, TorchShape(self._shape))
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        return ops.transpose(self)

    @property
    def mT(self) -> Array:
        return ops.swapaxes(self, -1, -2)

    @property
    def real(self) -> Array:
        return ops.real(self)

    @property
    def imag(self) -> Array:
        return ops.imag(self)

    def reshape(self, *shape: Any) -> Array:
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any, **options: Any) -> Array:
        is_swap = len(axes) == 2 and (self.ndim != 2 or axes[0] % 2 <= axes[1] % 2)
        if options or (is_swap and _is_torchs()):
            swapped: Array = _call_torch("transpose", self, *axes, **options)
            return swapped
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, *dims: Any, **options: Any) -> Array:
        if (dims or options) and _is_torchs():
            merged: Array = _call_torch("flatten", self, *dims, **options)
            return merged
        flat = ops.reshape(self, self.size, *dims, **options)
        return flat if _is_torchs() else flat.copy()

    def conj(self) -> Array:
        if self._dtype.kind != "c":
            return self
        is_view = _is_torchs()
        return (
            self.make_view(ops.conj, lambda _, new: ops.conj(new), replay=method("conj"))
            if is_view
            else ops.conj(self)
        )

    def __pos__(self) -> Array:
        result = ops.positive(self)
        return self if _is_torchs() else result

    def take(self, indices: Operand, axis: int | None = None, **options: Any) -> Array:
        taken: Array = ops.checked_take(self, indices, axis, **options)
        return taken

    def view(self, dtype: Any, *sizes: Any) -> Array:
        """The same bits, as another type of the same size. In PyTorch it may take a shape."""
        if isinstance(dtype, int | Number | tuple | list) and _is_torchs():
            return self.reshape(dtype, *sizes)
        return ops.reinterpret(self, as_dtype(dtype))

    def squeeze(self, *axes: Any, **options: Any) -> Array:
        """PyTorch passes over a dimension whose size is not 1, where NumPy refuses."""
        if _is_torchs() and "axis" not in options and (axes or options):
            squeezed: Array = _call_torch("squeeze", self, *axes, **options)
            return squeezed
        return ops.squeeze(self, *axes, **options)

    conjugate = conj
    astype, clip, round = map(_method, ["astype", "clip", "round"])
    ravel, swapaxes = map(_method, ["ravel", "swapaxes"])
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
        product = ops.matmul(self, other)
        if type(self._trace.rules) is not NumPyRules:
            return product
        ops.assign_result(self, product)
        return self

    def __pow__(self, exponent: Operand) -> Array:
        is_numpys = type(self._trace.rules) is NumPyRules and self._dtype is bool_ and self.ndim
        if is_numpys and type(get_hint(exponent)) is int and exponent == 2:
            return ops.square(self)
        return ops.power(self, exponent)

    def __getitem__(self, key: Any) -> Array:
        if self.find_pair:
            chosen: Array = self.find_pair()[key]
            return chosen
        return ops.get_item(self, key)

    def __setitem__(self, key: Any, value: Operand) -> None:
        ops.set_item(self, key, value)

    def __len__(self) -> int:
        if self.find_pair:
            return 2
        if not self.shape:
            raise TypeError(
                "an array with no dimensions has no length; to join single elements, use stack"
            )
        self._trace.show_shape(self._shape)
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return self._iterate(len(self))

    def _iterate(self, length: int) -> Iterator[Array]:
        """A loop that would pass the limit on operations is refused once its pace is known."""
        writer, sample = self._trace, 1000
        before = writer.operations
        for i in range(length):
            if i == sample:
                writer.require_room((writer.operations - before) * (length - sample) // sample)
            yield self[i]

    def __repr__(self) -> str:
        return f"Array({self._dtype}, shape={self.shape})"

    def __format__(self, style: str = "") -> str:
        if ACTIVE.get() and not is_asked_by_us():
            # JAX describes an argument that it cannot take.
            if sys._getframe(1).f_globals.get("__name__", "").startswith("jax."):
                raise TraceError(_NOT_FOR_JAX)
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

    __int__ = __float__ = __complex__ = __round__ = _refuse_number

    def item(self, *_: object) -> NoReturn:
        self._refuse("a Python number", "use the array as it is, or return it and convert it then")

    tolist = item

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        # NumPy names a type for a cast and for an assignment, and mostly not for an index.
        remedies = ["use kernelfuse.asarray for numpy.array and numpy.asarray"]
        if dtype is not None:
            remedies = ["to cast, use .astype", advise_on_assigning(), *remedies]
        if self.dtype.rank == 1:
            remedies.insert(0, "to index a NumPy array, write kernelfuse.asarray(table)[index]")
        self._refuse("part of a NumPy array", *remedies)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return ops.call_ufunc(ufunc, method, inputs, options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Python would take a failed `+=` for a `+`, which leaves the tensor as it was.
        if re.fullmatch(r"[a-z_]*[a-z]_|__(setitem|i(?!n)[a-z]+)__", function.__name__):
            ops.require_traced(args[0])
        if not _is_torchs():
            return NotImplemented
        if function.__name__ in _REFLECTED and type(args[0]) is not cls and not kwargs:
            return getattr(ops, _REFLECTED[function.__name__])(*args)
        return _spell(function, args, kwargs or {})

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        return ops.call_function(function, arguments, options)


Operand: TypeAlias = Array | Number | complex | np.generic | NDArray[Any] | Sequence[Any]
