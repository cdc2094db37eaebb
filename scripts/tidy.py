"""Runs clang-tidy on each source file of a build, unless it has passed as it stands.

A verdict is keyed on the tool, its configuration, the flags and the bytes of every file included.
The checkout's own path is left out, so that verdicts carry over to a fresh clone.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOL = "clang-tidy-22"
#: clang-tidy visits all of a precompiled header, which is slower than parsing what a file includes.
PRECOMPILED_HEADER = re.compile(r'-Xclang -include(-pch)? -Xclang ("[^"]*"|\S+)')


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Tidy:
    def __init__(self, build: Path, verdicts: Path) -> None:
        self.build, self.verdicts = build, verdicts
        self.setup = output_of(TOOL, "--version") + (ROOT / ".clang-tidy").read_text()
        self.digest = functools.cache(self._digest)

    def _portable(self, text: str) -> str:
        return text.replace(str(self.build), "BUILD").replace(str(ROOT), "ROOT")

    def _digest(self, name: str) -> str:
        path = (self.build / name).resolve()
        if path.suffix == ".pch":
            return ""
        if not path.is_relative_to(ROOT) and not path.is_relative_to(self.build):
            return f"{path} {path.stat().st_size} {path.stat().st_mtime}"
        contents = self._portable(f"{path} {path.read_text()}")
        return hashlib.sha256(contents.encode()).hexdigest()

    def check(self, entry: dict[str, str]) -> bool:
        flags = shlex.split(PRECOMPILED_HEADER.sub("", entry["command"]))[1:]
        target = flags[flags.index("-o") + 1]
        flags = flags[: flags.index("-o")]
        included = re.findall(
            r"(?m)^    (.+)$", output_of("ninja", "-C", self.build, "-tdeps", target)
        )
        key = [self.setup, self._portable(str(flags)), *sorted(set(map(self.digest, included)))]
        verdict = self.verdicts / hashlib.sha256(str(key).encode()).hexdigest()
        if included and verdict.exists():
            return True
        done = subprocess.run(
            [TOOL, "--quiet", entry["file"], "--", *flags],
            cwd=entry["directory"],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == 0:
            verdict.touch()
        else:
            print(done.stdout or done.stderr, end="", flush=True)
        return done.returncode == 0


def main(build: Path, verdicts: Path) -> int:
    verdicts.mkdir(parents=True, exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    listed = output_of("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard")
    sources = {ROOT / name for name in listed.split("\0")}
    ours = [entry for entry in entries if Path(entry["file"]).resolve() in sources]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(Tidy(build, verdicts).check, ours))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])))
