"""Handing programs to upstream's tools: as calls of the runtime, as linalg, and through the plugin."""

import functools
import re
import subprocess

import numpy as np
import pytest

from harness import BUILD, EXAMPLES, function, tool
from samples import SAMPLES, widen
from test_import import PROGRAMS, draw, expected
from upstream import llvm, run_upstream

BLOCKS = EXAMPLES / "partition" / "blocks.mlir"
LIBRARY = BUILD / "lib" / "libkernelfuse.so"
OURS = re.compile(r"\b(kernel|plan|block)\.")


@pytest.fixture(autouse=True)
def uninstrumented():
    if "sanitized" in BUILD.name:
        pytest.skip("upstream's tools cannot load an instrumented library")
    llvm()


def pipe(text, *command, cwd=None):
    done = subprocess.run(command, input=text, text=True, capture_output=True, timeout=300, cwd=cwd)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def opt(text, *passes):
    done = tool("kernel-opt", *passes, input=text)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def drop_strings(text):
    """An artifact holds its source."""
    return re.sub(r'"(\\.|[^"\\])*"', "", text)


def run_blocks(text, *libraries):
    lowered = pipe(text, EXAMPLES / "partition" / "to-llvm")
    options = [f"--shared-libs={library}" for library in libraries]
    runner = [llvm() / "bin" / "mlir-runner", "-e=run", "--entry-point-result=void", *options]
    return np.array(pipe(lowered, *runner).split(), float)


@functools.cache
def upstream_blocks():
    return run_blocks(BLOCKS.read_text(), llvm() / "lib" / "libmlir_c_runner_utils.so")


def test_a_transformer_and_a_mamba_block_agree_with_upstream(run):
    passes = ["--kernel-outline-programs", f"--kernel-lower-to-upstream=device={run.device}"]
    lowered = opt(BLOCKS.read_text(), *passes)
    ops = drop_strings(lowered)
    assert not OURS.search(ops)
    assert (ops.count("linalg.matmul"), ops.count("linalg.generic")) == (3, 0)
    np.testing.assert_allclose(run_blocks(lowered, LIBRARY), upstream_blocks(), atol=2e-5)


def test_llc_and_a_linker_finish_the_job(run, tmp_path):
    lowered = opt(BLOCKS.read_text(), f"--kernel-lower-to-upstream=device={run.device}")
    lowered = pipe(lowered, EXAMPLES / "partition" / "to-llvm")
    lowered = pipe(lowered, llvm() / "bin" / "mlir-translate", "--mlir-to-llvmir")
    options = ["--filetype=obj", "--relocation-model=pic", "-o=blocks.o"]
    pipe(lowered, llvm() / "bin" / "llc", *options, cwd=tmp_path)
    library = "kernelfuse-runtime" if run.device == "cuda" else "kernelfuse"
    link = ["blocks.o", f"-L{LIBRARY.parent}", f"-l{library}", f"-Wl,-rpath,{LIBRARY.parent}"]
    pipe("void run(void); int main(void) { run(); }", "cc", *link, "-xc", "-", cwd=tmp_path)
    found = np.array(pipe("", tmp_path / "a.out").split(), float)
    np.testing.assert_allclose(found, upstream_blocks(), atol=2e-5)


@pytest.mark.parametrize("name", PROGRAMS)
def test_outlined_programs_agree_with_upstream(name):
    lowered = opt(PROGRAMS[name], "--kernel-lower-to-upstream=device=cpu")
    found = run_upstream(lowered, draw(PROGRAMS[name]), [LIBRARY])
    for ours, theirs in zip(found, expected(name), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-6, strict=True)


def test_a_run_that_fails_ends_the_process_with_the_cause():
    vector = "tensor<?xf32>"
    source = function([vector] * 2, [vector], f"%r0 = arith.addf %a0, %a1 : {vector}")
    lowered = opt(source, "--kernel-lower-to-upstream=device=cpu")
    with pytest.raises(AssertionError, match=r"error: .*\b2\b.*\b3\b|error: .*\b3\b.*\b2\b"):
        run_upstream(lowered, [np.ones(2, np.float32), np.ones(3, np.float32)], [LIBRARY])


def is_plain(name):
    text = (EXAMPLES / f"{name}.mlir").read_text()
    # Upstream's runner has no half types, and its lowering fails on diagonal_ssm's own slices.
    return "f16" not in text and name != "diagonal_ssm"


@pytest.mark.parametrize("name", [*filter(is_plain, SAMPLES)])
def test_examples_are_right_as_linalg(name):
    inputs, reference = SAMPLES[name]
    wanted = reference(*map(widen, inputs))
    converted = opt((EXAMPLES / f"{name}.mlir").read_text(), "--kernel-convert-to-linalg")
    assert not OURS.search(converted)
    results = run_upstream(converted.replace(f"func.func @{name}(", "func.func @main("), inputs)
    if name in ("compact", "rle_encode"):
        results[:-1] = [kept[: results[-1]] for kept in results[:-1]]
    for found, want in zip(results, wanted, strict=True):
        scale = np.abs(want[np.isfinite(want)]).max() if found.dtype.kind not in "ib" else 0
        # These are plain loops in f32, over up to 20,000 elements.
        np.testing.assert_allclose(found * 1.0, want, rtol=0, atol=1e-4 * scale)


# Upstream's lowering crashes on a tensor.expand_shape into two dynamic sizes.
@pytest.mark.parametrize("name", sorted({*PROGRAMS} - {"linalg-view_and_cat"}))
def test_imported_programs_come_back_as_linalg(name):
    converted = opt(PROGRAMS[name], "--kernel-import-ops", "--kernel-convert-to-linalg")
    for ours, theirs in zip(
        run_upstream(converted, draw(PROGRAMS[name])), expected(name), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-6, strict=True)


def test_a_division_by_zero_does_not_trap_as_linalg():
    t = "tensor<3xi32>"
    body = f"""%r0 = kernel.map %a0, %a1 : ({t}, {t}) -> {t} {{
    ^bb0(%a: i32, %b: i32):
      %0 = arith.divsi %a, %b : i32
      kernel.yield %0 : i32
    }}"""
    converted = opt(function([t, t], [t], body), "--kernel-convert-to-linalg")
    (found,) = run_upstream(converted, [np.int32([7, -(2**31), 9]), np.int32([0, -1, 3])])
    assert found[2] == 3


def test_a_modules_own_architecture_is_what_is_embedded():
    t = "tensor<3xi32>"
    program = function([t], [t], f"%r0 = arith.addi %a0, %a0 : {t}")
    module = f'module attributes {{kernel.arch = "sm_80"}} {{\n{program}}}'
    assert ".target sm_80" in opt(module, "--kernel-lower-to-upstream=strip")


@pytest.mark.parametrize("pipeline", ["kernel-lower-to-nvvm", "kernel-lower-to-upstream"])
def test_stock_mlir_opt_runs_our_passes_from_the_plugin(pipeline):
    plugin = BUILD / "lib" / "libKernelfusePlugin.so"
    source = (EXAMPLES / "softmax.mlir").read_text()
    loads = [f"--load-dialect-plugin={plugin}", f"--load-pass-plugin={plugin}"]
    option = f"--pass-pipeline=builtin.module({pipeline})"
    found = pipe(source, llvm() / "bin" / "mlir-opt", *loads, option)
    assert ("nvvm.kernel" if "nvvm" in pipeline else "@kfEmbeddedRun") in found
    assert "kernel.reduce" not in drop_strings(found)
