"""Scores CUB, PyTorch and JAX on a trial. Each gives a score for each of its idioms."""

import functools
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch.utils.dlpack import from_dlpack

from peers import cub, torch_idioms
from timing.measure import Launch, capture, microseconds
from timing.trial import Score, Trial

Results = TypeVar("Results")
Peer = Callable[[Trial], Iterator[Score]]


def prepare(names: Sequence[str], cache_folder: str) -> None:
    """Leaves the named peers started, and with nothing cached."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = cache_folder
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if "compiled" in names:
        torch.compile(lambda x: (x + 1).cumsum(0))(torch.ones(8, device="cuda"))
    if "jax" in names:
        import jax

        jax.jit(lambda x: (x + 1).cumsum(0))(jax.numpy.ones(8))


def _call_first(call: Callable[[], Results]) -> tuple[Results, float]:
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = call()
    torch.cuda.synchronize()
    return results, 1000 * (time.perf_counter() - start)


def _score_cub(trial: Trial) -> Iterator[Score]:
    if cub.has(trial.workload.name):
        results = trial.make_results()
        launch = cub.bind(trial.workload.name, [*trial.inputs, *results])
        yield Score(microseconds(launch), trial.find_error(results))


def _score_eager(trial: Trial) -> Iterator[Score]:
    for idiom in torch_idioms.EAGER[trial.workload.name]:
        call = functools.partial(idiom, *trial.copy_inputs())
        error = trial.find_error(call())
        launch: Launch = capture([call]).replay if idiom in torch_idioms.CAPTURED else call
        yield Score(microseconds(launch), error)


def _score_compiled(trial: Trial) -> Iterator[Score]:
    for idiom in torch_idioms.COMPILED.get(trial.workload.name, ()):
        call = functools.partial(torch.compile(idiom, dynamic=False, fullgraph=True), *trial.inputs)
        results, first = _call_first(call)
        yield Score(microseconds(call), trial.find_error(results), first)


def score_jitted(trial: Trial, function: Callable[[], Sequence[Any]]) -> Score:
    import jax

    def run(count: int = 1) -> Sequence[Any]:
        for _ in range(count):
            results = function()
        jax.block_until_ready(results)
        return results

    torch.cuda.empty_cache()
    results, first = _call_first(run)
    error = trial.find_error([from_dlpack(x) for x in results])
    # XLA's stream takes no events of ours. The difference leaves out the host's start and wait.
    times = (_call_first(lambda: run(7))[1] - _call_first(lambda: run(2))[1] for _ in range(5))
    return Score(1000 * statistics.median(times) / 5, error, first)


def _score_jax(trial: Trial) -> Iterator[Score]:
    import jax

    from peers.jax_idioms import IDIOMS

    for idiom in IDIOMS.get(trial.workload.name, ()):
        arrays = [jax.dlpack.from_dlpack(x) for x in trial.inputs]
        yield score_jitted(trial, functools.partial(jax.jit(idiom), *arrays))


PEERS = {"cub": _score_cub, "eager": _score_eager, "compiled": _score_compiled, "jax": _score_jax}
