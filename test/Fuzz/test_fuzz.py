"""Fuzzes the readers of PTX, cubins and artifacts. It needs the sanitized build of scripts/test --full."""

import shutil
import subprocess

import pytest

from harness import BIN, EXAMPLES, ROOT, nvidia, tool

LINK = ROOT / "test" / "Link"


def fuzz(name, corpus):
    flags = ["-seed=1", "-runs=150000", "-timeout=10"]
    done = tool(name, corpus, *flags, cwd=corpus.parent, timeout=900, errors="replace")
    assert done.returncode == 0, done.stderr[-6000:]
    assert "Done 150000 runs" in done.stderr


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_reader_survives(tmp_path, kind):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    source = LINK / "Inputs" / "features.cu"
    assert nvidia("nvcc", f"-{kind}", "-rdc=true", "-lineinfo", source, cwd=corpus).returncode == 0
    for path in LINK.glob(f"*.{kind}"):
        shutil.copy(path, corpus)
    fuzz("kernel-fuzz-native-code", corpus)


def test_artifact_reader_and_runtime_survive(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    artifacts = [*(ROOT / "test" / "Compatibility").glob("*.kfa"), tmp_path / "sum.kfa"]
    assert (
        tool(
            "kernel-compile", EXAMPLES / "cumsum_i32.mlir", "--strip", "-o", artifacts[-1]
        ).returncode
        == 0
    )
    for path in artifacts:
        with path.open() as whole, (corpus / path.name).open("w") as shrunk:
            subprocess.run([BIN / "kernel-shrink-artifact"], stdin=whole, stdout=shrunk, check=True)
    fuzz("kernel-fuzz-artifact", corpus)
