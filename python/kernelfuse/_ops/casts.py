"""Casts, and the parts of complex numbers."""

from __future__ import annotations

from .._ir.dtypes import DType, as_dtype, bfloat16, bool_, float32
from .._ir.errors import TraceError
from .._ir.sizes import Shape
from .._tracing import replays
from .._tracing.array import Array, Operand
from .._tracing.emitting import concrete
from .._tracing.mapping import apply, elementwise
from .._tracing.operands import as_array
from .._tracing.scalars import (
    any_complex,
    cast,
    join_complex,
    split_complex,
    unify,
)
from .._tracing.trace import current


def astype(x: Operand, dtype: object, *, copy: bool = True) -> Array:
    """Returns `x` converted to `dtype`.

    `dtype` is a `kf.DType`, its name, or the same type in NumPy, PyTorch or JAX. With `copy=False`,
    the result is `x` itself if that already has the type.

    >>> kf.jit(lambda x: kf.astype(x, kf.int32))(np.array([1.9, -1.9]))
    array([ 1, -1], dtype=int32)
    """
    target = current().rules.canonical(as_dtype(dtype))
    if not isinstance(x, Array):
        return apply(lambda element: cast(element, target), [x])
    is_same = x.dtype is target and not x.weak
    if is_same and not (copy or x.yields):
        return x
    made = x.snapshot() if is_same else apply(lambda element: cast(element, target), [x])
    made.yields, made.is_box, made.is_own = False, x.is_box, x.is_own
    return made


def _bitcast(x: Array, dtype: DType) -> Array:
    if x.dtype.mlir == dtype.mlir or bool_ in (x.dtype, dtype):
        return cast(x, dtype)
    name = current().emit(f"arith.bitcast {x.parts[0]} : {x.dtype.mlir} to {dtype.mlir}")
    return Array([name], dtype)


def reinterpret(x: Array, dtype: DType) -> Array:
    """A view of the same bits as another type."""
    x = concrete(x)
    if (x.dtype.itemsize, x.dtype.part_count) != (dtype.itemsize, dtype.part_count):
        raise TraceError(
            f"{x.dtype} cannot be viewed as {dtype}; give a real type of the same size, and take "
            "wider elements apart with shifts, or with .real and .imag"
        )

    def convert(whole: Array, target: DType) -> Array:
        return apply(lambda element: _bitcast(element, target), [whole])

    view = x.make_view(
        lambda base: convert(base, dtype),
        lambda _, new: convert(new, x.dtype),
        replay=replays.method("view", current().framework.spell(dtype))
        if dtype is not bfloat16
        else None,
    )
    view.yields = False
    return view


@elementwise
def make_complex(real: Array, imaginary: Array, /) -> Array:
    """Returns `real + 1j * imaginary` for two real arrays. The result is at least complex64.

    >>> kf.jit(kf.make_complex)(np.array([1.0, 2.0]), np.array([3.0, -4.0]))
    array([1.+3.j, 2.-4.j])
    """
    if any_complex(real, imaginary):
        raise TraceError("the parts of a complex number must be real; take their .real")
    parts = unify(real, imaginary, inexact=True)
    return join_complex(*(cast(each, float32) if each.dtype.bits < 32 else each for each in parts))


def _double(strides: Shape) -> Shape:
    return tuple(2 * each for each in strides)


def real(x: Operand) -> Array:
    """Returns a view of the real part of each element.

    >>> kf.jit(kf.real)(np.array([1 + 3j, 2 - 4j]))
    array([1., 2.])
    """
    if not isinstance(x, Array):
        return apply(lambda z: split_complex(z)[0], [x])
    if x.dtype.kind != "c":
        return x
    return x.make_view(
        lambda z: split_complex(z)[0],
        lambda z, new: join_complex(new, split_complex(z)[1]),
        _double,
        replay=replays.attribute("real"),
    )


def imag(x: Operand) -> Array:
    """Returns a view of the imaginary part of each element, or zeros if `x` is real.

    >>> kf.jit(kf.imag)(np.array([1 + 3j, 2 - 4j]))
    array([ 3., -4.])
    """
    if not isinstance(x, Array) or x.dtype.kind != "c":
        return apply(
            lambda z: split_complex(z)[1] if any_complex(z) else cast(as_array(0), z.dtype), [x]
        )
    return x.make_view(
        lambda z: split_complex(z)[1],
        lambda z, new: join_complex(split_complex(z)[0], new),
        _double,
        replay=replays.attribute("imag"),
    )


@elementwise
def conj(x: Array, /) -> Array:
    """Returns the complex conjugate of each element.

    >>> kf.jit(kf.conj)(np.array([1 + 3j, 2 - 4j]))
    array([1.-3.j, 2.+4.j])
    """
    return join_complex(x.real, -x.imag) if any_complex(x) else x
