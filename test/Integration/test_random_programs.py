"""Random programs, on a device against the reference. See test/Differential."""

import os

import pytest

from harness import SANITIZERS, get_sanitizer, tool

SCHEDULES = "pointwise", "row", "walk", "look-back", "batch"
FORMS = "affine", "(max, +)", "(min, +)", "(logaddexp, +)", "ratio"


def compare(device, first, count, *flags, covers=SCHEDULES, **options):
    done = tool(
        "kernel-differential",
        f"--device={device}",
        f"--first={first}",
        f"--count={count}",
        # On a GPU, most of the time goes to ptxas.
        f"--jobs={min(os.cpu_count(), 8) if device == 'cuda' else 1}",
        *flags,
        timeout=900,
        **options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{count} of {count} programs agree" in done.stdout
    for word in covers:
        assert word in done.stdout


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_hundreds_agree(launch, first):
    compare(launch.device, first, 100)


@pytest.mark.full
@pytest.mark.parametrize("first", range(1000, 6000, 500))
def test_thousands_agree(launch, first):
    compare(launch.device, first, 500)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_hundreds_of_derivatives_agree(launch, first):
    compare(launch.device, first, 50, "--gradient", "--max-elements=1024")


@pytest.mark.full
@pytest.mark.parametrize("first", range(1000, 6000, 500))
def test_thousands_of_derivatives_agree(launch, first):
    compare(launch.device, first, 500, "--gradient", "--max-elements=1024")


@pytest.mark.parametrize("first", range(0, 60, 30))
def test_tens_of_recurrences_agree(launch, first):
    compare(launch.device, first, 30, "--steps", covers=["affine"])


@pytest.mark.full
@pytest.mark.parametrize("first", range(1000, 1500, 250))
def test_hundreds_of_recurrences_agree(launch, first):
    compare(launch.device, first, 250, "--steps", covers=FORMS)


CPU_SUITES = {
    "programs": (100, [], ["pointwise", "walk", "batch"]),
    "derivatives": (20, ["--gradient", "--max-elements=1024"], ["walk"]),
    "recurrences": (10, ["--steps"], ["loop"]),
}


@pytest.mark.parametrize("isa", ["sse2", "avx2", "avx512"])
@pytest.mark.parametrize("suite", CPU_SUITES)
def test_some_agree_on_the_cpu(monkeypatch, suite, isa):
    monkeypatch.setenv("KERNELFUSE_MAX_ISA", isa)
    count, flags, covers = CPU_SUITES[suite]
    compare("cpu", 100 * len(isa) + 1000 * (isa == "sse2"), count, *flags, covers=covers)


@pytest.mark.full
@pytest.mark.parametrize("part", range(10))
@pytest.mark.parametrize("suite", CPU_SUITES)
def test_thousands_agree_on_the_cpu(suite, part):
    count, flags, covers = CPU_SUITES[suite]
    compare("cpu", 2000 + 500 * part, 5 * count, *flags, covers=covers)


@pytest.mark.full
def test_large_tensors_agree(gpu):
    compare("cuda", 10_000, 300, "--max-elements=1000000")


@pytest.mark.full
@pytest.mark.parametrize("check", SANITIZERS)
def test_sample_is_clean_under_compute_sanitizer(gpu, check):
    compare("cuda", 0, 60, prefix=get_sanitizer(check))
