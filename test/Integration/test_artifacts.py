"""Artifacts, the frozen files of each format, and the cache."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import BIN, EXAMPLES, ROOT, cuda_root, tool

FROZEN = ROOT / "test" / "Compatibility"
SUM = EXAMPLES / "cumsum_i32.mlir"
SMALL = "func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {{\n%y = math.{} %x : tensor<8xf32>\nreturn %y : tensor<8xf32>\n}}"


def compile_to(path, *arguments, **options):
    done = tool("kernel-compile", *arguments, "-o", path, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return path.read_bytes()


@pytest.mark.parametrize("name", ["v1.kfa", "v1.mlir", "v1.mlirbc"])
def test_frozen_files_still_run(run, rng, name):
    x, y = rng.integers(-9, 9, (2, 3001), np.int32)
    sums, peaks, kept, count, total = run(FROZEN / name, x, y, "i32=5", results=5)
    np.testing.assert_array_equal(sums, 5 + np.cumsum(x))
    np.testing.assert_array_equal(peaks, 5 + np.cumsum(y))
    np.testing.assert_array_equal(
        kept, np.pad(np.flatnonzero(x > 0), (0, (x <= 0).sum()), constant_values=-1)
    )
    assert (count, total) == ((x > 0).sum(), (y * np.resize([1, 2, 3], 3001)).sum())


@pytest.mark.parametrize("name", ["v2.mlir", "v2.mlirbc", "v3.mlir", "v3.mlirbc"])
def test_frozen_promises_are_kept(run, name):
    assert run.text(FROZEN / name, "4xi32=5,0,7,0", "4xi32=3,1,0,2") == [
        "4xi32=5,5,12,12", "1xi32=12", "4xi32=7,0,0,5",
    ]  # fmt: skip
    printed = tool("kernel-opt", FROZEN / name) if (BIN / "kernel-opt").exists() else None
    assert not printed or (
        printed.stdout.count(" associative "),
        printed.stdout.count(" unique "),
    ) == (2, 1)


@pytest.mark.parametrize("name", ["v4.mlir", "v4.mlirbc"])
def test_frozen_derivatives_still_run(run, name):
    assert run.text(FROZEN / name, "3xf32=1,2,3", "3xi32=2,0,2") == [
        "3xf32=6,10,9", "3xf32=2,8,18", "3xf32=3,2,7",
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["v5.mlir", "v5.mlirbc"])
def test_frozen_recurrences_still_run(run, name):
    assert run.text(FROZEN / name, "5xf32=1,2,3,4,5", "5xi1=1,0,1,0,0") == [
        "f32=4", "5xf32=4,3,14,11,7", "3xf32=0,3,10", "5xf32=0,1,3,6,10",
    ]  # fmt: skip


def test_bytecode_of_a_later_dialect_is_refused(cpu):
    frozen = (FROZEN / "v1.mlirbc").read_bytes()
    # The dialect's version section: its id, a length of 1, and the version, the last two as varints.
    at = frozen.index(b"\x07\x03\x03")
    (cpu.folder / "later.mlirbc").write_bytes(frozen[: at + 2] + b"\x0d" + frozen[at + 3 :])
    assert "has version 6 of the kernel dialect" in cpu.error(cpu.folder / "later.mlirbc")


@pytest.mark.parametrize("program", [SUM, FROZEN / "v1.mlir"], ids=["sum", "many"])
def test_compiling_twice_gives_the_same_bytes(tmp_path, program):
    assert compile_to(tmp_path / "a", program) == compile_to(tmp_path / "b", program)


def test_one_artifact_serves_several_architectures_in_any_order(run):
    source = SMALL.format("absf")
    both = compile_to(run.folder / "a.kfa", "-", "--arch=sm_90,sm_75", input=source)
    assert both == compile_to(
        run.folder / "b.kfa", "-", "--arch=sm_75", "--arch=sm_90,sm_75", input=source
    )
    assert (both.count(b".target sm_75"), both.count(b".target sm_90")) == (
        both.count(b"\x7fELF") // 2,
    ) * 2
    assert run.text(run.folder / "a.kfa", "8xf32=-1") == ["8xf32=" + ",".join("1" * 8)]
    refused = tool("kernel-compile", SUM, "--arch=sm_75,sm_90", "--emit=ptx")
    assert "only an artifact holds several architectures" in refused.stderr


def test_older_architecture_runs_through_its_ptx_and_a_later_one_is_refused(gpu):
    compile_to(gpu.folder / "old.kfa", SUM, "--arch=sm_75", "--strip")
    assert gpu.text(gpu.folder / "old.kfa", "3xi32=1") == ["3xi32=1,2,3"]
    compile_to(gpu.folder / "new.kfa", "-", "--arch=sm_121", input=SMALL.format("absf"))
    assert "is compiled for sm_121 and later" in gpu.error(gpu.folder / "new.kfa", "8xf32=1")


def test_stripped_artifact_has_no_source_and_says_that_it_needs_a_gpu(cpu):
    assert b"math.absf" not in compile_to(
        cpu.folder / "s.kfa", "-", "--strip", input=SMALL.format("absf")
    )
    assert "is stripped, so it runs on the device cuda alone" in cpu.error(
        cpu.folder / "s.kfa", "8xf32=1"
    )


class Cache:
    def __init__(self, folder):
        self.folder, self.out = folder / "the cache", folder / "out.kfa"

    def compile(self, *flags, source=None, out=None, **options):
        source = source or SMALL.format("exp")
        return compile_to(
            out or self.out, "-", f"--cache-dir={self.folder}", *flags, input=source, **options
        )

    def entries(self):
        """An entry that is written again gets a new inode."""
        return {path.name: path.stat().st_ino for path in self.folder.iterdir()}


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def test_cache_hit_writes_nothing_and_gives_the_same_bytes(cache):
    plain = compile_to(cache.out, "-", input=SMALL.format("exp"))
    assert cache.compile() == plain
    entries = cache.entries()
    assert len(entries) > 1
    assert cache.compile() == plain
    assert cache.entries() == entries


def test_cache_is_keyed_on_all_that_affects_the_output(cache, tmp_path):
    library = tmp_path / "library.ll"

    def with_library(text):
        library.write_text(text)
        return cache.compile(f"--link={library}")

    toolkit = tmp_path / "toolkit"
    toolkit.symlink_to(cuda_root())
    changes = [
        cache.compile,
        lambda: cache.compile(source=SMALL.format("log")),
        lambda: cache.compile("--arch=sm_80"),
        lambda: cache.compile("--param-budget=8"),
        lambda: cache.compile("--tune=tile-threads=32"),
        lambda: with_library("; one"),
        lambda: with_library("; two"),
        lambda: cache.compile(env=os.environ | {"KERNELFUSE_CUDA_ROOT": str(toolkit)}),
    ]
    for number, change in enumerate(changes):
        change()
        assert len({name.split("-")[2] for name in cache.entries()}) == number + 1


def test_damaged_entries_are_made_again(cache):
    right = cache.compile()
    for number, path in enumerate(sorted(cache.folder.iterdir())):
        contents = path.read_bytes()
        path.write_bytes(contents[:50] if number % 2 else contents[:-1] + bytes([contents[-1] ^ 1]))
    assert cache.compile() == right


def test_an_entry_under_anothers_name_is_a_miss(cache):
    right = cache.compile()
    ours = sorted(cache.folder.iterdir())
    cache.compile(source=SMALL.format("log"))
    for own, other in zip(ours, sorted(set(cache.folder.iterdir()) - set(ours)), strict=True):
        own.write_bytes(other.read_bytes())
    assert cache.compile() == right


def test_a_small_write_to_a_large_cache_seldom_lists_it(cache):
    # Only a listing could find this entry, which alone is over the bound.
    cache.folder.mkdir()
    stale = cache.folder / "kernelfuse-entry-stale"
    stale.touch()
    os.truncate(stale, 1 << 40)
    cache.compile(f"--cache-bytes={1 << 39}")
    assert stale.exists()
    cache.compile("--cache-bytes=100000", source=SMALL.format("log"))
    assert not stale.exists()


def test_cache_is_bounded_drops_the_oldest_and_leaves_other_files(cache):
    cache.compile()
    first = set(cache.entries())
    bound = 2 * sum(path.stat().st_size for path in cache.folder.iterdir())
    (cache.folder / "notes.txt").write_text("x" * bound)
    for name in "log", "sin", "tanh":
        cache.compile(f"--cache-bytes={bound}", source=SMALL.format(name))
        assert 0 < sum(path.stat().st_size for path in cache.folder.glob("kernelfuse-*")) <= bound
    assert first.isdisjoint(cache.entries())
    assert "notes.txt" in cache.entries()


def test_cache_that_cannot_be_written_is_no_error(cache):
    cache.folder.write_text("a file")
    assert cache.compile() == compile_to(cache.out, "-", input=SMALL.format("exp"))


def test_concurrent_processes_agree_while_they_evict_each_other(cache, tmp_path):
    right = compile_to(cache.out, "-", input=SMALL.format("exp"))
    with ThreadPoolExecutor(6) as pool:
        outputs = pool.map(
            lambda i: cache.compile("--cache-bytes=12000", out=tmp_path / f"{i}.kfa"), range(12)
        )
    assert set(outputs) == {right}


@pytest.mark.parametrize("limit", [100, 3000, 12000])
def test_kill_in_mid_write_leaves_the_old_output_and_a_sound_cache(cache, limit):
    right = compile_to(cache.out, "-", input=SMALL.format("exp"))
    cache.out.write_bytes(b"old")
    # The kernel kills a process at the byte that takes a file past this limit.
    command = [
        "prlimit",
        f"--fsize={limit}",
        "--core=0",
        BIN / "kernel-compile",
        "-",
        "-o",
        cache.out,
        f"--cache-dir={cache.folder}",
    ]
    killed = subprocess.run(command, input=SMALL.format("exp"), text=True, capture_output=True)
    assert killed.returncode == -signal.SIGXFSZ
    assert cache.out.read_bytes() == b"old"
    assert cache.compile() == right
