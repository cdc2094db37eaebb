"""The jobs of the CPU's benchmark: every way of doing one gives the usual code's result."""

import jax
import pytest

import cpu
from suites.cpu_jobs import list_jobs

JOBS = list(list_jobs(20_000, seed=3))


def test_there_are_at_least_twenty_and_each_has_a_peer():
    assert len(JOBS) >= 20
    assert all(any(getattr(job, way) for way in cpu.PEERS) for job in JOBS)


@pytest.mark.parametrize(
    "way", ["ours", *(pytest.param(way, marks=pytest.mark.full) for way in cpu.PEERS)]
)
def test_results_agree(way, monkeypatch):
    monkeypatch.setenv("KERNELFUSE_CACHE_DIR", "")
    with jax.enable_x64(True):
        for job in (job for job in JOBS if getattr(job, way)):
            found = cpu.bind(way, getattr(job, way), job.arguments)()
            cpu.check(job, way, found, cpu.list_arrays(job.usual(*job.arguments)))


def test_a_wrong_result_is_refused():
    job = JOBS[0]
    wanted = job.usual(*job.arguments)
    with pytest.raises(SystemExit, match="is off by"):
        cpu.check(job, "ours", wanted * 1.1, [wanted])
