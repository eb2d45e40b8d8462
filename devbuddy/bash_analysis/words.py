"""One word of bash, taken apart. Only the forms that are listed here count as understood."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_EXPANSIONS = (
    rf"\$(?P<variable>{_NAME})|\$\{{(?P<braced>{_NAME})\}}"
    rf"|\$\{{#?(?P<altered>{_NAME})(?:(?::?[-+]|##?|%%?|//?)[\w ./*?:,+=@-]*)?\}}"
    r"|(?P<number>\$[?$#]|\$\(\([\d +*/%-]+\)\))|(?P<argument>\$[\d@*!-])"
    r"|`(?P<backticks>[^`\\]*)`|(?P<dollar>\$(?=[\s/.,:;|)%^]|\Z))"
)
_BARE = re.compile(
    r"(?P<bare>[^\s'\"\\$`;&|<>()]+)|'(?P<single>[^']*)'|\\(?P<escaped>.)"
    rf"|\$'(?P<coded>(?:[^'\\]|\\[tn])*)'|{_EXPANSIONS}",
    re.ASCII,
)
_QUOTED = re.compile(
    r'(?P<text>[^"\\$`]+|\\(?![$`"\\\n])|\$(?="))|\\(?P<escaped>[$`"\\])|' + _EXPANSIONS, re.ASCII
)


@dataclass(frozen=True)
class Piece:
    """A part of a word.

    `text` is the literal text, a variable's name, or a substitution's script.
    """

    kind: Literal["text", "variable", "altered", "argument", "script", "pipe", "unknown"]
    text: str
    quoted: bool


@dataclass(frozen=True)
class Word:
    """A word as it is written, and its pieces."""

    source: str
    pieces: tuple[Piece, ...]
    understood: bool


def read_word(
    source: str, start: int, end: int, substitutions: Mapping[int, int], *, heredoc: bool = False
) -> Word:
    """Read `source[start:end]`. A heredoc's body is like a quoted word in which `"` is text."""
    pieces = []
    understood, quoted, position = True, heredoc, start
    while position < end:
        opening = source[position : position + 2]
        if opening[0] == '"':
            pieces.append(Piece("text", '"' * heredoc, True))
            quoted, position = heredoc or not quoted, position + 1
        elif found := (_QUOTED if quoted else _BARE).match(source, position, end):
            pieces.append(_piece(found, quoted))
            position = found.end()
        elif opening in ("$(", "<(", ">(") and (after := substitutions.get(position)):
            script = source[position + 2 : after - 1]
            pieces.append(Piece("script" if opening == "$(" else "pipe", script, quoted))
            # `$((` is arithmetic, which can run what a variable holds.
            understood &= source[after - 1] == ")" and not script.startswith("(")
            position = after
        else:
            pieces.append(Piece("unknown", "", False))
            understood, position = False, position + 1
    return Word(source[start:end], tuple(pieces), understood and quoted == heredoc)


def _piece(found: re.Match[str], quoted: bool) -> Piece:
    form = found.lastgroup or ""
    text = found[form]
    match form:
        case "variable" | "braced":
            return Piece("variable", text, quoted)
        case "altered":
            return Piece("altered", text, quoted)
        case "backticks":
            return Piece("script", text, quoted)
        case "number":
            return Piece("unknown", "", True)
        case "argument":
            return Piece("unknown" if text in ("$0", "$-") else "argument", "", False)
        case "coded":
            text = text.replace(r"\t", "\t").replace(r"\n", "\n")
    return Piece("text", text, form != "bare")
