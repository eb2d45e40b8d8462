"""Starting the window or a single task."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from devbuddy.base import collector
from devbuddy.base.errors import ExitCode, UserError
from devbuddy.commands import setup
from devbuddy.commands.choose_mode import choose_mode
from devbuddy.commands.mcp import ask_about_new
from devbuddy.commands.registry import Command
from devbuddy.events import Notice, TaskEnded
from devbuddy.llm.adapter import Adapter
from devbuddy.session import models
from devbuddy.session.session import Session
from devbuddy.session.wiring import open_session
from devbuddy.ui.frontend import TerminalFrontend
from devbuddy.ui.screen import Screen


def start(flags: Mapping[str, Any]) -> int:
    if "prompt" in flags or not os.isatty(0):
        return _run_one_task(flags)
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
    from devbuddy.tui import ChatWindow

    screen = Screen()
    with open_session({**flags, "json": False}, TerminalFrontend(screen, window=True)) as session:
        if isinstance(session.agent.model, models.NoModel):
            session.use_model(setup.choose_model(screen, session.settings, session.emit))
            if "approve" not in session.settings.sources:
                session.gate.mode = choose_mode(screen, session.gate.mode)
                session.settings.sources["approve"] = "set-up"
        setup.prepare(session.agent.model, screen)

        def opening() -> None:
            _resume(session, screen, flags)
            ask_about_new(screen, session.mcp)

        ChatWindow(session, screen, commands, banner).run(opening, task)


def _run_one_task(flags: Mapping[str, Any]) -> int:
    from devbuddy import headless

    screen = Screen.for_progress()
    with open_session(flags, TerminalFrontend(screen, as_json=bool(flags.get("json")))) as session:
        try:
            model = session.agent.model
            if isinstance(model, models.NoModel):
                model.check()
            _resume(session, screen, flags)
            setup.prepare(model, screen)
            if isinstance(model, Adapter):
                model.warm_up()
            collector.resume()
            return headless.run(session, screen, flags.get("prompt"))
        except UserError as error:
            session.emit(TaskEnded.from_error(error))
            return error.exit_code


def _resume(session: Session, screen: Screen, flags: Mapping[str, Any]) -> None:
    if not flags.get("latest") and "resume" not in flags:
        return
    from devbuddy.commands.conversation import resume
    from devbuddy.commands.picker import pick_conversation
    from devbuddy.session.conversations import saved

    if "resume" in flags:
        resume(session, screen, pick_conversation(session.root, flags["resume"], screen))
    elif found := saved(session.root):
        resume(session, screen, found[0].path)
    else:
        session.emit(Notice("This project has no saved conversation, so this is a new one."))
