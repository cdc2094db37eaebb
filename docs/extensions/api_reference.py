"""Expands each `api` block of docs/api.md, which lists public names, into their docstrings."""

import importlib
import inspect
import re
import textwrap

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

MODULES = ("kernelfuse", "kernelfuse.layers", "kernelfuse.torch")
#: The other classes have members that only the package itself uses.
_WITH_MEMBERS = ("Function", "Backend")
_BLOCK = re.compile(r"(?ms)^```\{api\} (\S+)\n(.*?)^```")


def _describe(module: str, name: str) -> str:
    """The autodoc directive for one name."""
    value = getattr(importlib.import_module(module), name)
    if inspect.isroutine(value):
        return f".. autofunction:: {module}.{name}"
    if inspect.isclass(value):
        # Users construct none of the others.
        signature = "" if name == "Backend" else "()"
        kind = "autoexception" if issubclass(value, Exception) else "autoclass"
        members = "\n   :members:" if name in _WITH_MEMBERS else ""
        return f".. {kind}:: {module}.{name}{signature}{members}"
    # autodoc would show an instance with the docstring of its class.
    own = inspect.cleandoc(vars(value).get("__doc__", ""))
    text = textwrap.indent("\n".join(_link(own.splitlines())), "   ")
    return f".. py:data:: {name}\n   :module: {module}\n\n{text}"


def _expand(_: Sphinx, page: str, source: list[str]) -> None:
    def replace(block: re.Match[str]) -> str:
        entries = (_describe(block[1], name) for name in block[2].split())
        return "```{eval-rst}\n" + "\n\n".join(entries) + "\n```"

    source[0] = _BLOCK.sub(replace, source[0])


def _link(lines: list[str]) -> list[str]:
    """Turns `kf.scan` and `layers.wkv` into links."""

    def replace(found: re.Match[str]) -> str:
        return f":py:obj:`{found[1]} <kernelfuse.{found[1].removeprefix('kf.')}>`"

    return [re.sub(r"`((?:kf|layers)\.\w+)`", replace, line) for line in lines]


def _process_docstring(
    app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]
) -> None:
    lines[:] = _link(lines)


def _check_complete(_: Sphinx, environment: BuildEnvironment) -> None:
    documented = environment.domains.python_domain.objects
    for module in MODULES:
        for name in importlib.import_module(module).__all__:
            if f"{module}.{name}" not in documented:
                logging.getLogger(__name__).warning(f"{module}.{name} is missing from docs/api.md")


def setup(app: Sphinx) -> None:
    app.connect("source-read", _expand)
    app.connect("autodoc-process-docstring", _process_docstring)
    app.connect("env-check-consistency", _check_complete)
