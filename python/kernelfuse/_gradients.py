"""grad, vjp and jvp. Outside a trace, each is a function under `jit` itself."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._frameworks.known import find_framework
from ._ir.errors import TraceError
from ._ir.trees import flatten, flatten_like, unflatten
from ._jit import Function, is_dynamo_reading
from ._ops.derivatives import Recording, is_inexact, match_seed
from ._tracing.emitting import as_tensor
from ._tracing.trace import ACTIVE


def _differentiate(
    function: Callable[..., Any], argnums: Any, has_aux: bool, /, *arguments: Any, **options: Any
) -> Any:
    numbers = [argnums] if isinstance(argnums, int) else argnums
    chosen = [at % len(arguments) for at in numbers if -len(arguments) <= at < len(arguments)]
    if len(set(chosen)) != len(numbers):
        raise TraceError(
            f"argnums is {argnums}, and the call has {len(arguments)} positional arguments; "
            "name each of those at most once"
        )

    def call(*varied: Any) -> Any:
        given = dict(zip(chosen, varied, strict=True))
        return function(*(given.get(at, x) for at, x in enumerate(arguments)), **options)

    recording = Recording(call, [arguments[at] for at in chosen], has_aux=has_aux)
    loss = None if flatten(recording.value)[1] else as_tensor(recording.value)
    if loss is None or loss.shape or loss.dtype.kind != "f":
        raise TraceError(
            f"grad needs one real number, and the function gives {recording.value!r}; return a "
            "sum, or use kernelfuse.vjp"
        )
    gradients = recording.pull_back(1)
    gradients = gradients[0] if isinstance(argnums, int) else gradients
    return (gradients, recording.aux) if has_aux else gradients


def _place(arguments: Sequence[Any], varied: Sequence[int]) -> list[Any]:
    """Numbers alone would not tell where to run, so those that vary become arrays."""
    placed = list(arguments)
    if is_dynamo_reading() or ACTIVE.get():
        return placed
    if not any(getattr(x, "ndim", 0) for x in flatten(placed)[0]):
        for at in (at for at in varied if -len(placed) <= at < len(placed)):
            leaves, structure = flatten(placed[at])
            placed[at] = unflatten(structure, _as_arrays(leaves))
    return placed


def _as_arrays(leaves: Sequence[Any]) -> list[Any]:
    return [np.asarray(x) if isinstance(x, np.inexact | float | complex) else x for x in leaves]


class _Gradient(Function):
    _varied: Sequence[int]

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return super().__call__(*_place(arguments, self._varied), **options)


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Returns a compiled function that computes the gradient of `function`.

    Args:
        function: A function that `kf.jit` can trace, and that returns one real number. What it
            reads from globals and closures counts as constant.
        argnums: The position of the argument to differentiate by, or a sequence of positions. Such
            an argument may be a tuple, list or dict of arrays.
        has_aux: Whether `function` returns a pair `(number, aux)`, of which only the number is
            differentiated.

    Returns:
        A function with the same parameters. It returns the gradient in the structure and shapes of
        the chosen argument, with None for an integer, or a tuple of gradients if `argnums` is a
        sequence. With `has_aux`, it returns `(gradient, aux)`. Complex gradients follow JAX's
        convention, so descend along their conjugate.

    Example:
        >>> def loss(w, x):
        ...     return kf.sum((w * x) ** 2)
        >>> w, x = np.array([1.0, 2.0]), np.array([3.0, 1.0])
        >>> kf.grad(loss)(w, x)
        array([18.,  4.])
        >>> kf.grad(loss, argnums=(0, 1))(w, x)
        (array([18.,  4.]), array([6., 8.]))
    """
    numbers = argnums if isinstance(argnums, int) else tuple(argnums)
    derived = functools.partial(_differentiate, function, numbers, has_aux)
    if ACTIVE.get():
        return derived
    functools.update_wrapper(derived, function, updated=[])
    gradient = _Gradient(derived, function._static if isinstance(function, Function) else ())
    gradient._varied = [numbers] if isinstance(numbers, int) else numbers
    return gradient


