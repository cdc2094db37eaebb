"""The scripts that a newcomer runs."""

import subprocess
import sys

import pytest

from harness import ROOT

pytestmark = pytest.mark.xdist_group("build")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_quickstart_ends_with_the_sum_of_eleven_ones():
    assert run(ROOT / "scripts" / "quickstart").endswith("11xi32=1,2,3,4,5,6,7,8,9,10,11\n")


@pytest.mark.parametrize(
    ("case", "code", "count"),
    [
        ("<testcase/>", 0, "1 passed, 0 failed"),
        ("<testcase/>", 66, "1 passed, 1 failed"),
        ("<testcase><failure/></testcase>", 1, "0 passed, 1 failed"),
    ],
)
def test_the_count_holds_a_program_that_fails_outside_its_tests(tmp_path, case, code, count):
    report = tmp_path / "report.xml"
    report.write_text(case)
    script = 'source scripts/environment.sh; run_gtest "$0" sh -c "exit $1"'
    ran = subprocess.run(["bash", "-c", script, report, str(code)], cwd=ROOT, check=False)
    assert ran.returncode == min(code, 1)
    command = [sys.executable, ROOT / "scripts" / "count_tests.py", *tmp_path.iterdir()]
    counted = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (counted.stdout, counted.returncode) == (count + "\n", min(code, 1))


@pytest.mark.full
def test_bundle_runs_where_it_is_unpacked_with_no_llvm(tmp_path):
    run("tar", "-C", tmp_path, "-xf", run(ROOT / "scripts" / "bundle").strip())
    prefix = (tmp_path / "kernelfuse").rename(tmp_path / "moved here")
    libraries = run("ldd", prefix / "bin" / "kernel-run")
    assert str(prefix) in libraries
    assert not [name for name in ("LLVM", "MLIR", "libcuda", str(ROOT)) if name in libraries]
    command = ["bin/kernel-run", "examples/softmax.mlir", "--device=sim", "--input=1x2xf32=3"]
    assert (
        run(*command, cwd=prefix, env={"KERNELFUSE_CUDA_ROOT": str(prefix / "cuda")})
        == "1x2xf32=0.5,0.5\n"
    )
