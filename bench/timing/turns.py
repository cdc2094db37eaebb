"""Lets several processes compile at once, while only one at a time uses the GPU."""

import contextlib
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.synchronize import Lock
from typing import Any, TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")
Function = Callable[..., Any]

# The one that the workers share. The first process has none.
_locks: list[Lock] = []


def _start(lock: Lock) -> None:
    _locks.append(lock)
    torch.cuda.init()
    for backend in "eager", "inductor":
        torch.compile(torch.neg, backend=backend)(torch.ones(1, device="meta"))


def _take_turn(work: Callable[[Job], Result], job: Job) -> Result:
    with _locks[0]:
        try:
            return work(job)
        finally:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()


def map_in_turns(
    work: Callable[[Job], Result], jobs: Iterable[Job], processes: int
) -> Iterator[Result]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _start, (context.Lock(),)) as pool:
        for future in [pool.submit(_take_turn, work, job) for job in jobs]:
            yield future.result()


@contextlib.contextmanager
def _step_aside() -> Iterator[None]:
    for lock in _locks:
        torch.cuda.synchronize()
        lock.release()
    try:
        yield
    finally:
        for lock in _locks:
            lock.acquire()


def compile_aside(function: Function, backend: Function | str, *, dynamic: bool) -> Function:
    """As `torch.compile`. Others have their turns while the backend compiles, but not while it
    tunes, which is at the first launch."""

    def compile_graph(graph: torch.fx.GraphModule, examples: list[torch.Tensor]) -> Function:
        with _step_aside(), torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
            return torch._dynamo.lookup_backend(backend)(graph, examples)

    torch._dynamo.reset()
    return torch.compile(function, backend=compile_graph, dynamic=dynamic, fullgraph=True)