@Function
def _jvp(function: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    recording = Recording(function, primals)
    return recording.value, recording.push_forward(tangents)


def jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """Evaluates `function` and its derivative in one direction, in forward mode.

    Args:
        function: A function that `kf.jit` can trace.
        primals: A tuple or list of its positional arguments.
        tangents: The direction: one tangent for each argument, with the same structure and shapes.

    Returns:
        `(value, tangent)`, which are `function(*primals)` and the product of its Jacobian with
        `tangents`. Both have the same structure and shapes.

    Example:
        >>> kf.jvp(lambda x: x * x, (np.array([1.0, 3.0]),), (np.array([1.0, 0.5]),))
        (array([1., 9.]), array([2., 3.]))
    """
    if not isinstance(primals, tuple | list):
        raise TraceError(
            "primals is no tuple; give (x,) for one argument, and (dx,) for its tangent"
        )
    if ACTIVE.get():
        return _jvp.__wrapped__(function, primals, tangents)
    return _jvp(function, _place(primals, range(len(primals))), tangents)


@Function
def _evaluate(function: Callable[..., Any], primals: Any, has_aux: bool) -> tuple[Any, Any, Any]:
    recording = Recording(function, primals, has_aux=has_aux)
    floats = [is_inexact(y) for y in flatten(recording.value)[0]]
    return recording.value, recording.aux if has_aux else None, floats


@Function
def _vjp(function: Callable[..., Any], primals: Any, has_aux: bool, cotangent: Any) -> Any:
    return Recording(function, primals, has_aux=has_aux).pull_back(cotangent)


@Function
def _pullback(cotangent: list[Any], result: list[Any]) -> list[Any]:
    """Gives the cotangent the result's types. Errors show these names."""
    pairs = zip(cotangent, result, strict=True)
    return [match_seed(x, as_tensor(y), "cotangent") for x, y in pairs]


def _copy(x: Any) -> Any:
    owner = find_framework(x)
    return owner.copy(x) if owner else x


def vjp(function: Callable[..., Any], /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Evaluates `function`, and returns a function that computes its gradients in reverse mode.

    It is fastest inside `kf.jit`. Outside, it copies what `function` reads, and each pullback runs
    `function` again, so there `function` may not change a variable or an object.

    Args:
        function: A function that `kf.jit` can trace.
        *primals: Its positional arguments.
        has_aux: Whether `function` returns a pair `(value, aux)`, of which only the value is
            differentiated.

    Returns:
        `(value, pullback)`, or `(value, pullback, aux)` with `has_aux`. `pullback(cotangent)` takes
        the gradient of a loss by `value`, in the structure and shapes of `value`. It returns a
        tuple of the gradients of that loss, one for each of `primals`.

    Example:
        >>> value, pullback = kf.vjp(kf.cumsum, np.array([1.0, 2.0, 3.0]))
        >>> value
        array([1., 3., 6.])
        >>> pullback(np.ones(3))
        (array([3., 2., 1.]),)
    """
    if ACTIVE.get():
        recording = Recording(function, primals, has_aux=has_aux)
        pair = recording.value, recording.pull_back
        return (*pair, recording.aux) if has_aux else pair
    primals = tuple(_place(primals, range(len(primals))))
    value, aux, floats = _evaluate(function, primals, has_aux)
    results, structure = flatten(value)
    like = [_copy(y) if f else None for y, f in zip(_as_arrays(results), floats, strict=True)]
    # The arguments, and what the function reads from elsewhere, may change before the pullback.
    leaves, run = _vjp._defer(function, primals, has_aux, unflatten(structure, like))
    slots = {id(y): y for y in like if y is not None}
    kept = [x if id(x) in slots else _copy(x) for x in leaves]

    def pull_back(cotangent: Any) -> Any:
        given = flatten_like(structure, cotangent, "the cotangent", "the result")
        seeds = [x for x, is_float in zip(given, floats, strict=True) if is_float]
        matched = dict(zip(slots, _as_arrays(_pullback(seeds, [*slots.values()])), strict=True))
        return run([matched.get(id(x), x) for x in kept])

    return (value, pull_back, aux) if has_aux else (value, pull_back)
