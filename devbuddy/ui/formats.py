"""Markdown, code and diffs as terminal text."""

from __future__ import annotations

import io
from functools import cache
from typing import TYPE_CHECKING

from devbuddy.text import exact, plain, visible
from devbuddy.ui.style import Style, paint

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token
    from rich.console import Console
    from rich.markdown import Markdown

_MARKDOWN_STYLES = {"markdown.code": "cyan", "markdown.code_block": "none"} | {
    f"markdown.h{level}": "bold" for level in range(1, 7)
}


@cache
def _markdown_tools(width: int, colour: bool) -> tuple[MarkdownIt, Markdown, Console]:
    """Making these costs more than rendering a short block."""
    from markdown_it import MarkdownIt
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.theme import Theme

    # With HTML on, rich would drop `<b>` and `<file>` from the text.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
    # The terminal's own palette suits dark and light backgrounds alike.
    document = Markdown("", code_theme="ansi_light", hyperlinks=False)
    console = Console(
        file=io.StringIO(),
        width=width,
        height=25,
        force_terminal=True,
        color_system="standard" if colour else None,
        theme=Theme(_MARKDOWN_STYLES),
        emoji=False,
    )
    return parser, document, console


def markdown(text: str, width: int, colour: bool) -> str:
    parser, document, console = _markdown_tools(width, colour)
    document.parsed = parser.parse(text)
    for block in document.parsed:
        _keep_as_written(block.children or [])
    with console.capture() as captured:
        console.print(document)
    # An entity such as `&#x202e;` turns into its character only when it is parsed.
    rows = (coloured(row, colour).rstrip() for row in captured.get().split("\n"))
    return "\n".join(row if plain(row).strip() else "" for row in rows).strip("\n") + "\n"


def _keep_as_written(tokens: list[Token]) -> None:
    """Think of a list of file names, `__init__.py`, `src/*/a*` or `2*3*4`."""
    literal: list[bool] = []
    before = " "
    for token in tokens:
        if token.type in ("em_open", "strong_open"):
            inside_a_word = before.isascii() and (before.isalnum() or before in "/.")
            literal.append("_" in token.markup or inside_a_word)
        if token.type.startswith(("em_", "strong_")):
            if literal[-1] if token.nesting > 0 else literal.pop():
                token.type, token.tag, token.content = "text", "", token.markup
        elif token.type == "softbreak":
            token.type = "hardbreak"
        before = token.content[-1:] or " "


def coloured(text: str, colour: bool) -> str:
    """Text in which colour is the only thing that can act on the terminal."""
    return "\x1b".join(map(visible, plain(text, keep_colour=colour).split("\x1b")))


def code(text: str, first: str, colour: bool) -> str:
    text = exact(text)
    if colour:
        from pygments import highlight
        from pygments.formatters.terminal import TerminalFormatter
        from pygments.lexers.shell import BashLexer

        text = highlight(text + "\n", BashLexer(stripnl=False), TerminalFormatter())[:-1]
    return paint("accent", first, colour) + text.replace("\n", "\n" + " " * len(first)) + "\n"


def diff(text: str, indent: int, colour: bool) -> str:
    styles: dict[str, Style] = {"+": "success", "-": "error", "@": "accent", "\\": "dim"}
    rows = []
    for row in text.removesuffix("\n").split("\n"):
        style = "bold" if row.startswith(("+++ ", "--- ")) else styles.get(row[:1], "")
        rows.append(" " * indent + paint(style, exact(row), colour) + "\n")
    return "".join(rows)
