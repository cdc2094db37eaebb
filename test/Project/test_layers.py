"""Dependencies point one way, and the runtime holds no LLVM."""

import ast
import graphlib
import importlib.util
import re
import subprocess

import pytest

from harness import BUILD, ROOT

# A folder may include from those before it.
LAYERS = [
    "Support", "Artifact", "Runtime", "Files", "IR", "Emit", "Layout", "Target", "Passes",
    "Dialect", "Conversion", "Link", "Host", "Cpu", "Simulator", "Reference", "Compiler", "CAPI",
]  # fmt: skip
WITHOUT_LLVM = LAYERS[: LAYERS.index("Runtime") + 1]


def includes(layer):
    """What each of the layer's files includes."""
    folders = (ROOT / "lib" / layer, ROOT / "include" / "kernelfuse" / layer)
    return {
        (str(path.relative_to(ROOT)), name)
        for folder in folders
        for path in folder.rglob("*")
        if path.suffix in (".h", ".cpp")
        for name in re.findall(r'#include ["<](.*)[">]', path.read_text())
    }


def test_every_folder_has_a_layer():
    assert {path.name for path in (ROOT / "lib").iterdir() if path.is_dir()} <= set(LAYERS)


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "Passes"])
def test_includes_point_down(layer):
    forbidden = [f"kernelfuse/{later}" for later in LAYERS[LAYERS.index(layer) + 1 :]]
    forbidden += ["llvm/", "mlir/"] if layer in WITHOUT_LLVM else []
    assert includes(layer)
    assert [each for each in includes(layer) if each[1].startswith(tuple(forbidden))] == []


def test_reference_shares_no_fusion_or_schedule():
    assert [
        each
        for each in includes("Reference")
        if re.search("Dialect/(Plan|Block)|Conversion", each[1])
    ] == []


# A part of the Python package may import from those before it. The last use the public names.
PARTS = [
    "_native", "_ir", "_frameworks", "_tracing", "_ops", "_runtime", "_jit", "_gradients", "",
    "layers", "torch", "jax",
]  # fmt: skip
PACKAGE = ROOT / "python" / "kernelfuse"


def list_imports():
    """For each module, those that it imports when it runs, wherever the statement stands."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py*")
        if path.suffix != ".pyc"
    }
    imports = {name.removesuffix(".__init__"): set() for name in paths}
    for name, path in paths.items():
        text = re.sub(r"^if TYPE_CHECKING:\n( .*\n)+", "", path.read_text(), flags=re.MULTILINE)
        for node in ast.walk(ast.parse(text)):
            found = {each.name for each in node.names} if isinstance(node, ast.Import) else set()
            if isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, name.rpartition(".")[0])
                inner = (f"{base}.{each.name}" for each in node.names)
                found = {each if each in imports else base for each in inner}
            imports[name.removesuffix(".__init__")] |= found & imports.keys()
    return imports


def test_python_imports_point_down():
    def rank(module):
        return PARTS.index([*module.split("."), ""][1])

    imports = list_imports()
    upward = {(a, b) for a, others in imports.items() for b in others if rank(b) > rank(a)}
    # Dynamo reads a call's bytecode, and can load this in no other way.
    assert upward == {("kernelfuse._jit", "kernelfuse.torch._dynamo")}
    imports["kernelfuse._jit"].remove("kernelfuse.torch._dynamo")
    graphlib.TopologicalSorter(imports).prepare()


def symbols(*arguments):
    done = subprocess.run(
        ["llvm-nm-22", "-C", "-j", *arguments], capture_output=True, text=True, check=True
    )
    return done.stdout.splitlines()


def test_runtime_has_no_llvm_symbol_and_no_link_to_cuda():
    names = symbols(BUILD / "lib" / "libkernelfuse-runtime.so")
    assert any("kernelfuse::Binding::launch" in name for name in names)
    assert [name for name in names if re.search(r"\b(llvm|mlir)::|^cu[A-Z]|^cuda[A-Z]", name)] == []


@pytest.mark.parametrize(
    ("library", "headers"),
    [("kernelfuse", ["runtime.h", "compiler.h"]), ("kernelfuse-runtime", ["runtime.h"])],
)
def test_shared_library_exports_its_c_api_and_nothing_else(library, headers):
    text = "".join((ROOT / "include" / "kernelfuse" / name).read_text() for name in headers)
    names = symbols("-D", "--defined-only", BUILD / "lib" / f"lib{library}.so")
    assert {name.split("@")[0] for name in names} == set(re.findall(r"\b(kf[A-Z]\w+)\(", text))
