"""A program as a custom call of XLA's, which owns its results, its temporaries and its stream."""

import functools
import hashlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .. import _native
from .._frameworks.base import HOST
from .._frameworks.devices import choose_kind, open_device
from .._ir.dtypes import DType
from .._ir.writer import FLAG_MARK
from .._runtime.program import Program, compile_source


class Spread(NamedTuple):
    """A tensor of zeros that takes no memory."""

    shape: tuple[int, ...]


#: For each argument of a program: a scalar's value, a `Spread`, or None for the next operand.
Known = tuple[Any, ...]


def describe(dtype: DType, shape: Sequence[int], *, has_64_bits: bool) -> jax.ShapeDtypeStruct:
    """What a gradient keeps may have 64 bits where JAX has no such type. It then holds halves."""
    if dtype.bits == 64 and not has_64_bits:
        return jax.ShapeDtypeStruct((*shape, 2), np.uint32)
    return jax.ShapeDtypeStruct(tuple(shape), np.dtype(dtype.name))


def list_shapes(program: Program, known: Known, operands: Sequence[Any]) -> list[Any]:
    """For each argument, a shape or a scalar's value."""
    remaining, found = iter(operands), []
    for x, wanted in zip(known, program.signature.arguments, strict=True):
        if x is None:
            x = np.shape(next(remaining))[: len(wanted.shape)]
        found.append(x.shape if isinstance(x, Spread) else x)
    return found


def describe_results(
    program: Program, known: Known, operands: Sequence[Any], *, has_64_bits: bool
) -> list[jax.ShapeDtypeStruct]:
    signature = program.signature
    shapes = signature.infer_shapes(list_shapes(program, known, operands))
    return [
        describe(x.dtype, shape, has_64_bits=has_64_bits)
        for x, shape in zip(signature.results, shapes, strict=True)
    ]


@functools.cache
def _find_target(platform: str, has_flags: bool) -> str:
    on_gpu = _native.XLA_ON_GPU_WITH_FLAGS if has_flags else _native.XLA_ON_GPU
    name = f"kernelfuse{'_with_flags' * has_flags}"
    handler = _native.XLA_ON_HOST if platform == "cpu" else on_gpu
    jax.ffi.register_ffi_target(name, handler, platform="cpu" if platform == "cpu" else "CUDA")
    return name


@functools.cache
def _register(text: str, ordinal: int, kind: str) -> tuple[str, _native.Runner]:
    """Gives the name by which a call finds the program, in any process that has traced it."""
    name = hashlib.sha256(f"{kind}{text}".encode()).hexdigest()[:32]
    device, faults = open_device(kind, ordinal), Program.read(text).faults
    count = len(faults)
    flags = device.allocate_flags(count) if count and ordinal >= 0 else np.zeros(count, np.int64)
    runner = _native.Runner(compile_source(text, device), device, flags, [*faults])
    messages = [f"{x.kind.__name__}: {x.place[0]}:{x.place[1]}: {x.text}" for x in faults.values()]
    _native.register_with_xla(name, ordinal, runner, messages, FLAG_MARK)
    return name, runner


def call(
    platform: str,
    *operands: Any,
    program: Program,
    known: Known,
    host_kind: str,
    has_64_bits: bool,
) -> Sequence[Any]:
    on_host = platform == "cpu"
    ordinals = (
        [HOST] if on_host else [x.local_hardware_id for x in jax.local_devices(backend=platform)]
    )
    kind = choose_kind(ordinals[0], host_kind)
    name, runner = [_register(program.text, at, kind) for at in ordinals][0]  # noqa: RUF015
    remaining, buffers, numbers = iter(operands), [], []
    layouts: list[Any] = []
    for x, shape in zip(known, list_shapes(program, known, operands), strict=True):
        if x is None:
            buffers.append(next(remaining))
            numbers.append(0)
            layouts.append((shape, (), 0))
        elif isinstance(x, Spread):
            buffers.append(np.zeros(2, np.uint32))
            numbers += 1, *shape
            layouts.append((shape, (0,) * len(shape), 0))
        else:
            numbers.append(x if isinstance(x, int) else struct.unpack("q", struct.pack("d", x))[0])
            layouts.append(x)
    # This also checks the shapes, and generates the kernels, while XLA compiles.
    needed = _native.Binding(runner, program.add_flags(layouts)).temporary_bytes
    results = describe_results(program, known, operands, has_64_bits=has_64_bits)
    temporaries = jax.ShapeDtypeStruct((needed,), np.uint8)
    made = jax.ffi.ffi_call(_find_target(platform, bool(program.faults)), [*results, temporaries])(
        *buffers, program=name, numbers=np.array(numbers, np.int64), reports=bool(program.faults)
    )
    return made[:-1]
