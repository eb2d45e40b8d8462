"""Commands, diffs and a program's output as terminal text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from devbuddy.base.text import exact, plain, visible
from devbuddy.ui.style import Style, paint

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Only colours that can be read on dark and light backgrounds alike. Comments are not dimmed:
# the lexer takes the end of `echo "a"#; rm b` for one, and bash runs it.
_SYNTAX = {
    "": "",
    "Keyword": "magenta",
    "Name.Builtin": "cyan",
    "Name.Tag": "cyan",
    "Name.Variable": "cyan",
    "String": "green",
    "Generic.Deleted": "red",
    "Generic.Inserted": "green",
}


def coloured(text: str, colour: bool) -> str:
    """Text in which colour is the only thing that can act on the terminal."""
    return "\x1b".join(map(visible, plain(text, keep_colour=colour).split("\x1b")))


def highlighted(text: str, lexer: Lexer) -> str:
    from pygments import highlight
    from pygments.formatters.terminal import TerminalFormatter
    from pygments.token import string_to_tokentype

    scheme = {string_to_tokentype(kind): (name, name) for kind, name in _SYNTAX.items()}
    return highlight(text + "\n", lexer, TerminalFormatter(colorscheme=scheme))[:-1]


def code(text: str, first: str, colour: bool) -> str:
    text = exact(text)
    if colour:
        from pygments.lexers.shell import BashLexer

        text = highlighted(text, BashLexer(stripnl=False))
    return paint("accent", first, colour) + text.replace("\n", "\n" + " " * len(first)) + "\n"


def diff(text: str, indent: int, colour: bool) -> str:
    styles: dict[str, Style] = {"+": "success", "-": "error", "@": "accent", "\\": "dim"}
    rows = []
    for row in text.removesuffix("\n").split("\n"):
        style = "bold" if row.startswith(("+++ ", "--- ")) else styles.get(row[:1], "")
        rows.append(" " * indent + paint(style, exact(row), colour) + "\n")
    return "".join(rows)
