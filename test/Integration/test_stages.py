"""kernel-run goes on from the output of any pass, and gives the same bits."""

import functools
import re

import pytest

from harness import BIN, EXAMPLES, tool
from samples import SAMPLES

QUICK = ["cumsum_rows", "compact", "selective_scan"]
NAMES = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.full) for name in SAMPLES]


@functools.cache
def list_passes(pipeline):
    printed = tool("kernel-opt", pipeline, "--dump-pass-pipeline", input="").stderr
    inner = re.search(r"builtin\.module\((.*)\)", printed, re.DOTALL)[1]
    return [name.strip() for name in re.findall(r"[\w-]+(?:\{[^}]*\})?", inner)]


def check_stages(run, name, passes):
    if not (BIN / "kernel-opt").exists():
        pytest.skip("needs kernel-opt")
    inputs, reference = SAMPLES[name]
    count = len(reference(*inputs))
    text = (EXAMPLES / f"{name}.mlir").read_text()
    wanted = [result.tobytes() for result in run(text, *inputs, results=count)]
    for stage in passes():
        done = tool("kernel-opt", f"--pass-pipeline=builtin.module({stage})", input=text)
        assert done.returncode == 0, done.stderr
        if done.stdout != text:
            text = done.stdout
            found = [result.tobytes() for result in run(text, *inputs, results=count)]
            assert found == wanted, stage


@pytest.mark.parametrize("name", NAMES)
def test_each_stage_for_a_gpu(launch, name):
    check_stages(launch, name, lambda: list_passes("--kernel-lower-to-nvvm"))


@pytest.mark.parametrize("name", NAMES)
def test_each_stage_for_a_cpu(cpu, name, monkeypatch):
    monkeypatch.setenv("KERNELFUSE_MAX_ISA", "sse2")
    check_stages(cpu, name, lambda: list_passes("--kernel-lower-to-cpu=isa=sse2"))


def test_an_edited_stage_is_what_runs(launch):
    if not (BIN / "kernel-opt").exists():
        pytest.skip("needs kernel-opt")
    source = "func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {\n"
    source += "%y = arith.mulf %x, %x : tensor<3xf32>\nreturn %y : tensor<3xf32> }"
    lowered = tool("kernel-opt", "--kernel-lower-to-nvvm", input=source).stdout
    assert launch.text(lowered.replace("llvm.fmul", "llvm.fadd"), "3xf32=1,3,5") == ["3xf32=2,6,10"]


def test_a_plan_is_refused_for_another_target(launch):
    if not (BIN / "kernel-opt").exists():
        pytest.skip("needs kernel-opt")
    plan = tool("kernel-opt", EXAMPLES / "cumsum_i32.mlir", "--kernel-lower-to-cpu").stdout
    assert "is made for a CPU with avx2, and not for a GPU" in launch.error(plan, "2xi32=1")
