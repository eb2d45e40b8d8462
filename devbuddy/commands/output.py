"""/output and Ctrl+O: a command's output, unfolded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from devbuddy.base.errors import UserError
from devbuddy.base.text import counted, headline, visible
from devbuddy.commands.registry import Chat, Command

if TYPE_CHECKING:
    from devbuddy.session.session import Session
    from devbuddy.ui.screen import Screen

# More than this would push all else out of the scrollback, so it is paged.
_AT_ONCE = 1000


def recent_output(session: Session, screen: Screen) -> str:
    """The last command's output as safe rows, for when no page can be turned."""
    title, lines = _lines(session, 1)
    if len(lines) > _AT_ONCE:
        title += f" · its last {_AT_ONCE:,} lines; /output has all"
    bar = screen.paint("dim", "  │ ")
    rows = [screen.paint("dim", screen.fit(title)), *(bar + visible(s) for s in lines[-_AT_ONCE:])]
    return "\n".join(rows) + "\n"


def _lines(session: Session, back: int) -> tuple[str, list[str]]:
    kept = list(session.shell.recent)
    if not kept:
        raise UserError("No command has printed anything yet.")
    if not 1 <= back <= len(kept):
        raise UserError(f"The output of {counted(len(kept), 'command')} is kept. 1 is the last.")
    command, output = kept[-back]
    return f"  $ {headline(command)}", output.whole().rstrip("\n").split("\n")


def _output(chat: Chat, argument: str) -> None:
    argument = argument.strip()
    if argument and not (argument.isdecimal() and len(argument) < 9):
        raise UserError("Use /output for the last command, or /output 2 for the one before.")
    title, lines = _lines(chat.session, int(argument or 1))
    chat.screen.line(("dim", title))
    if len(lines) > _AT_ONCE:
        chat.screen.page([f"  │ {line}" for line in lines])
        return
    for line in lines:
        chat.screen.line(("dim", "│ "), line, indent=2, wrap=False)


COMMANDS = [Command("output", "Show a command's whole output; 1 is the last", _output, "[N]")]
