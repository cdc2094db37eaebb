"""The scripts that a newcomer runs."""

import subprocess

import pytest

from harness import ROOT

pytestmark = pytest.mark.xdist_group("build")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_quickstart_ends_with_the_sum_of_eleven_ones():
    assert run(ROOT / "scripts" / "quickstart").endswith("11xi32=1,2,3,4,5,6,7,8,9,10,11\n")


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
