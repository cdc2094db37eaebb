"""The examples, against NumPy."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import EXAMPLES, OTHER_ARCHITECTURES, SANITIZERS, TINY_TILES, get_sanitizer, tool
from samples import LAUNCHES, SAMPLES, widen


def run_and_compare(run, name, **options):
    inputs, reference = SAMPLES[name]
    wanted = reference(*map(widen, inputs))
    results = run(EXAMPLES / f"{name}.mlir", *inputs, results=len(wanted), **options)
    if name in ("compact", "rle_encode"):
        results[:-1] = [kept[: results[-1]] for kept in results[:-1]]
    for found, want in zip(results, wanted, strict=True):
        scale = np.abs(want[np.isfinite(want)]).max() if found.dtype.kind not in "ib" else 0
        # bf16 has 8 bits. A sequential f32 product of 20,000 factors drifts by 1e-5.
        tolerance = 2**-8 if found.dtype == np.uint16 else 2e-5
        np.testing.assert_allclose(widen(found) * 1.0, want, rtol=0, atol=tolerance * scale)


def test_every_example_has_a_sample():
    assert {path.stem for path in EXAMPLES.glob("*.mlir")} == {*SAMPLES, "undefined_half_add"}


@pytest.mark.parametrize("name", SAMPLES)
def test_is_right_in_few_launches(run, name):
    run_and_compare(run, name)
    assert len(run.report["launches"]) <= LAUNCHES.get(name, 1) or run.device == "cpu"


@pytest.mark.parametrize("name", SAMPLES)
def test_is_right_across_many_tiles(launch, name):
    run_and_compare(launch, name, flags=TINY_TILES)


@pytest.mark.full
@pytest.mark.parametrize("check", SANITIZERS)
@pytest.mark.parametrize("name", SAMPLES)
def test_is_clean_under_compute_sanitizer(gpu, name, check):
    run_and_compare(gpu, name, prefix=get_sanitizer(check))


@pytest.mark.full
@pytest.mark.parametrize("check", SANITIZERS)
@pytest.mark.parametrize("name", SAMPLES)
def test_gradient_is_clean_under_compute_sanitizer(gpu, cpu, name, check):
    path, (inputs, formula) = EXAMPLES / f"{name}.mlir", SAMPLES[name]
    results = cpu(path, *inputs, results=len(formula(*map(widen, inputs))))
    if not (seeds := [y for y in results if y.dtype.kind == "f" or y.dtype == np.uint16]):
        pytest.skip("it has no float result")
    report = gpu.text(path, *inputs, *seeds, flags=["--gradient"], prefix=get_sanitizer(check))
    assert re.search(r"SUMMARY: 0 (errors|hazards)", report[-1])


@pytest.mark.full
@pytest.mark.parametrize("arch", OTHER_ARCHITECTURES)
@pytest.mark.parametrize("name", SAMPLES)
def test_is_right_when_compiled_for_another_gpu(launch, name, arch):
    if launch.device == "cuda" and arch not in ("sm_75", "sm_80"):
        pytest.skip("the GPU may be older")
    run_and_compare(launch, name, flags=[f"--arch={arch}"])


@pytest.mark.parametrize(
    "arch",
    ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
    + [pytest.param(arch, marks=pytest.mark.full) for arch in ("sm_86", "sm_89")],
)
@pytest.mark.parametrize("name", [*SAMPLES, "adamw", "clip_by_norm", "fan_out"])
def test_assembles_for_every_generation(tmp_path, name, arch):
    if name in SAMPLES:
        source = (EXAMPLES / f"{name}.mlir").read_text()
    else:
        source = subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py", "20"], text=True)
    done = tool(
        "kernel-compile", "-", f"--arch={arch}", "--emit=cubin", "-o", tmp_path / "k", input=source
    )
    assert (done.returncode, done.stderr) == (0, "")
    # The second byte of the ELF header's flags is the architecture.
    assert f"sm_{(tmp_path / 'k').read_bytes()[49]}" == arch


def test_neighbours_beside_a_compaction_move_as_vectors(launch):
    run_and_compare(launch, "rle_encode")
    explained = tool("kernel-compile", EXAMPLES / "rle_encode.mlir", "--explain").stdout
    (ran,) = launch.report["launches"]
    assert re.search(rf"{ran['kernel']}: .* packed with shifted,", explained)


def test_eleven_ones(run):
    assert run.text(EXAMPLES / "cumsum_i32.mlir", "11xi32=1") == ["11xi32=1,2,3,4,5,6,7,8,9,10,11"]


def test_undefined_operator_is_named_and_nothing_is_written(run):
    message = run.error(EXAMPLES / "undefined_half_add.mlir", "0xf16=", "0xf16=")
    assert "undefined_half_add.mlir:7:10: error: call to undefined function" in message
    assert "'operator+(__half const&, __half const&)' (_ZplRK6__halfS1_)" in message


@pytest.mark.full
def test_numbers_the_lines_of_llvms_headers(run):
    headers = sorted(
        Path(os.environ.get("KERNELFUSE_HEADERS", "/usr/lib/llvm-22/include/llvm")).rglob("*.h")
    )
    if not headers:
        pytest.skip("needs LLVM's headers; set KERNELFUSE_HEADERS")
    text = np.frombuffer(b"".join(path.read_bytes() for path in headers), np.uint8)
    assert len(text) > 10_000_000
    (lines,) = run(EXAMPLES / "line_numbers.mlir", text)
    assert np.array_equal(lines, np.cumsum(text == ord("\n"), dtype=np.int32))
    run.assert_launches("look-back")


def test_artifact_runs_without_its_source(run):
    source = shutil.copy(EXAMPLES / "ema.mlir", run.folder)
    # Every later GPU can run kernels for sm_75, through their PTX.
    assert tool("kernel-compile", source, "--arch=sm_75", cwd=run.folder).returncode == 0
    Path(source).unlink()
    (x,), reference = SAMPLES["ema"]
    np.testing.assert_allclose(run(Path("ema.kfa"), x), reference(widen(x)), atol=1e-5)
    run.assert_launches("look-back")


@pytest.mark.parametrize("name", ["cumsum_f32", "ema", "complex_product"])
def test_same_bits_in_twenty_runs(launch, name):
    inputs = [x[:6000] for x in SAMPLES[name][0]]
    flags = ["--tune=tile-threads=32,tile-elements=1"]
    runs = {
        launch(EXAMPLES / f"{name}.mlir", *inputs, flags=[*flags, f"--seed={seed}"])[0].tobytes()
        for seed in range(20)
    }
    assert len(runs) == 1
    # Enough groups of 32 tiles that timing decides how far each looks back.
    assert launch.report["launches"][0]["grid"] > 5 * 32
