"""A traced array's values in the program, and how writes pass between it and its views."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from numpy.typing import NDArray

from .._frameworks.rules import JaxRules, NumPyRules, Strength, TorchRules, Type
from .._ir.dtypes import DType
from .._ir.errors import TraceError, is_asked_by_us
from .._ir.operators import Traced, ops
from .._ir.sizes import Dim, Shape
from .._ir.writer import Step, tensor_type
from .replays import Replay, method
from .strides import Strides, pack
from .trace import Trace, current

_S = TypeVar("_S", bound="Storage")


@dataclass
class _View(Generic[_S]):
    base: _S
    derive: Callable[[_S], _S]
    #: Gives the base with new elements in the view's place. A read-only view has none.
    embed: Callable[[_S, _S], _S] | None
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


def _guess_strides(shape: Shape, parts: Sequence[str]) -> Strides:
    """Libraries lay a result out in the order of its operands."""
    trace = current()
    if len(shape) < 2 or (trace.reordered.isdisjoint(parts) and trace.are_arguments_in_order()):
        return pack(shape)
    return None


class TorchShape(tuple[Dim, ...]):
    """As `torch.Size`, which would make its sizes constants."""

    def numel(self) -> Dim:
        return math.prod(self)


class Storage(Traced):
    #: A number in a register, as in a combiner, rather than a tensor.
    is_scalar: bool
    #: Like a Python number, it takes the type of the array that it meets.
    weak: bool
    #: So does a weakly typed array of JAX's, or a tensor of PyTorch's with no dimensions.
    yields = False
    constant: complex | None
    #: The number that it is, if the host knows that in each call.
    number: Any
    #: The leaf that it stands for.
    origin: int | None = None
    #: In NumPy, it is an array and no scalar, even if it has no dimensions.
    is_box = False
    #: One of our functions has made it, so it can be changed even under JAX.
    is_own = False
    #: Counts assignments, those through views too.
    version = 0
    #: The values of a constant, which a combiner may index until it is assigned to.
    table: NDArray[Any] | None = None
    #: Gives those that the library would give it.
    find_strides: Callable[[], Strides]
    #: It was made while no gradient was recorded, and so is a constant to the ops that record one.
    is_detached: bool
    #: Its values before it was assigned to in that way. Its gradient still goes to those.
    history: Storage | None = None
    #: Whether any assignment to it was one that gradients follow.
    has_tracked_write = False

    _dtype: DType
    _shape: Shape
    _parts: tuple[str, ...]
    _trace: Trace
    #: The step of a recurrence in which it was made.
    _step: Step | None
    _view: _View[Self] | None = None
    _seen_writes: int
    _is_in_doubt = False

    def __init__(
        self,
        parts: Sequence[str],
        dtype: DType,
        shape: Shape | None = None,
        *,
        weak: bool = False,
        constant: complex | None = None,
    ) -> None:
        trace, parts = current(), tuple(parts)
        # All at once, as an array watches assignments to its attributes, and a trace makes many.
        vars(self).update(
            is_scalar=shape is None,
            weak=weak,
            constant=constant,
            number=constant,
            find_strides=functools.partial(_guess_strides, shape or (), parts),
            is_detached=trace.is_detaching,
            _dtype=dtype,
            _shape=shape or (),
            _parts=parts,
            _trace=trace,
            _step=trace.step,
            _seen_writes=trace.writes,
        )

    @property
    def dtype(self) -> DType:
        """PyTorch's own types are compared by identity, so its users get those."""
        if type(self._trace.rules) is TorchRules and not is_asked_by_us():
            own: DType = self._trace.framework.spell(self._dtype)
            return own
        return self._dtype

    @property
    def shape(self) -> Shape:
        is_torchs = type(self._trace.rules) is TorchRules
        if not (is_torchs or self._trace.step) or is_asked_by_us():
            return self._shape
        self._trace.show_shape(self._shape)
        return TorchShape(self._shape) if is_torchs else self._shape

    @property
    def last_parts(self) -> tuple[str, ...]:
        """As `parts` when that was last asked for."""
        return self._parts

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
                with (
                    contextlib.nullcontext() if x._step else x._trace.outside_step(),
                    x._trace.detaching(x.is_detached),
                ):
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
            made: Storage = ops.emit_constant(self.constant, self._dtype)
            return made.parts
        if self._step and self._step is not self._trace.step:
            raise TraceError(
                "this array was made in a step, which is over; return it from the step"
            )
        self._refresh()
        if self._is_in_doubt:
            raise TraceError(_RESHAPE_IN_DOUBT)
        if (self.is_detached or self.history is not None) and not self._trace.is_detaching:
            return self._attach()
        return self._parts

    def _attach(self) -> tuple[str, ...]:
        """Its values, for an op that records gradients."""
        if self._dtype.rank < 2:
            return self._parts
        stop = f"kernel.stop_gradient {{}} : {self.type}"
        parts = tuple(self._trace.emit(stop.format(part)) for part in self._parts)
        if (old := self.history) is None:
            return parts
        zeros = ops.where(ops.isfinite(old), ops.stop_gradient(old) - old, 0)
        attached: Storage = type(self)(parts, self._dtype, self.shape) - zeros
        return attached.parts

    @property
    def type(self) -> str:
        """Of each part."""
        return self._dtype.mlir if self.is_scalar else tensor_type(self.shape, self._dtype)

    def snapshot(self) -> Self:
        """The elements as they are now. Nothing is moved for it."""
        parts = () if self.constant is not None else self.parts
        shape = None if self.is_scalar else self.shape
        made = type(self)(parts, self._dtype, shape, weak=self.weak, constant=self.constant)
        vars(made).update(yields=self.yields, number=self.number)
        return made

    def copy(self) -> Self:
        made = self.snapshot()
        made.is_box, made.is_own = self.is_box, self.is_own
        made.find_strides = functools.partial(pack, self.shape)
        return made

    def __copy__(self, *_: object) -> Self:
        return self.copy()

    __deepcopy__ = __copy__

    def make_view(
        self,
        derive: Callable[[Self], Self],
        embed: Callable[[Self, Self], Self] | None = None,
        restride: Callable[[Shape], Strides] = lambda strides: strides,
        is_shared: Callable[[], bool | None] = lambda: True,
        replay: Replay | None = None,
    ) -> Self:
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

    def detach(self) -> Self:
        """A view that takes no part in gradients."""
        with self._trace.detaching(True):
            return self.make_view(ops.stop_gradient, lambda _, new: new, replay=method("detach"))

    def assign(self, value: Any) -> None:
        """As `self[...] = value`."""
        if self.is_scalar and self.origin is not None:
            raise TraceError("a single number on the host is changed in place; move it to the GPU")
        if self.is_scalar:
            raise TraceError("a single number cannot be assigned to; make a new one")
        if self._step is not self._trace.step:
            raise TraceError(
                "a step changes an array from outside it; make that part of the state, or an output"
            )
        if self._view and self.is_detached and not self._trace.is_detaching:
            with self._trace.detaching(True):
                return self.assign(value)
        value = ops.broadcast_to(ops.astype(value, self._dtype), self.shape).snapshot()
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
        if not self._trace.is_detaching:
            self.is_detached, self.history, self.has_tracked_write = False, None, True
        elif not self.is_detached and self.history is None:
            with self._trace.detaching(False):
                self.history = self.snapshot()
        self._parts, self._view, self.table = value.parts, None, None
        self.version += 1
        self._trace.writes += 1

    def find_base(self) -> tuple[Self, Replay] | None:
        """If the library's own array would be a view, and can be made one."""
        self._refresh()
        view = self._view
        if view and view.replay and self._trace.framework.is_mutable and view.is_shared():
            return view.base, view.replay
        return None

    def has_base_among(self, is_wanted: Callable[[Self], bool]) -> bool:
        """Unlike `find_base`, it adds no guard."""
        x = self
        while x._view and not is_wanted(x._view.base):
            x = x._view.base
        return bool(x._view)
