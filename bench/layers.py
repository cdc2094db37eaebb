#!/usr/bin/env python3
"""Times the layers beside their peers on a GPU, forwards and with gradients.

Errors are the worst over all results, in the 2-norm, against our own program in float64. The tests
check that program against plain loops.
"""

import argparse
import functools
import importlib
import os
import timeit
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

import kernelfuse as kf
from suites.layer_jobs import JOBS, Function, Job
from timing.measure import (
    Launch,
    get_worst,
    microseconds_after_wait,
    relative_error,
    time_copy,
)


def _train(vjp: Function, function: Function, varied: Sequence[bool], *given: Any) -> list[Any]:
    """The last of `given` is the cotangent."""

    def call(*floats: Any) -> Any:
        remaining = iter(floats)
        return function(*(next(remaining) if v else x for x, v in zip(given, varied, strict=False)))

    y, pull_back = vjp(call, *(x for x, v in zip(given, varied, strict=False) if v))
    return [y, *pull_back(given[-1])]


def _autograd(function: Function, *given: Tensor) -> tuple[Tensor, Function]:
    leaves = [x.detach().requires_grad_() for x in given]
    y = function(*leaves)
    return y, lambda dy: torch.autograd.grad(y, leaves, dy)


def bind(name: str, function: Function, inputs: Sequence[Tensor], trains: bool) -> Launch:
    jax: Any = importlib.import_module("jax") if name == "JAX" else None
    vjp = jax.vjp if jax else kf.vjp if name == "ours" else _autograd
    varied = [x.is_floating_point() for x in inputs[:-1]]
    whole = (
        functools.partial(_train, vjp, function, varied) if trains else lambda *x: [function(*x)]
    )
    if jax:
        arrays, jitted = [jax.dlpack.from_dlpack(x) for x in inputs], jax.jit(whole)
        return lambda: jax.block_until_ready(jitted(*arrays))
    return functools.partial(kf.jit(whole) if name == "ours" else whole, *inputs)


def _time_on_host(launch: Launch) -> float:
    """For a call that waits, and takes milliseconds."""
    return 1e6 * min(timeit.repeat(launch, number=1, repeat=5))


def _run(launch: Any) -> list[Tensor]:
    return [x.detach() if isinstance(x, Tensor) else from_dlpack(x) for x in launch()]


def compare(job: Job, trains: bool, has_peers: bool) -> None:
    torch.manual_seed(0)
    inputs = job.draw()
    inputs += [torch.randn_like(kf.jit(job.ours)(*inputs))] if trains else []
    wanted = _run(
        bind("ours", job.ours, [x.double() if x.is_floating_point() else x for x in inputs], trains)
    )
    print(job.name + ", training" * trains)
    ours = 0.0
    peers = job.peers | ({} if trains else job.forward_peers) if has_peers else {}
    for name, function in {"ours": job.ours, **peers}.items():
        launch = bind(name, function, inputs, trains)
        try:
            found = _run(launch)
        except ImportError as missing:
            print(f"  {name}: {missing}")
            continue
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        is_steady = all(map(torch.equal, found, _run(launch)))
        memory = (torch.cuda.max_memory_allocated() - held) / 2**20
        time = _time_on_host(launch) if name == "JAX" else microseconds_after_wait(launch)
        ours = ours or time
        moved = sum(x.nbytes for x in [*inputs, *found]) + trains * sum(
            x.nbytes for x in inputs[:-1]
        )
        error = get_worst(map(relative_error, found, wanted))
        print(
            f"  {name:28} {time:9.0f} µs {time / ours:6.2f}x {100 * time_copy(moved) / time:4.0f} %"
            f" of copy {memory:6.0f} MiB, error {error:.1e}{'' if is_steady else ', bits vary'}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the jobs whose names start so")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(torch.cuda.get_device_name())
    for job in JOBS:
        if job.name.startswith(tuple(options.names) or ""):
            for trains in (False, True):
                compare(job, trains, not options.no_peers)


if __name__ == "__main__":
    main()
