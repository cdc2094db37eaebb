"""The programs of bench/wide.py fuse whole, and are as accurate as eager PyTorch."""

import dataclasses

import pytest

import wide
from suites.wide_programs import PROGRAMS, WITH_SCANS, WITHOUT_SCANS, Program


def check(program, *, dynamic=False):
    return wide.measure(program, wide.Settings(1, wide.SMALL, dynamic))


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_fuses_and_agrees_with_float64(name):
    row = check(PROGRAMS[name])
    assert row.find_fault() == ""
    assert row.launches > 0


@pytest.mark.full
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_does_so_with_dynamic_shapes(name):
    assert check(PROGRAMS[name], dynamic=True).find_fault() == ""


@pytest.mark.full
@pytest.mark.parametrize("seed", [2, 3])
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_does_so_at_sizes_that_take_the_large_tiles(name, seed):
    settings = wide.Settings(seed, 2**17, dynamic=seed == 3)
    assert wide.measure(PROGRAMS[name], settings).find_fault() == ""


def test_half_have_no_scan():
    assert len(WITHOUT_SCANS) >= len(WITH_SCANS) >= 20


def test_what_is_left_or_wrong_is_a_fault():
    row = check(Program("sorted", PROGRAMS["cumsum"].draw, lambda x: x.t().sort().values + 1))
    assert row.find_fault() == "it leaves aten.sort.default to PyTorch"
    assert "its error is 1e-02" in dataclasses.replace(row, own=wide.Score(1, 0.01)).find_fault()


def test_the_worst_gap_comes_first():
    def score(name, own, inductor):
        return wide.Row(
            name, "", False, 1, [], 100, *(wide.Score(t, 0) for t in (own, 400, inductor))
        )

    lines = list(
        wide.tabulate([score("fast", 100, 200), score("behind", 125, 50), score("slow", 200, 400)])
    )
    assert [line.split()[1] for line in lines[2:5]] == ["behind", "slow", "fast"]
    # The cube roots of 1 * 0.8 * 0.5, and of 2 * 0.4 * 2.
    assert lines[-1].strip() == "With none: 74% of copy, and 1.17 times as fast as Inductor."
