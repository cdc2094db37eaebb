"""The tests of the layers and their gradients again: for other GPUs, and under compute-sanitizer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import OTHER_ARCHITECTURES, SANITIZERS, get_sanitizer

pytestmark = pytest.mark.full


def run_layer_tests(device, prefix=(), **variables):
    tests = Path(__file__).with_name("test_recurrent_layers.py")
    done = subprocess.run(
        [*prefix, sys.executable, "-m", "pytest", "-q", "-x", tests, "-k", f"[{device}"],
        env=os.environ | variables, capture_output=True, text=True, timeout=1500,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("arch", OTHER_ARCHITECTURES)
def test_they_assemble_and_are_right_for_another_gpu(kernels, arch):
    if kernels.name == "cuda" and arch not in ("sm_75", "sm_80"):
        pytest.skip("the GPU may be older")
    run_layer_tests(kernels.name, KERNELFUSE_ARCH=arch)


@pytest.mark.parametrize("check", SANITIZERS)
def test_they_are_clean_under_compute_sanitizer(gpu, check):
    run_layer_tests("cuda", get_sanitizer(check))
