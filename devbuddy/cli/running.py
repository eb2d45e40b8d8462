"""Opening a session, and giving it to the window."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from devbuddy import tui
from devbuddy.base import paths
from devbuddy.cli.resuming import resume_if_asked
from devbuddy.commands import setup
from devbuddy.commands.choose_mode import MODES_HINT, choose_mode
from devbuddy.commands.conversation import show_last_exchange
from devbuddy.commands.mcp import ask_about_new
from devbuddy.commands.registry import Command
from devbuddy.session import models
from devbuddy.session.session import Session
from devbuddy.session.wiring import open_session
from devbuddy.ui.first_prompt import FirstPrompt
from devbuddy.ui.frontend import TerminalFrontend
from devbuddy.ui.live_screen import LiveScreen
from devbuddy.ui.screen import Screen


def run_window(
    flags: Mapping[str, Any],
    first: FirstPrompt | None,
    commands: Iterable[Command],
    task: str,
    *,
    hints: bool,
) -> None:
    """With no `first` prompt, the terminal is one that cannot move its cursor."""
    screen = LiveScreen(first) if first else Screen()
    frontend = TerminalFrontend(screen, window=True)
    with closing(screen), open_session({**flags, "json": False}, frontend) as session:
        frontend.view.root = session.root
        _set_up(session, screen)
        if names := ", ".join(map(paths.shorten, session.instruction_files)):
            screen.line(("dim", f"Instructions: {names}"))
        if resumed := resume_if_asked(session, screen, flags):
            show_last_exchange(session, screen)
            screen.rule()
        elif hints and "approve" not in session.settings.sources:
            screen.line(("dim", MODES_HINT))
        ask_about_new(screen, session.mcp)
        if first and isinstance(screen, LiveScreen):
            if not resumed:
                screen.keep_below()
            tui.ChatWindow(session, screen, first, commands).run(task)
        else:
            tui.run_plain(session, screen, commands, task)


def _set_up(session: Session, screen: Screen) -> None:
    if isinstance(session.agent.model, models.NoModel):
        session.use_model(setup.choose_model(screen, session.settings, session.emit))
        if "approve" not in session.settings.sources:
            session.gate.mode = choose_mode(screen, session.gate.mode)
            session.settings.sources["approve"] = "set-up"
    setup.prepare(session.agent.model, screen)
