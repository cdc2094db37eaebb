"""Fuzzes the readers of PTX and cubins. It needs the sanitized build of scripts/test --full."""

import shutil

import pytest

from harness import ROOT, nvidia, tool

LINK = ROOT / "test" / "Link"


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_reader_survives(tmp_path, kind):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    source = LINK / "Inputs" / "features.cu"
    assert nvidia("nvcc", f"-{kind}", "-rdc=true", "-lineinfo", source, cwd=corpus).returncode == 0
    for path in LINK.glob(f"*.{kind}"):
        shutil.copy(path, corpus)
    done = tool(
        "kernel-fuzz-native-code",
        corpus,
        "-seed=1",
        "-runs=150000",
        "-timeout=10",
        cwd=tmp_path,
        timeout=900,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr[-6000:]
    assert "Done 150000 runs" in done.stderr
