"""Runs a traced program on the caller's arrays as JAX's op, which takes real numbers alone."""

import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core.primitives import convert_element_type_p

from .._frameworks.devices import HOST_KIND
from .._frameworks.dlpack import DeviceArray
from .._frameworks.places import Place
from .._ir.dtypes import int64
from .._ir.errors import Error, IndexOutOfRange, IntegerOutOfRange, TraceError
from .._runtime.assembly import Result, TracedProgram
from ._primitives import Bound, Settings, call

_FAULTS = {kind.__name__: kind for kind in (IndexOutOfRange, IntegerOutOfRange, TraceError)}
_FAULT = re.compile(f"({'|'.join(_FAULTS)}): (.*?):(\\d+): (.*)")


def _take(x: Any) -> Any:
    if isinstance(x, DeviceArray):
        x = jnp.from_dlpack(x)
    elif isinstance(x, np.ndarray):
        # JAX may read it later, and does not know that it can change.
        x = x.astype(x.dtype.newbyteorder("="))
    if not isinstance(x, jax.Array) or x.dtype != jax.dtypes.canonicalize_dtype(x.dtype):
        x = jnp.asarray(x, jax.dtypes.canonicalize_dtype(x.dtype))
    return jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def _give(x: Any, wanted: Result) -> Any:
    if wanted.dtype.kind == "c":
        x = jax.lax.complex(x[..., 0], x[..., 1])
    elif wanted.dtype.kind == "u":
        x = jax.lax.bitcast_convert_type(x, wanted.dtype.name)
    return _weaken(x) if wanted.is_weak else x


def _weaken(x: Any) -> Any:
    return convert_element_type_p.bind(x, new_dtype=x.dtype, weak_type=True, sharding=None)


class JaxOp:
    def __init__(self, traced: TracedProgram, place: Place) -> None:
        self.program, self._traced, self._place = traced.pure, traced, place
        self._settings = Settings(HOST_KIND.get(), place.rules.integer is int64)

    def __call__(self, arguments: list[Any], /) -> Sequence[Any]:
        pairs = list(zip(arguments, self._traced.arguments, strict=True))
        known = tuple(x if argument.is_scalar else None for x, argument in pairs)
        operands = [_take(x) for x, argument in pairs if not argument.is_scalar]
        try:
            made = call(Bound(self.program, known), operands, self._settings)
            if self.program.faults and self._place.ordinal < 0:
                jax.block_until_ready(made)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not (found := _FAULT.search(str(error))):
                raise
            raise _FAULTS[found[1]](found[4], (found[2], int(found[3]))) from None
        return list(map(_give, made, self._traced.results))


def prepare(traced: TracedProgram, place: Place, _: Sequence[Any]) -> JaxOp:
    if traced.written:
        name = traced.about[traced.written[0].argument.leaf].name
        raise TraceError(
            f"{name} is changed in place, which JAX does not allow; return a new array"
        )
    for result in traced.results:
        if place.rules.canonical(result.dtype) is not result.dtype:
            raise Error(f"a result is of type {result.dtype}; cast it, or set jax_enable_x64")
    return JaxOp(traced, place)
