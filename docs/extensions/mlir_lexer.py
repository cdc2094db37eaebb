"""Highlights MLIR, for which Pygments has no lexer."""

from pygments.lexer import RegexLexer
from pygments.token import Comment, Keyword, Name, Number, String, Text
from sphinx.application import Sphinx


class MlirLexer(RegexLexer):
    name = "MLIR"
    tokens = {  # noqa: RUF012
        "root": [
            (r"//.*", Comment.Single),
            (r'"(\\.|[^"\\])*"', String),
            (r"%[\w.$#-]+", Name.Variable),
            (r"@[\w.$]+", Name.Function),
            (r"\^\w+", Name.Label),
            (r"[!#][\w.]+", Keyword.Type),
            (r"(tensor|memref|vector|complex|index|bf16|[fiu]\d+)\b(?!\.)", Keyword.Type),
            (r"([\d?]+x)+", Number),
            (r"0x[\dA-Fa-f]+|\d+(\.\d*)?([eE][-+]?\d+)?", Number),
            (r"[a-z_]\w*(\.\w+)+|(return|module)\b", Keyword),
            (r"\w+|\s+|.", Text),
        ]
    }


def setup(app: Sphinx) -> None:
    app.add_lexer("mlir", MlirLexer)
