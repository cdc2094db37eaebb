"""Checks and times derived backward passes on a GPU, beside torch.compile's and JAX's, and a
scatter that adds floats beside PyTorch's atomic one."""

import argparse
import functools
import statistics
import sys
import tempfile
from collections.abc import Iterator

import torch

import kernelfuse as kf
import run
from kernelfuse.torch import linear_recurrence
from peers import torch_idioms
from suites.backward import BACKWARD, Backward
from timing import report, scores
from timing.measure import microseconds_after_wait, relative_error
from timing.trial import Score, Trial

# PyTorch's gradient of associative_scan is quadratic in the length, and would take minutes.
QUADRATIC = "linrec_inner", "mingru", "gae"


def _score_autograd(trial: Trial, function: torch_idioms.Idiom) -> Score:
    assert isinstance(trial.workload, Backward)
    arguments, cotangents = trial.workload.split(trial.copy_inputs())
    leaves = [x.requires_grad_() for x in arguments if x.is_floating_point()]
    results = function(*arguments)
    call = functools.partial(torch.autograd.grad, results, leaves, cotangents, retain_graph=True)
    return Score(microseconds_after_wait(call), trial.find_error(call()))


def _score_compiled(trial: Trial) -> Iterator[Score]:
    if trial.workload.name in QUADRATIC:
        return
    for idiom in torch_idioms.COMPILED[trial.workload.name]:
        with torch._functorch.config.patch(donated_buffer=False):
            yield _score_autograd(trial, torch.compile(idiom, dynamic=False, fullgraph=True))


def _score_by_hand(trial: Trial) -> Iterator[Score]:
    if trial.workload.name == "linrec_inner":
        yield _score_autograd(trial, lambda a, b: [linear_recurrence(a, b, dim=2)])


def _score_jax(trial: Trial) -> Iterator[Score]:
    import jax

    from peers.jax_idioms import IDIOMS

    assert isinstance(trial.workload, Backward)
    arguments, cotangents = (
        [*map(jax.dlpack.from_dlpack, each)] for each in trial.workload.split(trial.inputs)
    )
    count = len(trial.wanted)
    for idiom in IDIOMS[trial.workload.name]:
        _, pull_back = jax.vjp(jax.jit(lambda *x, f=idiom: list(f(*x))), *arguments)
        apply = jax.jit(lambda pull_back, cotangents: pull_back(cotangents)[:count])
        yield scores.score_jitted(trial, functools.partial(apply, pull_back, cotangents))


PEERS = {"compiled": _score_compiled, "jax": _score_jax, "by-hand": _score_by_hand}


def measure_scatter() -> str:
    """As an embedding's gradient, with word frequencies by Zipf's law."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        ranks = torch.multinomial(1 / torch.arange(1.0, 50_001), 65_536, replacement=True)
        at, rows, base = (
            torch.randperm(50_000)[ranks],
            torch.randn(65_536, 1024),
            torch.randn(50_000, 1024),
        )
    ours = functools.partial(kf.jit(functools.partial(kf.scatter, combine="add")), base, at, rows)
    theirs = functools.partial(torch.index_add, base, 0, at, rows)
    wanted = base.double().index_add(0, at, rows.double())
    own, peer = map(microseconds_after_wait, (ours, theirs))
    is_repeatable = all(torch.equal(ours(), ours()) for _ in range(5))
    return (
        f"Scatter-add: {own:.0f} µs with an error of {relative_error(ours(), wanted):.0e}; "
        f"index_add: {peer:.0f} µs with {relative_error(theirs(), wanted):.0e}. "
        f"That is {own / peer:.2f} times as long."
        + ("" if is_repeatable else " WRONG: the bits differ between runs.")
    )


def _write_row(row: report.Row) -> str:
    own = row["own"]
    cells = [row["name"], own["launches"], f"{own['microseconds']:.0f}"]
    cells += [f"{100 * report.get_share(row):.1f}"]
    cells += [f"{100 * report.get_share(row, p):.0f}" if p in row["peers"] else "" for p in PEERS]
    failures = (f"{peer}: {why}" for peer, why in row["failed_peers"].items())
    cells += [f"{own['error']:.0e}", " ".join([report.find_fault(row), *failures])]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    known = {workload.name: workload for workload in BACKWARD}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=known, default=list(known))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; run this on a host that has one")

    heads = ["backward pass", "launches", "µs", "Kernelfuse", *PEERS, "error", "faults"]
    print(f"{torch.cuda.get_device_name()}, in % of copy:\n\n| {' | '.join(heads)} |")
    print("|---" * len(heads) + "|")
    rows = []
    with tempfile.TemporaryDirectory() as cache_folder:
        scores.prepare(options.peers, cache_folder)
        for name in options.only:
            rows.append(run.measure(known[name], {peer: PEERS[peer] for peer in options.peers}))
            print(_write_row(rows[-1]))
    if rows:
        mean = statistics.geometric_mean(map(report.get_share, rows))
        print(f"\nGeometric mean: {mean:.1%} of copy.")
    print(scatter := measure_scatter())
    return 1 if "WRONG" in scatter or any(map(report.find_fault, rows)) else 0


if __name__ == "__main__":
    sys.exit(main())
