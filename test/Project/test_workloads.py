"""What the workloads' speed rests on, as far as their code shows it."""

import collections
import functools
import re
import sys

import pytest

import gate
from harness import EXAMPLES, tool
from suites.backward import BACKWARD
from suites.workloads import WORKLOADS

SOURCES = {workload.name: workload.get_source for workload in WORKLOADS}
VECTORS = ("packed", "staged")
Kernel = collections.namedtuple("Kernel", "name ptx operands is_taken")


@functools.cache
def list_kernels(name):
    """Each kernel's name and PTX, the operands that it is for, and whether the benchmark takes it."""
    ptx, explained = (
        tool("kernel-compile", "-", flag, input=SOURCES[name]()).stdout
        for flag in ("--emit=ptx", "--explain")
    )
    bodies = dict(re.findall(r"\.entry (\w+)(.*?)\n}", ptx, re.DOTALL))
    kernels = []
    for dispatch in re.split(r"(?m)^dispatch ", explained)[1:]:
        for number, variant in enumerate(dispatch.split("  variant ")[1:]):
            launches = re.findall(rf"({name}_\d+_\w+): .*?\], (\w+)", variant)
            kernels += [
                Kernel(own, bodies[own], operands, number == 0) for own, operands in launches
            ]
    assert {each.name for each in kernels} == set(bodies)
    return kernels


def get_taken(name):
    (kernel,) = (each for each in list_kernels(name) if each.is_taken)
    return kernel


@pytest.mark.parametrize("name", SOURCES)
def test_it_is_one_launch_on_packed_operands(name):
    assert get_taken(name).operands == "packed"


@pytest.mark.parametrize("workload", BACKWARD, ids=lambda workload: workload.name)
def test_a_backward_pass_is_one_launch(workload):
    flags = "--gradient=backward", "--explain"
    explained = tool("kernel-compile", "-", *flags, input=workload.get_source()).stdout
    assert "runs in 1 dispatch(es)" in explained
    assert explained.split("  variant ")[1].count("parameter bytes") == 1


@pytest.mark.parametrize("name", SOURCES)
def test_nothing_spills(tmp_path, name):
    tool("kernel-compile", "-", "--emit=cubin", "-o", tmp_path / "k.cubin", input=SOURCES[name]())
    usage = gate.find_usage((tmp_path / "k.cubin").read_bytes())
    for kernel in list_kernels(name):
        _, spilled = usage[kernel.name]
        # Kernels that move single elements hold an address for each, and may spill a few.
        assert spilled <= (0 if kernel.operands in VECTORS else 48), kernel.name


@pytest.mark.parametrize("kind", ["ld", "st"])
@pytest.mark.parametrize("name", SOURCES)
def test_data_moves_16_bytes_at_a_time(name, kind):
    for kernel in (each for each in list_kernels(name) if each.operands in VECTORS):
        sizes = gate.count_accesses(kernel.ptx, kind)
        # The rest are flags, which are a byte each, a table's words, and single elements at an end.
        total = sum(int(size) * count for size, count in sizes.items())
        assert 16 * sizes["16"] >= total * (0.3 if name == "adamw" else 0.75), kernel.name


def test_the_gate_shows_what_a_change_touches(tmp_path, monkeypatch, capsys):
    def run(*flags):
        names = "ema", "sum:f32:2^26+1+0"
        monkeypatch.setattr(sys, "argv", ["gate.py", *names, *map(str, flags)])
        return gate.main(), capsys.readouterr().out.splitlines()

    status, (aligned, misaligned) = run("--save", tmp_path / "old.json")
    assert not status
    assert re.fullmatch(
        r"ema +is  \w{10} +\d+ registers, 0 spilled; loads \d+x16; stores \d+x16", aligned
    )
    assert re.search(r"loads \d+x16 \d+x4", misaligned)
    assert run("--against", tmp_path / "old.json") == (False, ["0 of 2 differ."])
    status, lines = run("--against", tmp_path / "old.json", "--tune=schedule=walk,staged=1")
    assert (status, lines[-1]) == (True, "1 of 2 differ.")
    assert lines[0].startswith("sum:f32:2^26+1+0")


def test_a_constant_part_of_a_state_is_shuffled_once_for_all_stripes():
    # A decay that is nearer 1 has its powers in f64, and so another tile.
    source = SOURCES["ema"]().replace("constant 0.99", "constant 0.9")
    ptx = tool("kernel-compile", "-", "--emit=ptx", input=source).stdout.split(".entry")[1]
    plain = get_taken("cumsum_f32").ptx.count("shfl.sync")
    assert plain < ptx.count("shfl.sync") < 1.25 * plain


def test_a_sum_over_components_holds_few_terms_and_so_keeps_its_vectors():
    ptx = tool("kernel-compile", EXAMPLES / "selective_scan.mlir", "--emit=ptx").stdout
    assert ptx.count("ld.global.nc.v4") > 10 * ptx.count("ld.global.nc.v2")
