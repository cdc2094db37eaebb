"""The layers and their gradients, compiled for other GPUs than the one at hand."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import OTHER_ARCHITECTURES


@pytest.mark.full
@pytest.mark.parametrize("arch", OTHER_ARCHITECTURES)
def test_layers_assemble_and_are_right(kernels, arch):
    if kernels.name == "cuda" and arch not in ("sm_75", "sm_80"):
        pytest.skip("the GPU may be older")
    tests = Path(__file__).with_name("test_recurrent_layers.py")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", tests, "-k", f"[{kernels.name}"],
        env=os.environ | {"KERNELFUSE_ARCH": arch}, capture_output=True, text=True, timeout=1500,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
