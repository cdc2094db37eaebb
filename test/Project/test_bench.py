"""The benchmarks' own parts, at small sizes and without a GPU."""

import dataclasses
import itertools
from xml.etree import ElementTree

import pytest
import torch

from peers import jax_idioms, torch_idioms
from suites.backward import BACKWARD
from suites.cells import PROGRAMS, TYPES, Cell, Layout, get_layouts
from suites.workloads import WORKLOADS, recurrence
from timing import charts, report
from timing.trial import Trial
from tune import expand


@pytest.fixture(params=WORKLOADS, ids=lambda workload: workload.name)
def trial(request):
    shape = tuple(min(size, 48) for size in request.param.shape)
    return Trial(dataclasses.replace(request.param, shape=shape), "cpu")


def test_pytorchs_idioms_compute_the_workload(trial, monkeypatch):
    # Its scan of any combiner needs a GPU.
    monkeypatch.setattr(
        torch_idioms,
        "associative_scan",
        lambda _, steps, dim: (steps[0].cumprod(dim), recurrence(*steps, dim)),
    )
    name = trial.workload.name
    for idiom in (*torch_idioms.EAGER[name], *torch_idioms.COMPILED.get(name, ())):
        assert trial.find_error(idiom(*trial.copy_inputs())) <= 2 * trial.workload.tolerance


def test_jaxs_idioms_compute_the_workload(trial):
    import jax

    idioms = jax_idioms.IDIOMS.get(trial.workload.name, ())
    assert bool(idioms) == (trial.workload.name != "adamw")
    for idiom in idioms:
        results = jax.jit(idiom)(*map(jax.dlpack.from_dlpack, trial.inputs))
        error = trial.find_error([torch.from_dlpack(x) for x in results])
        assert error <= 2 * trial.workload.tolerance


@pytest.mark.parametrize("backward", BACKWARD, ids=lambda workload: workload.name)
def test_a_backward_pass_is_jaxs_gradient(backward):
    import jax

    shape = tuple(min(size, 48) for size in backward.shape)
    trial = Trial(dataclasses.replace(backward, shape=shape), "cpu")
    arguments, cotangents = (
        [*map(jax.dlpack.from_dlpack, x)] for x in backward.split(trial.inputs)
    )
    (idiom,) = jax_idioms.IDIOMS[backward.name]
    found = jax.vjp(jax.jit(lambda *x: list(idiom(*x))), *arguments)[1](cotangents)
    found = [torch.from_dlpack(x) for x in found[: len(trial.wanted)]]
    assert trial.find_error(found) <= 2 * backward.tolerance


def test_a_nan_in_any_result_is_an_error(trial):
    results = [x.double() for x in torch_idioms.EAGER[trial.workload.name][0](*trial.copy_inputs())]
    results[-1].view(-1)[0] = torch.nan
    assert not trial.find_error(results) <= 1


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_cell_sees_a_lost_carry(program, type_):
    torch.manual_seed(0)
    cell, terms = Cell(program, type_, Layout((3, 40), 1)), torch.randint(1, 4, (3, 40))
    factors = torch.ones_like(terms)
    inputs = [terms] if program == "sum" else [factors, terms]
    lost = terms.view(3, 2, 20).cumsum(2).view(3, 40)
    assert cell.is_right([x.to(TYPES[type_]) for x in (*inputs, terms.cumsum(1))])
    assert not cell.is_right([x.to(TYPES[type_]) for x in (*inputs, lost)])


def test_a_cells_name_reads_back():
    cells = [Cell("sum", "f32", layout) for layout in itertools.chain(*get_layouts().values())]
    assert [Cell.parse(str(cell)) for cell in cells] == cells


def test_a_tuning_expands_to_every_combination():
    assert list(expand("a=1/2,b=3")) == ["a=1,b=3", "a=2,b=3"]


def make_row(error=1e-7, same_bits=True):
    own = {"microseconds": 125, "error": error, "same_bits": same_bits, "compile_ms": 90}
    peers = {
        "cub": {"microseconds": 250, "error": 1e-7},
        "eager": {"microseconds": 500, "error": 1},
    }
    return {
        "name": "ema", "tolerance": 1e-5, "copy_microseconds": 100, "peers": peers,
        "own": own | {"stage_ms": {"plan": 30, "assemble": 50}}, "failed_peers": {},
    }  # fmt: skip


def test_the_table_gives_shares_and_the_speed_up_over_the_best_peer():
    table = report.tabulate("GPU", [make_row()])
    assert "| ema | 125 | 80.0 | 40 | 20 |  |  | 2.00 | 1e-07 | 1e-07 |" in table
    assert "with 30 ms from text to PTX" in table
    assert "WRONG" not in table


@pytest.mark.parametrize("row", [make_row(3e-7), make_row(torch.nan), make_row(same_bits=False)])
def test_the_table_calls_a_fault_wrong(row):
    assert "WRONG: ema" in report.tabulate("GPU", [row])


def test_the_charts_show_their_figures(tmp_path):
    charts.draw_workloads("GPU", [make_row()], tmp_path / "bars.svg")
    charts.draw_sweep("GPU", [{"name": "sum:i8:2^26", "share": 0.73}], tmp_path / "map.svg")
    assert {"ema", "80", "CUB"} <= {*ElementTree.parse(tmp_path / "bars.svg").getroot().itertext()}
    assert "73" in ElementTree.parse(tmp_path / "map.svg").getroot().itertext()
