"""Runs the tools on NumPy arrays."""

import functools
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
BUILD = Path(os.environ.get("KERNELFUSE_BUILD_DIR", ROOT / "build"))
BIN = BUILD / "bin"
# Small enough that a few thousand elements cross many tiles and groups.
TINY_TILES = ("--tune=tile-threads=32,tile-elements=4",)
OTHER_ARCHITECTURES = "sm_75", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120"
SANITIZERS = "memcheck", "racecheck", "synccheck"
TYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "f16": np.float16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip


def tool(name, *arguments, prefix=(), timeout=300, **options):
    command = [*prefix, BIN / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


@functools.cache
def cuda_root():
    """The toolkit of the build. A bundle has none, so there it is the host's."""
    cache = BUILD / "CMakeCache.txt"
    if not cache.exists():
        return Path(shutil.which("nvcc")).resolve().parents[1]
    return Path(re.search(r"KERNELFUSE_CUDA_ROOT:\w+=(.*)", cache.read_text())[1])


def nvidia(name, *arguments, **options):
    """Runs one of the toolkit's programs."""
    command = [cuda_root() / "bin" / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@functools.cache
def has_gpu():
    probe = tool("kernel-run", EXAMPLES / "cumsum_i32.mlir", "--device=cuda", "--input=0xi32=")
    return probe.returncode == 0


def require_gpu():
    if not os.environ.get("KERNELFUSE_REQUIRE_GPU") and not has_gpu():
        pytest.skip("needs a GPU")


def get_sanitizer(check):
    """What goes before a command to run it under compute-sanitizer."""
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    return ["compute-sanitizer", "--tool", check, "--error-exitcode=9"]


def to_bf16(values):
    """The bits of the nearest bf16, ties to even."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def from_bf16(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def function(arguments, results, body):
    """A program over %a0, %a1 and so on, whose body defines %r0, %r1 and so on."""
    parameters = ", ".join(f"%a{i}: {type_}" for i, type_ in enumerate(arguments))
    names, types = ", ".join(f"%r{i}" for i in range(len(results))), ", ".join(results)
    return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}\n"


@dataclass
class Runner:
    device: str
    folder: Path
    report: dict | None = None

    def start(self, program, inputs, flags=(), prefix=()):
        """`program` is a path or text. An input is an array, or a literal."""
        if isinstance(program, str):
            (self.folder / "program.mlir").write_text(program)
            program = "program.mlir"
        arguments = [program, "--device", self.device, "--report", "report.json", *flags]
        for i, value in enumerate(inputs):
            if not isinstance(value, str):
                np.save(self.folder / f"in{i}.npy", value)
            arguments += ["--input", value if isinstance(value, str) else f"in{i}.npy"]
        return tool("kernel-run", *arguments, cwd=self.folder, prefix=prefix)

    def text(self, program, *inputs, flags=(), prefix=()):
        """The printed results."""
        done = self.start(program, inputs, flags, prefix)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        self.report = json.loads((self.folder / "report.json").read_text())
        return done.stdout.splitlines()

    def __call__(self, program, *inputs, results=1, flags=(), prefix=()):
        paths = [f"out{i}.npy" for i in range(results)]
        self.text(
            program, *inputs, flags=[*flags, *(f"--output={p}" for p in paths)], prefix=prefix
        )
        return [np.load(self.folder / path) for path in paths]

    def error(self, program, *inputs, flags=()):
        """The message of a run that must fail, and leave nothing behind."""
        done = self.start(program, inputs, [*flags, "--output=refused.npy"])
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        assert not [*self.folder.glob("refused*"), *self.folder.glob("*.tmp")]
        return done.stderr

    def assert_launches(self, *schedules):
        if self.device in ("sim", "cuda"):
            assert [launch["schedule"] for launch in self.report["launches"]] == list(schedules)
