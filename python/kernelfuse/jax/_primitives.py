"""The primitives, with their rules for derivatives and batches. Each rule asks the compiler.

`call` runs a program. `tangent` is its derivative, which is linear in the tangents, so that JAX can
transpose it into a call of the backward program.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .._runtime.program import Numbers, Program
from . import _ffi
from ._ffi import Known, Spread


class Bound(NamedTuple):
    """A program, with those of its arguments that are no operands."""

    program: Program
    known: Known

    def __repr__(self) -> str:
        return self.program.name

    def list_places(self) -> list[int]:
        """Of the operands, among the arguments."""
        return [at for at, x in enumerate(self.known) if x is None]

    def extend(self, program: Program, count: int) -> "Bound":
        """A derived program, which takes so many further operands."""
        return Bound(program, self.known + (None,) * count)

    def map(self, chosen: Sequence[bool]) -> "Bound":
        over = (at for at, is_chosen in zip(self.list_places(), chosen, strict=True) if is_chosen)
        return Bound(self.program.map(tuple(over)), self.known)


class Twin(NamedTuple):
    """What to differentiate in the place of half a gradient.

    It takes these of that one's operands, and gives the first of its results. What is kept for a
    backward pass then needs no tangent, and may be of types that have none.
    """

    bound: Bound
    taken: Numbers


class Settings(NamedTuple):
    host_kind: str
    has_64_bits: bool


call_p, tangent_p = Primitive("kernelfuse"), Primitive("kernelfuse_tangent")


def _vary_alike(operands: Sequence[Any]) -> list[Any]:
    """Inside `shard_map`, all of an op's operands must vary over the same axes of the mesh."""
    axes = [jax.typeof(x).manual_axis_type.varying for x in operands]
    every = frozenset().union(*axes)
    return [
        x if own == every else jax.lax.pcast(x, tuple(sorted(every - own)), to="varying")
        for x, own in zip(operands, axes, strict=True)
    ]


def call(
    bound: Bound, operands: Sequence[Any], settings: Settings, twin: Twin | None = None
) -> list[Any]:
    return list(call_p.bind(*_vary_alike(operands), bound=bound, twin=twin, settings=settings))


def _infer(*operands: Any, bound: Bound, settings: Settings, **_: Any) -> list[Any]:
    results = _ffi.describe_results(*bound, operands, has_64_bits=settings.has_64_bits)
    if not operands:
        return [jax.core.ShapedArray(x.shape, x.dtype) for x in results]
    like = operands[0]
    whole = like.sharding.update(spec=jax.sharding.PartitionSpec())
    return [
        like.update(shape=x.shape, dtype=x.dtype, weak_type=False, sharding=whole) for x in results
    ]


def _lower(platform: str, *operands: Any, bound: Bound, settings: Settings, **_: Any) -> Any:
    return _ffi.call(platform, *operands, **bound._asdict(), **settings._asdict())


def _make_zero(x: Any) -> Any:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


def _call_jvp(
    operands: Sequence[Any],
    tangents: Sequence[Any],
    *,
    bound: Bound,
    twin: Twin | None,
    settings: Settings,
) -> tuple[list[Any], list[Any]]:
    plain, taken = twin or Twin(bound, tuple(range(len(operands))))
    arguments, places = [operands[at] for at in taken], plain.list_places()
    seeds = {
        place: tangents[at]
        for place, at in zip(places, taken, strict=True)
        if type(tangents[at]) is not ad.Zero and jnp.issubdtype(operands[at].dtype, jnp.floating)
    }
    by, count = tuple(seeds), len(plain.program.signature.results)
    if not (of := plain.program.list_varying(by)):
        results = call(bound, operands, settings, twin)
        return results, list(map(_make_zero, results))
    primal = Bound(plain.program.split(by).primal, plain.known)
    made = call(primal, arguments, settings, Twin(plain, tuple(range(len(arguments)))))
    is_whole = len(bound.program.signature.results) == count
    results = made[:count] if is_whole else call(bound, operands, settings, twin)
    reads = plain.program.split(by).reads[len(plain.known) :]
    kept = [x for x, is_read in zip(made, reads, strict=True) if is_read]
    found = dict(
        zip(of, _push(plain, by, arguments, kept, [*seeds.values()], settings), strict=True)
    )
    return results, [found[at] if at in found else _make_zero(y) for at, y in enumerate(results)]


def _push(
    bound: Bound,
    by: Numbers,
    arguments: Sequence[Any],
    kept: Sequence[Any] | None,
    seeds: Sequence[Any],
    settings: Settings,
) -> list[Any]:
    operands = _vary_alike([*arguments, *(kept or ()), *seeds])
    return list(
        tangent_p.bind(*operands, bound=bound, by=by, is_split=kept is not None, settings=settings)
    )


def _as_call(operands: Sequence[Any], bound: Bound, by: Numbers) -> tuple[Bound, list[Any]]:
    """A tangent as a call of the forward derivative, which has no use for what was kept."""
    pushed = bound.program.push(by, bound.program.list_varying(by))
    arguments = operands[: len(bound.list_places())]
    return bound.extend(pushed, len(by)), [*arguments, *operands[-len(by) :]]


