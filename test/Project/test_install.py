"""Installs into an empty prefix, and builds and runs the three examples from there."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, EXAMPLES, has_gpu

pytestmark = pytest.mark.xdist_group("build")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", "--strip")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def build(example, prefix, folder):
    run("cmake", "-S", EXAMPLES / example, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)


def test_c_compiles_at_run_time_through_pkg_config(prefix, tmp_path):
    lib = next(prefix.glob("lib*/**/pkgconfig")).parent
    environment = os.environ | {"PKG_CONFIG_PATH": f"{lib}/pkgconfig", "LD_LIBRARY_PATH": str(lib)}
    flags = run("pkg-config", "--cflags", "--libs", "kernelfuse", env=environment).split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, EXAMPLES / "embed-c" / "main.c", *flags, "-o", tmp_path / "offsets")
    assert run(tmp_path / "offsets", env=environment) == "0 2 7 8\n"


def test_cpp_runs_an_artifact_with_the_runtime_alone(prefix, tmp_path):
    build("embed-runtime", prefix, tmp_path)
    needed = run("ldd", tmp_path / "sums")
    assert "libkernelfuse-runtime" in needed
    assert not re.search(r"libkernelfuse\.|LLVM|MLIR|libcuda", needed)
    for name, flags in ("whole", []), ("stripped", ["--strip"]):
        source = EXAMPLES / "cumsum_i32.mlir"
        compiler = prefix / "bin" / "kernel-compile"
        run(compiler, source, "--arch=sm_75,sm_90", *flags, "-o", tmp_path / f"{name}.kfa")

    command = [tmp_path / "sums", tmp_path / "stripped.kfa"]
    stand_in = {
        "LD_LIBRARY_PATH": str(BUILD / "test" / "stand-in"),
        "KERNELFUSE_STAND_IN_ARTIFACT": str(tmp_path / "whole.kfa"),
    }
    assert run(*command, env=os.environ | stand_in) == "11\n20000\n"
    alone = subprocess.run(command, capture_output=True, text=True)
    if has_gpu():
        assert alone.stdout == "11\n20000\n"
    else:
        assert (alone.returncode, "NVIDIA driver" in alone.stderr) == (1, True)


def test_out_of_tree_mlir_tool_uses_the_dialect_and_the_pipeline(prefix, tmp_path):
    build("embed-mlir", prefix, tmp_path)
    command = [tmp_path / "running-opt", EXAMPLES / "embed-mlir" / "input.mlir"]
    pipeline = "--pass-pipeline=builtin.module(func.func(running-max),kernel-lower-to-nvvm)"
    assert "nvvm.shfl.sync" in run(*command, pipeline)
    program = run(*command, "--running-max")
    results = run(prefix / "bin" / "kernel-run", "-", "--input=3xf32=-2,1,-3", input=program)
    assert results == "3xf32=2,2,3\n"


def test_runtime_is_under_a_megabyte(prefix):
    assert next(prefix.glob("lib*/**/libkernelfuse-runtime.so")).stat().st_size < 1_000_000
