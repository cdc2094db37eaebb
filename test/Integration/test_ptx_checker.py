"""Holds kernel-compile's verdict on other compilers' PTX against that of ptxas."""

import os
import random
import re
import subprocess

import pytest

from harness import ROOT, cuda_root, nvidia, tool
from ptx_mutations import mutate

INPUTS = ROOT / "test" / "Link" / "Inputs"
FEATURES = [("nvcc", "features", "-O3"), ("nvcc", "features", "-G"), ("clang", "features", "-g")]
ALGORITHMS = [("nvcc", "algorithms", "-lineinfo"), ("clang", "algorithms", "-O2")]


def make_ptx(folder, compiler, name, flag):
    source, path = INPUTS / f"{name}.cu", folder / "made.ptx"
    if compiler == "nvcc":
        done = nvidia("nvcc", "-arch=sm_80", "-ptx", flag, source, "-o", path)
    else:
        # Clang's wrapper includes a header of cuRAND's, which not every toolkit has and nothing here needs.
        (folder / "curand_mtgp32_kernel.h").touch()
        done = subprocess.run(
            ["clang++-22", "--cuda-device-only", "--offload-arch=sm_80", f"--cuda-path={cuda_root()}", "-std=c++17",
             "-isystem", cuda_root() / "include" / "cccl", "-I", folder, "-w", "-S", flag, source, "-o", path],
            capture_output=True, text=True,
        )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return path.read_text()


def compare(folder, ptx):
    """Gives whether the file is sound."""
    (folder / "k.ptx").write_bytes(ptx.encode())
    # ptxas refuses these bytes even in a comment.
    (folder / "ascii.ptx").write_bytes(ptx.encode("ascii", "replace"))
    oracle = nvidia("ptxas", "-arch=sm_80", "ascii.ptx", "-o", "/dev/null", cwd=folder)
    # With no toolkit the verdict is the checker's alone.
    alone = tool(
        "kernel-compile",
        "k.ptx",
        "--emit=ptx",
        cwd=folder,
        env=os.environ | {"KERNELFUSE_CUDA_ROOT": "none"},
    )
    faults = re.findall(r"(?m)^k\.ptx:\d+:\d+: error: (.*)", alone.stderr)
    assert bool(faults) == (alone.returncode != 0), alone.stderr
    if oracle.returncode != 0:
        assert faults, oracle.stderr
    elif faults:
        assert all(fault.startswith("use of undefined variable") for fault in faults), faults
        assert "Unresolved extern variable" in oracle.stderr
    else:
        assembled = tool("kernel-compile", "k.ptx", cwd=folder)
        assert (assembled.returncode, assembled.stderr) == (0, "")
    return not faults


@pytest.mark.parametrize(
    ("producer", "count"),
    [
        *((each, 20) for each in FEATURES),
        *(pytest.param(each, 200, marks=pytest.mark.full) for each in FEATURES),
        *(pytest.param(each, 40, marks=pytest.mark.full) for each in ALGORITHMS),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, tuple) else None,
)
def test_agrees_with_ptxas(tmp_path, producer, count):
    ptx = make_ptx(tmp_path, *producer)
    assert compare(tmp_path, ptx)
    verdicts = {
        compare(tmp_path, mutate(random.Random(f"{producer} {seed}"), ptx)) for seed in range(count)
    }
    assert verdicts == {True, False}