def _infer_tangent(*operands: Any, bound: Bound, by: Numbers, settings: Settings, **_: Any) -> Any:
    results = _infer(*operands[: len(bound.list_places())], bound=bound, settings=settings)
    return [results[at] for at in bound.program.list_varying(by)]


def _compute_tangent(
    *operands: Any, bound: Bound, by: Numbers, settings: Settings, **_: Any
) -> Any:
    return call(*_as_call(operands, bound, by), settings)


def _tangent_jvp(
    operands: Sequence[Any],
    tangents: Sequence[Any],
    *,
    bound: Bound,
    by: Numbers,
    settings: Settings,
    **_: Any,
) -> Any:
    pushed, arguments = _as_call(operands, bound, by)
    seeds = _as_call(tangents, bound, by)[1]
    return _call_jvp(arguments, seeds, bound=pushed, twin=None, settings=settings)


def _transpose(
    cotangents: Sequence[Any],
    *operands: Any,
    bound: Bound,
    by: Numbers,
    is_split: bool,
    settings: Settings,
) -> list[Any]:
    program, count = bound.program, len(bound.list_places())
    varying, arguments = program.list_varying(by), operands[:count]
    seeds = {at: x for at, x in zip(varying, cotangents, strict=True) if type(x) is not ad.Zero}
    if not seeds:
        return [None] * len(operands)
    pulled = bound.extend(program.pull(by, tuple(seeds)), len(seeds))
    if is_split and program.takes_zeros(by, seeds):
        split, kept = program.split(by), operands[count : -len(by)]
        shapes = split.primal.signature.infer_shapes(_ffi.list_shapes(*bound, arguments))
        reads = split.reads[len(bound.known) :]
        known = [None if is_read else Spread(n) for n, is_read in zip(shapes, reads, strict=True)]
        known += [None if at in seeds else Spread(shapes[at]) for at in varying]
        taken = [*arguments, *kept, *seeds.values()]
        twin = Twin(pulled, (*range(count), *range(count + len(kept), len(taken))))
        gradients = call(Bound(split.backward, (*bound.known, *known)), taken, settings, twin)
    else:
        gradients = call(pulled, [*arguments, *seeds.values()], settings)
    pairs = zip(operands[-len(by) :], gradients, strict=True)
    found = [gradient if ad.is_undefined_primal(x) else None for x, gradient in pairs]
    return [None] * (len(operands) - len(by)) + found


def _stack(operands: Sequence[Any], dims: Sequence[Any], chosen: Sequence[bool]) -> list[Any]:
    """The chosen operands get the batch on axis 0."""
    size = next(x.shape[dim] for x, dim in zip(operands, dims, strict=True) if dim is not None)

    def place(x: Any, dim: int | None) -> Any:
        return jnp.broadcast_to(x, (size, *x.shape)) if dim is None else jnp.moveaxis(x, dim, 0)

    triples = zip(operands, dims, chosen, strict=True)
    return [place(x, dim) if is_chosen else x for x, dim, is_chosen in triples]


def _batch_call(
    operands: Sequence[Any],
    dims: Sequence[Any],
    *,
    bound: Bound,
    twin: Twin | None,
    settings: Settings,
) -> tuple[list[Any], list[int]]:
    chosen = [dim is not None for dim in dims]
    if twin:
        chosen[twin.taken[0]] |= not any(chosen[at] for at in twin.taken)
        twin = Twin(twin.bound.map([chosen[at] for at in twin.taken]), twin.taken)
    results = call(bound.map(chosen), _stack(operands, dims, chosen), settings, twin)
    return results, [0] * len(results)


def _batch_tangent(
    operands: Sequence[Any],
    dims: Sequence[Any],
    *,
    bound: Bound,
    by: Numbers,
    settings: Settings,
    **_: Any,
) -> tuple[list[Any], list[int]]:
    """It becomes the tangent of the mapped program, and so stays linear."""
    places, count = bound.list_places(), len(bound.list_places())
    chosen = [dim is not None or at in by for dim, at in zip(dims[:count], places, strict=True)]
    stacks = _stack(
        operands, dims, [*chosen, *[False] * (len(operands) - count - len(by)), *[True] * len(by)]
    )
    results = _push(bound.map(chosen), by, stacks[:count], None, stacks[-len(by) :], settings)
    return results, [0] * len(results)


@functools.lru_cache(maxsize=1024)
def _compile_alone(**parameters: Any) -> Any:
    return jax.jit(functools.partial(call_p.bind, **parameters))


def _run(*operands: Any, **parameters: Any) -> Any:
    with jax.disable_jit(False):
        return _compile_alone(**parameters)(*operands)


call_p.multiple_results = tangent_p.multiple_results = True
call_p.def_impl(_run)
call_p.def_abstract_eval(_infer)
tangent_p.def_impl(_compute_tangent)
tangent_p.def_abstract_eval(_infer_tangent)
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(call_p, mlir.lower_fun(functools.partial(_lower, _platform)), _platform)
mlir.register_lowering(tangent_p, mlir.lower_fun(_compute_tangent))
ad.primitive_jvps |= {call_p: _call_jvp, tangent_p: _tangent_jvp}
ad.primitive_transposes[tangent_p] = _transpose
batching.primitive_batchers[call_p] = _batch_call
batching.primitive_batchers[tangent_p] = _batch_tangent
