"""Sphinx's settings for the manual, which scripts/docs builds.

The source folder is the root of the checkout, so links between pages are the same as on GitHub.
"""

import sys
from pathlib import Path

from sphinx.application import Sphinx

import kernelfuse

sys.path.insert(0, str(Path(__file__).parent / "extensions"))

#: The sidebar. A page that is missing from it is an error.
CONTENTS = {
    "Start here": ["docs/first-recurrence", "docs/first-compilation"],
    "Python": [
        "docs/python",
        "docs/pytorch",
        "docs/jax",
        "docs/recurrences",
        "docs/layers",
        "docs/gradients",
        "docs/cpu",
        "docs/api",
    ],
    "MLIR and C": [
        "docs/language",
        "docs/tools",
        "docs/importing",
        "docs/embedding",
        "docs/linking",
        "docs/ops",
        "docs/passes",
    ],
    "Internals": ["docs/architecture", "docs/schedules", "docs/runtime", "docs/tuning"],
    "Reference": ["docs/performance", "docs/limits", "docs/glossary", "CHANGELOG", "CONTRIBUTING"],
}

project = "Kernelfuse"
release = kernelfuse.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "api_reference",
    "mlir_lexer",
    "source_pages",
]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md"]
exclude_patterns = [".*", "build*"]
myst_heading_anchors = 6
highlight_language = "text"

default_role = "literal"
# Most annotations are `Any` or `Operand`, so the docstrings describe the arguments better.
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_attr_annotations = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False
html_domain_indices = False


def _add_contents(_: Sphinx, page: str, source: list[str]) -> None:
    """The README stays plain Markdown, so it gets its `toctree` directives only here."""
    if page == root_doc:
        for caption, pages in CONTENTS.items():
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""]
            source[0] += "\n".join(lines)


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_contents)
