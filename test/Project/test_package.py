"""Installs the Python package as users do, into clean environments outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import ROOT, cuda_root

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("build")]

SESSION = """
import importlib.util, pathlib, numpy as np, kernelfuse as kf
assert not importlib.util.find_spec("torch")
sines = kf.jit(lambda x: np.sin(x).cumsum(0))
with kf.simulate():
    np.testing.assert_allclose(sines(np.ones(3)), np.sin(1) * np.arange(1, 4))
assert "shfl.sync" in sines.ptx()
assert sines.cubin()[1:4] == b"ELF"
print(pathlib.Path("/proc/self/maps").read_text())
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.run(sys.executable, "-m", "venv", folder / "venv")

    def run(self, *command):
        ours = ("PYTHON", "KERNELFUSE", "CUDA_", "PYTEST")
        variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        done = subprocess.run(
            command, cwd=self.folder, env=variables | {"KERNELFUSE_CACHE_DIR": ""}, capture_output=True,
            text=True, timeout=3000,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, *arguments):
        return self.run(self.folder / "venv" / "bin" / "python", *arguments)

    def install(self, *packages):
        self.python("-m", "pip", "install", "--no-compile", *packages)

    def check_session(self):
        loaded = self.python("-c", SESSION)
        assert "site-packages/nvidia/cu13/lib/libnvJitLink" in loaded
        assert not [
            name for name in ("libLLVM", "libMLIR", ROOT, cuda_root()) if str(name) in loaded
        ]


@pytest.fixture
def clean(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path)


def test_the_wheel_works_alone_and_with_the_current_pytorch(clean):
    made = subprocess.run(ROOT / "scripts" / "wheel", capture_output=True, text=True, check=True)
    clean.install(made.stdout.strip())
    clean.check_session()
    clean.install("torch", "pytest")
    tests = shutil.copytree(ROOT / "test" / "Python", clean.folder / "tests")
    clean.python(
        "-m",
        "pytest",
        *(
            tests / f"test_{name}.py"
            for name in ("backend", "backend_coverage", "recurrence", "sharded")
        ),
    )


def test_pip_builds_it_from_a_git_url(clean):
    clean.install(f"git+{ROOT.as_uri()}")
    clean.check_session()
