"""The array that a traced function sees. Its operators and methods call the public functions."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

import kernelfuse as kf

from ._dtypes import DType, as_dtype, bool_, complex128, float64, int64, uint64
from ._errors import IntegerOutOfRange, TraceError, is_asked_by_us
from ._frameworks import find_framework
from ._replays import Replay, method
from ._rules import JaxRules, NumPyRules, Strength, TorchRules, Type
from ._sizes import Dim, Number, Shape, get_hint
from ._strides import Strides, pack
from ._trace import ACTIVE, current, literal, tensor_type

MAX_CONSTANT_ELEMENTS = 1 << 16


@dataclass
class _View:
    base: Array
    derive: Callable[[Array], Array]
    #: Gives the base with new elements in the view's place. A read-only view has none.
    embed: Callable[[Array, Array], Array] | None
    #: The base's version that it shows.
    seen: int
    #: Whether the library's own result would be a view, or None if that cannot be told. Finding out
    #: adds guards, so it waits for a write.
    is_shared: Callable[[], bool | None]
    replay: Replay | None


_RESHAPE_IN_DOUBT = (
    "an array and its reshape are both used after one was changed, and whether they share memory "
    "depends on a layout that is not known; copy the array before or after the reshape"
)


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


def _to_assign() -> str:
    if current().in_body:
        return "to make a vector in a combiner, use kernelfuse.stack"
    return "to assign into an array, make it with kernelfuse.zeros, not the library's"


def _guess_strides(shape: Shape, parts: Sequence[str]) -> Strides:
    """Libraries lay a result out in the order of its operands."""
    trace = current()
    if len(shape) < 2 or (trace.reordered.isdisjoint(parts) and trace.are_arguments_in_order()):
        return pack(shape)
    return None


class Array:
    """Stands for a tensor, or for a single number, while a function is traced."""

    _attributes: Any = None

    def __init__(
        self,
        parts: Sequence[str],
        dtype: DType,
        shape: Shape | None = None,
        *,
        weak: bool = False,
        constant: complex | None = None,
    ) -> None:
        self._dtype = dtype
        self._shape: Shape = shape or ()
        #: A number in a register, as in a combiner, rather than a tensor.
        self.is_scalar = shape is None
        #: Like a Python number, it takes the type of the array that it meets.
        self.weak = weak
        #: So does a weakly typed array of JAX's, or a tensor of PyTorch's with no dimensions.
        self.yields = False
        self.constant = constant
        #: The number that it is, if the host knows that in each call.
        self.number: Any = constant
        #: The leaf that it stands for.
        self.origin: int | None = None
        self.plain_class: type | None = None
        #: In NumPy, it is an array and no scalar, even if it has no dimensions.
        self.is_box = False
        #: One of our functions has made it, so it can be changed even under JAX.
        self.is_own = False
        #: In PyTorch, it would be values and their indices.
        self.is_pair = False
        #: Counts assignments, those through views too.
        self.version = 0
        self._trace, self._parts = current(), tuple(parts)
        self._view: _View | None = None
        self._seen_writes, self._is_in_doubt = self._trace.writes, False
        #: Those that the library would give it.
        self.find_strides: Callable[[], Strides] = functools.partial(
            _guess_strides, self.shape, self._parts
        )
        #: The values of a constant, which a combiner may index until it is assigned to.
        self.table: NDArray[Any] | None = None

    @property
    def dtype(self) -> DType:
        """PyTorch's own types are compared by identity, so its users get those."""
        if type(self._trace.rules) is TorchRules and not is_asked_by_us():
            own: DType = self._trace.framework.spell(self._dtype)
            return own
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def last_parts(self) -> tuple[str, ...]:
        """As `parts` when that was last asked for."""
        return self._parts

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

    @property
    def promotion(self) -> Type:
        strength = Strength.YIELDING if self.yields else Strength.ARRAY
        return Type(self._dtype, Strength.NUMBER if self.weak else strength)

    @property
    def is_element(self) -> bool:
        """Whether it is a NumPy scalar, which is a value and cannot be changed."""
        rules = self._trace.rules
        return type(rules) is NumPyRules and not (rules.on_gpu or self.shape or self.is_box)

    @property
    def is_mutable(self) -> bool:
        return self.is_own or type(self._trace.rules) is not JaxRules

    def _refresh(self) -> None:
        """Catches up with the writes to its bases."""
        chain, x = [], self
        while x._seen_writes != self._trace.writes:
            chain.append(x)
            x._seen_writes = self._trace.writes
            x = x._view.base if x._view else x
        for x in reversed(chain):
            if not (view := x._view):
                continue
            x._is_in_doubt |= view.base._is_in_doubt
            if view.seen == view.base.version or x._is_in_doubt:
                continue
            if is_shared := view.is_shared():
                x._parts, view.seen = view.derive(view.base.snapshot()).parts, view.base.version
                x.version += 1
            else:
                x._view, x._is_in_doubt = None, is_shared is None

    @property
    def parts(self) -> tuple[str, ...]:
        """The values in the program: one, or a real and an imaginary one."""
        if self._trace is not current():
            raise TraceError("this array is left over from another call; pass it as an argument")
        if self.constant is not None:
            return emit_constant(self.constant, self._dtype).parts
        self._refresh()
        if self._is_in_doubt:
            raise TraceError(_RESHAPE_IN_DOUBT)
        return self._parts

    @property
    def type(self) -> str:
        """Of each part."""
        return self._dtype.mlir if self.is_scalar else tensor_type(self.shape, self._dtype)

    def snapshot(self) -> Array:
        """The elements as they are now. Nothing is moved for it."""
        parts = () if self.constant is not None else self.parts
        shape = None if self.is_scalar else self.shape
        made = Array(parts, self._dtype, shape, weak=self.weak, constant=self.constant)
        made.yields, made.number = self.yields, self.number
        return made

    def copy(self) -> Array:
        made = self.snapshot()
        made.is_box, made.is_own = self.is_box, self.is_own
        made.find_strides = functools.partial(pack, self.shape)
        return made

    def __copy__(self, *_: object) -> Array:
        return self.copy()

    __deepcopy__ = __copy__

    def make_view(
        self,
        derive: Callable[[Array], Array],
        embed: Callable[[Array, Array], Array] | None = None,
        restride: Callable[[Shape], Strides] = lambda strides: strides,
        is_shared: Callable[[], bool | None] = lambda: True,
        replay: Replay | None = None,
    ) -> Array:
        """`restride` gives the view's strides from the base's."""

        def find_strides() -> Strides:
            if not (shares := is_shared()):
                return None if shares is None else pack(view.shape)
            strides = self.find_strides()
            return None if strides is None else restride(strides)

        view = derive(self.snapshot()).snapshot()
        view.yields, view.is_own = self.yields, self.is_own
        if not (self.is_scalar or self.is_element):
            view._view = _View(self, derive, embed, self.version, is_shared, replay)
            view.is_box, view.find_strides = True, find_strides
        return view

    def assign(self, value: Operand) -> None:
        """As `self[...] = value`."""
        if self.is_scalar and self.origin is not None:
            raise TraceError("a single number on the host is changed in place; move it to the GPU")
        if self.is_scalar:
            raise TraceError("a single number cannot be assigned to; make a new one")
        value = kf.broadcast_to(kf.astype(value, self._dtype), self.shape).snapshot()
        self._refresh()
        view = self._view
        if view and (is_shared := view.is_shared()):
            if not view.embed:
                raise TraceError("a broadcast view cannot be assigned to; copy it first")
            view.base.assign(view.embed(view.base.snapshot(), value))
            return
        if view and is_shared is None:
            root = view.base
            while root._view:
                root = root._view.base
            if root.origin is not None:
                raise TraceError(_RESHAPE_IN_DOUBT)
            root._is_in_doubt = True
        self._parts, self._view, self.table = value.parts, None, None
        self.version += 1
        self._trace.writes += 1

    def find_base(self) -> tuple[Array, Replay] | None:
        """If the library's own array would be a view, and can be made one."""
        self._refresh()
        view = self._view
        if view and view.replay and self._trace.framework.is_mutable and view.is_shared():
            return view.base, view.replay
        return None

    def has_base_among(self, is_wanted: Callable[[Array], bool]) -> bool:
        """Unlike `find_base`, it adds no guard."""
        x = self
        while x._view and not is_wanted(x._view.base):
            x = x._view.base
        return bool(x._view)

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

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Python would take a failed `+=` for a `+`, which leaves the tensor as it was."""
        name = function.__name__
        if re.fullmatch(r"[a-z_]*[a-z]_|__(setitem|i(?!n)[a-z]+)__", name):
            require_traced(args[0])
        return NotImplemented

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        return kf._numpy.call_function(function, arguments, options)


Operand: TypeAlias = Array | Number | complex | np.generic | NDArray[Any] | Sequence[Any]


def _list_parts(value: complex, dtype: DType) -> tuple[float, ...]:
    return (value.real, value.imag) if dtype.kind == "c" else (value.real,)


def emit_constant(value: complex, dtype: DType, *, weak: bool = False) -> Array:
    if dtype.rank == 1 and not isinstance(value, int) and not math.isfinite(value.real):
        raise IntegerOutOfRange(f"{dtype} cannot hold {value}; use a floating type")
    suffix = "" if dtype is bool_ else f" : {dtype.mlir}"
    numbers = (value != 0,) if dtype is bool_ else _list_parts(value, dtype)
    emit = current().emit
    parts = [emit(f"arith.constant {literal(each, dtype)}{suffix}") for each in numbers]
    return Array(parts, dtype, weak=weak)


def _emit_dense(values: NDArray[Any], dtype: DType) -> Array:
    if values.size > MAX_CONSTANT_ELEMENTS:
        raise TraceError(
            f"an array of {values.size} elements is not an argument, and a constant holds at most "
            f"{MAX_CONSTANT_ELEMENTS}; pass it as an argument"
        )

    def spell(nested: Any) -> str:
        if isinstance(nested, list):
            return f"[{', '.join(map(spell, nested))}]"
        return literal(nested, dtype)

    planes = (values.real, values.imag) if dtype.kind == "c" else (values,)
    texts = (spell(plane.tolist()) if values.size else "" for plane in planes)
    type_ = tensor_type(values.shape, dtype)
    parts = [current().emit(f"arith.constant dense<{t}> : {type_}", outside=True) for t in texts]
    return Array(parts, dtype, values.shape)


def _from_number(x: Number) -> Array:
    trace, like = current(), as_array(x.hint)
    trace.sizes.require_own(x)
    if like.dtype.kind == "c":
        parts = [as_array(each) for each in (x.real, x.imag)]
        made = Array([each.parts[0] for each in parts], like.dtype, weak=like.weak)
    elif like.dtype.rank == 1 and type(x.hint) is int and not int64.holds(x):
        return as_array(x.fix())
    else:
        passed = Array([trace.number(x)], int64 if like.dtype.rank == 1 else float64)
        own = as_dtype(x.dtype) if isinstance(x.hint, np.generic) else like.dtype
        made = kf._scalars.cast(kf._scalars.cast(passed, own), like.dtype, weak=like.weak)
    made.number = x
    return made


def _from_tensor(value: Any) -> Array:
    """One that the function has made with its library, or has got as a constant."""
    owner = find_framework(value)
    assert owner
    values = owner.to_numpy(value)
    dtype = current().rules.canonical(as_dtype(value.dtype))
    made = _emit_dense(values, dtype) if values.ndim else Array((), dtype, constant=values.item())
    made.yields = owner.is_weak(value)
    return made


def as_array(value: object) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, Number):
        return _from_number(value)
    if isinstance(value, np.generic) and not isinstance(current().rules, TorchRules):
        return Array((), current().rules.canonical(as_dtype(value.dtype)), constant=value.item())
    if isinstance(value, np.number | np.bool_):
        return as_array(float(value) if isinstance(value, np.bool_) else value.item())
    if isinstance(value, int) and not int64.holds(value):
        return Array((), uint64 if uint64.holds(value) else int64, weak=True, constant=value)
    for kind, dtype in ((bool, bool_), (int, int64), (float, float64), (complex, complex128)):
        if isinstance(value, kind):
            return Array((), dtype, weak=True, constant=value)
    if find_framework(value) and getattr(value, "dtype", None) != np.dtype(object):
        return _from_tensor(value)
    if isinstance(value, list | tuple):
        if any(isinstance(leaf, Array | Number) for leaf in kf._trees.flatten(value)[0]):
            return kf._numpy.stack(value)
        dense = np.asarray(value)
        dtype, rules = as_dtype(dense.dtype), current().rules
        is_plain = type(rules) is not NumPyRules and dtype in (int64, float64, complex128)
        return _emit_dense(dense, rules.default(dtype) if is_plain else dtype)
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
    if not target.is_mutable:
        raise TraceError(
            "an array is changed in place, which JAX does not allow; write x = x.at[i].set(values)"
        )
    if target.is_element and not current().in_body:
        raise TraceError("a NumPy scalar cannot be assigned to; make a new one")
    return target
