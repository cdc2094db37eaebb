"""Runs the examples in the docs.

A `console` block is a session: each command after `$ ` must print the lines that follow it, in which
`...` stands for any text. An `mlir` block is a program. If its first line is `// NAME.mlir`, the
page's sessions find it under that name. A page's `pycon` blocks are one doctest.
"""

import os
import re
import subprocess
import sys

import pytest

from harness import BIN, BUILD, ROOT, tool

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())


def get_environment():
    path = os.pathsep.join([str(BIN), os.environ["PATH"]])
    return os.environ | {"PATH": path, "KERNELFUSE_LIB": str(BUILD / "lib")}


def replay(session, folder):
    environment = get_environment()
    for command, wanted in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], cwd=folder, env=environment, text=True, timeout=300,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        pattern = ".*".join(map(re.escape, wanted.replace("...\n", "...").split("...")))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"$ {command}\n{done.stdout}"
        assert (done.returncode != 0) == ("error: " in wanted), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for language, text in blocks(page):
        if named := re.match(r"(?://|;) (\S+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
        if language == "mlir":
            passes = ("--kernel-import-ops", "--kernel-fuse-ops")
            assert tool("kernel-opt", *passes, input=text).stderr == ""
        if language == "console":
            replay(text, tmp_path)
        # What cannot run in a test, such as the test command itself, must at least exist.
        if language == "sh":
            for path in re.findall(r"(?:scripts|bench|examples|test)/[\w./-]+", text):
                assert (ROOT / path).exists(), path
    if sessions := [text for language, text in blocks(page) if language == "pycon"]:
        (tmp_path / "session.txt").write_text("\n".join(sessions))
        options = ["-oELLIPSIS", "-oNORMALIZE_WHITESPACE"]
        done = subprocess.run(
            [sys.executable, "-m", "doctest", *options, "session.txt"], cwd=tmp_path, text=True,
            env=get_environment() | {"KERNELFUSE_CACHE_DIR": ""}, capture_output=True, timeout=600,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
