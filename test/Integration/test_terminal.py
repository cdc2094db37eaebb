"""What the tools show on a terminal."""

import os
import pty
import re
import subprocess

from harness import BIN, cuda_root, tool

KERNEL = ".version 7.8\n.target sm_80\n.address_size 64\n.visible .entry nothing() { ret; }\n"


def test_a_long_compilation_shows_a_timer_only_on_a_terminal(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    slow = tmp_path / "bin" / "ptxas"
    slow.write_text('#!/bin/sh\nsleep 2\nexec "$REAL_PTXAS" "$@"\n')
    slow.chmod(0o755)
    (tmp_path / "kernel.ptx").write_text(KERNEL)
    monkeypatch.setenv("REAL_PTXAS", str(cuda_root() / "bin" / "ptxas"))
    monkeypatch.setenv("KERNELFUSE_CUDA_ROOT", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    screen, terminal = pty.openpty()
    subprocess.run([BIN / "kernel-compile", "kernel.ptx"], stderr=terminal, check=True, timeout=300)
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert re.fullmatch(rb"(\rcompiling\.\.\. \d+ s)+\r +\r\$", shown)

    done = tool("kernel-compile", "kernel.ptx")
    assert (done.returncode, done.stderr) == (0, "")
