"""Writes docs/ops.md and docs/passes.md from TableGen. With --check, it only compares them."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OPS = "include/kernelfuse/Dialect/Kernel/IR/KernelOps.td"
PASSES = "include/kernelfuse/Passes.td"
# What mlir-tblgen says of C++, and what each op's example and constraints say better.
UNWANTED = (
    r" \(::kernelfuse::[\w:]+\)",
    r"(?m)^(Traits|Interfaces|Effects): .*",
    r"(?s)Syntax:\n\n```.*?```",
    r"(?s)#### Attributes:.*?</table>",
    r"#### (Operands|Results):\n\n(\|.*\n)+",
)


def _read(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def _get_entries(generator: str, source: str) -> list[str]:
    """One for each op or pass, in the order of the source."""
    tools, headers = _read("llvm-config-22", "--bindir", "--includedir").splitlines()
    text = _read(f"{tools}/mlir-tblgen", generator, "-I", headers, "-I", "include", source)
    for pattern in UNWANTED:
        text = re.sub(pattern, "", text)
    entries = re.split(r"(?m)^### ", text.replace("#### ", "").replace("### `-", "### `--"))[1:]
    definitions = (ROOT / source).read_text()
    return sorted(
        entries, key=lambda entry: definitions.index(entry.split("_\n")[0].split("\n_")[1])
    )


def _write_page(title: str, opening: str, generator: str, source: str) -> str:
    origin = f"`scripts/references.py` makes this page from [{Path(source).name}](../{source})."
    entries = "".join(f"## {entry}\n" for entry in _get_entries(generator, source))
    return (
        re.sub(r"\n{3,}", "\n\n", f"# {title}\n\n{opening}\n{origin}\n\n{entries}").strip() + "\n"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    pages = {
        "docs/ops.md": _write_page(
            "Op reference", "[The language](language.md) introduces these ops.", "-gen-op-doc", OPS
        ),
        "docs/passes.md": _write_page(
            "Pass reference",
            "These are the passes of [kernel-opt](tools.md#kernel-opt), in their order.",
            "-gen-pass-doc",
            PASSES,
        ),
    }
    status = 0
    for name, text in pages.items():
        if not check:
            (ROOT / name).write_text(text)
        elif (ROOT / name).read_text() != text:
            print(f"error: {name} is out of date; run scripts/lint --fix", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
