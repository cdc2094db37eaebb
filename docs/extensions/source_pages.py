"""Gives the site a page for each source file or folder that the manual links to."""

import html
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from pygments.lexers import find_lexer_class_for_filename
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.highlighting import PygmentsBridge

#: Relative to the root of the checkout.
_linked: set[Path] = set()


def _name_page(path: Path) -> str:
    return f"source/{path.as_posix()}"


def _redirect_links(app: Sphinx, tree: nodes.document) -> None:
    """MyST would make a file a download, and reject a folder."""
    page = app.env.docname
    for link in list(tree.findall(nodes.Element)):
        if not isinstance(link, addnodes.download_reference | addnodes.pending_xref):
            continue
        if link["reftype"] != "myst" or link.get("refdomain") == "doc":
            continue
        relative, absolute = app.env.relfn2path(link["reftarget"], page)
        if Path(absolute).exists():
            _linked.add(Path(relative))
            address = app.builder.get_relative_uri(page, _name_page(Path(relative)))
            link.replace_self(nodes.reference("", "", *link.children, refuri=address))


def _highlight(file: Path) -> str:
    lexer = find_lexer_class_for_filename(file.name)
    language = "mlir" if file.suffix == ".mlir" else lexer.aliases[0] if lexer else "text"
    return PygmentsBridge().highlight_block(file.read_text(), language, force=True)


def _write_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    pending = sorted(_linked)
    while pending:
        path = pending.pop()
        page, source = _name_page(path), app.srcdir / path
        if source.is_dir():
            names = sorted(each.name for each in source.iterdir() if each.name[0] not in "._")
            pending += [path / name for name in names]
            items = (f'<li><a href="{path.name}/{name}.html">{name}</a></li>' for name in names)
            body = f"<ul>{''.join(items)}</ul>"
        else:
            body = _highlight(source)
        title = html.escape(path.as_posix())
        yield page, {"title": title, "body": f"<h1>{title}</h1>{body}"}, "page.html"


def setup(app: Sphinx) -> None:
    # Before Sphinx collects the downloads.
    app.connect("doctree-read", _redirect_links, priority=400)
    app.connect("html-collect-pages", _write_pages)
