"""Times a training step of small models under eager PyTorch, Inductor and our backend.

It needs the Python package and `transformers`. Each run is a process of its own. All start at once
with empty caches, and then take turns on the GPU. Then they start again, with those caches.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from kernelfuse.torch import Backend

#: Matrix products, convolutions and attention.
MAY_BE_LEFT = r"aten\.((add|b)?mm|convolution\w*|_scaled_dot_product\w*)\.default"
BACKENDS = "eager", "inductor", "kernelfuse"


def _draw_tokens(vocabulary: int) -> dict[str, Any]:
    tokens = torch.randint(vocabulary, (16, 1024))
    return {"input_ids": tokens, "labels": tokens, "use_cache": False}


def _make_llama() -> tuple[Any, dict[str, Any]]:
    config = transformers.LlamaConfig(
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=4,
        num_attention_heads=16,
        num_key_value_heads=4,
    )
    return transformers.LlamaForCausalLM(config), _draw_tokens(config.vocab_size)


def _make_gpt2() -> tuple[Any, dict[str, Any]]:
    config = transformers.GPT2Config(n_layer=4)
    return transformers.GPT2LMHeadModel(config), _draw_tokens(config.vocab_size)


def _make_convnext() -> tuple[Any, dict[str, Any]]:
    config = transformers.ConvNextConfig(depths=[1, 1, 1, 1])
    config.num_labels = 1000
    inputs = {"pixel_values": torch.randn(128, 3, 224, 224), "labels": torch.randint(1000, (128,))}
    return transformers.ConvNextForImageClassification(config), inputs


MODELS = {"llama": _make_llama, "gpt2": _make_gpt2, "convnext": _make_convnext}


@dataclass
class Run:
    model: str
    backend: str
    first_seconds: float
    # Of the first step.
    loss: float
    step_ms: float
    peak_gib: float
    left: list[str]


def _time(step: Callable[[], float]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def make_step(name: str, backend: Backend | str) -> Callable[[], float]:
    """The forward and the backward pass, under bf16 autocast. It gives the loss."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        model, inputs = MODELS[name]()

    def find_loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            loss: torch.Tensor = model(**inputs).loss
        return loss

    forward = find_loss if backend == "eager" else torch.compile(find_loss, backend=backend)

    def step() -> float:
        model.zero_grad()
        loss = forward()
        loss.backward()
        return float(loss.detach())

    return step


def run(
    name: str,
    compiler: str,
    caches: str,
    barrier: threading.Barrier,
    turn: AbstractContextManager[object],
) -> Run:
    for variable in "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "KERNELFUSE_CACHE_DIR":
        os.environ[variable] = str(Path(caches, name, compiler, variable))
    backend = Backend()
    try:
        step = make_step(name, backend if compiler == "kernelfuse" else compiler)
        start, loss = time.perf_counter(), step()
        first = time.perf_counter() - start
    finally:
        barrier.wait()
    with turn:
        torch.cuda.reset_peak_memory_stats()
        steady = statistics.median(_time(step) for _ in range(15))
        peak = torch.cuda.max_memory_allocated() / 2**30
    left = [op for op in backend.launched_by_torch if not re.fullmatch(MAY_BE_LEFT, op)]
    return Run(name, compiler, first, loss, steady * 1000, peak, left)


def run_all(jobs: Sequence[tuple[str, str]], caches: str) -> list[Run]:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as shared, ProcessPoolExecutor(len(jobs), context) as pool:
        meeting = shared.Barrier(len(jobs)), shared.Lock()
        return [
            each.result() for each in [pool.submit(run, *job, caches, *meeting) for job in jobs]
        ]


def tabulate(cold: Sequence[Run], warm: Sequence[Run]) -> Iterator[str]:
    yield "| model | backend | step, ms | peak, GiB | first step, s | with full caches | loss |"
    yield "|---" * 7 + "|"
    again = {(each.model, each.backend): f"{each.first_seconds:.1f}" for each in warm}
    for each in cold:
        yield (
            f"| {each.model} | {each.backend} | {each.step_ms:.1f} | {each.peak_gib:.2f} "
            f"| {each.first_seconds:.1f} | {again.get((each.model, each.backend), '')} "
            f"| {each.loss:.4f} |"
        )


def find_faults(runs: Sequence[Run]) -> Iterator[str]:
    """Our dropout draws eager PyTorch's masks, so the losses differ only by rounding."""
    eager = {each.model: each.loss for each in runs if each.backend == "eager"}
    for each in (each for each in runs if each.backend == "kernelfuse"):
        if each.left:
            yield f"FAULT in {each.model}: it leaves {', '.join(each.left)} to PyTorch"
        if not abs(each.loss - (wanted := eager.get(each.model, each.loss))) <= 1e-3 * wanted:
            yield f"FAULT in {each.model}: its loss is {each.loss}, and eager PyTorch's {wanted}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--out", type=Path, default=Path(), help="where models.json is written")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; run this on a host that has one")
    jobs = [(model, backend) for model in options.models for backend in options.backends]
    with tempfile.TemporaryDirectory() as caches:
        cold = run_all(jobs, caches)
        print(*tabulate(cold, ()), sep="\n", file=sys.stderr)
        compiled = [job for job in jobs if job[1] != "eager"]
        warm = run_all(compiled, caches) if compiled else []
    options.out.mkdir(parents=True, exist_ok=True)
    runs = {"cold": [*map(asdict, cold)], "warm": [*map(asdict, warm)]}
    (options.out / "models.json").write_text(
        json.dumps({"gpu": torch.cuda.get_device_name()} | runs)
    )
    faults = list(find_faults(cold))
    print(*tabulate(cold, warm), *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
