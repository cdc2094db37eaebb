"""The sources of programs: the examples with static shapes, and those that grow with a count."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "examples"))

from adamw import adamw, spread_sizes  # noqa: E402
from clip_by_norm import clip_by_norm  # noqa: E402
from fan_out import fan_out  # noqa: E402

__all__ = ["ROOT", "adamw", "clip_by_norm", "fan_out", "spread_sizes"]

T = "tensor<?xf32>"


def fix_shapes(source: str, shape: Sequence[int]) -> str:
    """Gives each dynamic dimension the size that `shape` has there, aligned from the right."""

    def fix(dimensions: re.Match[str]) -> str:
        own = dimensions[0].split("x")[:-1]
        sizes = zip(own, shape[-len(own) :], strict=True)
        return "".join(f"{size if d == '?' else d}x" for d, size in sizes)

    return re.sub(r"(?<=tensor<)(?:[?\d]+x)+", fix, source)


def chain(ops: int) -> str:
    """Each op takes the last one's result and one of two inputs."""
    names = ("addf", "mulf", "maximumf", "subf", "minimumf")
    body = "\n".join(f"%y{i + 1} = arith.{names[i % 5]} %y{i}, %x{i % 2} : {T}" for i in range(ops))
    arguments = f"%y0: {T}, %x0: {T}, %x1: {T}"
    return f"func.func @chain({arguments}) -> {T} {{\n{body}\nreturn %y{ops} : {T}\n}}"


def total(tensors: int) -> str:
    """The sum of many inputs."""
    arguments = ", ".join([f"%y0: {T}", *(f"%x{i}: {T}" for i in range(1, tensors))])
    body = "\n".join(f"%y{i} = arith.addf %y{i - 1}, %x{i} : {T}" for i in range(1, tensors))
    return f"func.func @total({arguments}) -> {T} {{\n{body}\nreturn %y{tensors - 1} : {T}\n}}"


def softmaxes(count: int) -> str:
    """A chain of softmaxes along the same rows, each of which adds two phases."""
    softmax = (ROOT / "examples" / "softmax.mlir").read_text(encoding="utf-8")
    body = "\n".join(f"%y{i + 1} = call @softmax(%y{i}) : (!T) -> !T" for i in range(count))
    entry = f"func.func @softmaxes(%y0: !T) -> !T {{\n{body}\nreturn %y{count} : !T\n}}"
    return softmax.replace("func.func", "func.func private") + entry
