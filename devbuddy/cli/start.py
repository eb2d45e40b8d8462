"""Starting the window or a single task. The first prompt is drawn before the rest is loaded."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from devbuddy import __version__
from devbuddy.base.errors import ExitCode, UserError
from devbuddy.ui import terminal
from devbuddy.ui.first_prompt import FirstPrompt
from devbuddy.ui.screen import Screen

if TYPE_CHECKING:
    from devbuddy.commands.registry import Command


def start(flags: Mapping[str, Any]) -> int:
    if "prompt" in flags or not os.isatty(0):
        from devbuddy.cli.one_task import run_one_task

        return run_one_task(flags)
    if flags.get("json") or not os.isatty(1):
        raise UserError("The chat window needs the terminal for its output. Use -p TASK.")
    open_window(flags)
    return ExitCode.DONE


def open_window(
    flags: Mapping[str, Any],
    commands: Iterable[Command] = (),
    banner: str | None = None,
    task: str = "",
) -> None:
    """`banner` replaces the usual first line, and `task` is the first message."""
    screen = Screen()
    first = FirstPrompt(screen) if screen.live and os.isatty(0) else None
    with first or terminal.quiet():
        if banner is None:
            name = f"devbuddy {__version__}"
            screen.facts(("bold", name), ("dim", "/help for commands"), ("dim", "Ctrl+D quits"))
        elif banner:
            screen.line(banner)
        if first:
            first.show()
        from devbuddy.cli.running import run_window

        run_window(flags, first, commands, task, hints=banner is None)
