"""Markdown, code and diffs as terminal text."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from devbuddy.text import exact, plain, visible

if TYPE_CHECKING:
    from devbuddy.ui.screen import Screen, Style


def markdown(text: str, screen: Screen) -> str:
    text = visible(text.replace("\r\n", "\n"))
    if not screen.live:
        return text.strip("\n") + "\n"
    from markdown_it import MarkdownIt
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.theme import Theme

    # The terminal's own palette suits dark and light backgrounds alike.
    document = Markdown("", code_theme="ansi_light", hyperlinks=False)
    # With HTML on, rich would drop `<b>` and `<file>` from the text.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
    document.parsed = parser.parse(text)
    # A line break in an answer is meant: think of a list of file names.
    for token in (child for block in document.parsed for child in block.children or []):
        token.type = "hardbreak" if token.type == "softbreak" else token.type
    target = io.StringIO()
    Console(
        file=target,
        width=screen.width,
        height=25,
        force_terminal=True,
        color_system="standard" if screen.colour else None,
        theme=Theme({"markdown.code": "cyan", "markdown.code_block": "none"}),
        emoji=False,
    ).print(document)
    # An entity such as `&#x202e;` turns into its character only when it is parsed.
    rows = plain(target.getvalue(), keep_colour=True).split("\n")
    safe = ("\x1b".join(map(visible, row.rstrip().split("\x1b"))) for row in rows)
    return "\n".join(safe).strip("\n") + "\n"


def code(text: str, language: str, first: str, screen: Screen) -> str:
    text = exact(text)
    if screen.colour:
        from pygments import highlight
        from pygments.formatters.terminal import TerminalFormatter
        from pygments.lexers import get_lexer_by_name

        lexer = get_lexer_by_name(language, stripnl=False)
        text = highlight(text + "\n", lexer, TerminalFormatter()).removesuffix("\n")
    return screen.paint("accent", first) + text.replace("\n", "\n" + " " * len(first)) + "\n"


def diff(text: str, indent: int, screen: Screen) -> str:
    styles: dict[str, Style] = {"+": "success", "-": "error", "@": "accent", "\\": "dim"}
    rows = []
    for row in text.removesuffix("\n").split("\n"):
        style = "bold" if row.startswith(("+++ ", "--- ")) else styles.get(row[:1], "")
        rows.append(" " * indent + screen.paint(style, exact(row)) + "\n")
    return "".join(rows)
