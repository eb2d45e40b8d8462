"""Plugging the model, the tools, consent, undo and the readers of events together."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from devbuddy import config
from devbuddy.agent.transcript import output_budget
from devbuddy.agent.usage import Usage
from devbuddy.base import paths
from devbuddy.base.errors import UserError
from devbuddy.consent.gate import Gate
from devbuddy.events import Emit, Event
from devbuddy.loop import Agent
from devbuddy.masking.masker import Masker
from devbuddy.session import instructions, models
from devbuddy.session.conversations import Conversation
from devbuddy.session.session import Session
from devbuddy.shell.bash import Shell
from devbuddy.tool import Tool
from devbuddy.tools_bash import BashTool, surroundings
from devbuddy.tools_files import file_tools
from devbuddy.tools_jobs import JobTool
from devbuddy.ui import asking
from devbuddy.ui.screen import Screen
from devbuddy.ui.view import View
from devbuddy.undo.undo import Undo


@contextmanager
def open_session(
    flags: Mapping[str, Any], screen: Screen, *, as_json: bool = False, window: bool = False
) -> Iterator[Session]:
    settings = config.load({**flags, "json": as_json})
    folder = _current_folder()
    root = paths.project_root(folder)
    masker = Masker(os.environ)
    masker.learn(models.gemini_key()[0])
    readers: list[Emit] = []

    def emit(event: Event) -> None:
        for reader in readers:
            reader(event)

    with ExitStack() as stack:
        conversation = Conversation(root, masker.mask, emit, settings.save)
        stack.callback(conversation.close)
        undo = Undo(root, emit, titles=settings.save)
        stack.callback(undo.close)
        shell = Shell(folder, on_password=masker.learn)
        stack.callback(shell.close)
        gate = Gate(settings.approve, root, asking.ask_on_terminal(screen, shown=not as_json))
        readers += [conversation.observe, gate.observe, _display(screen, masker, as_json, window)]

        text, instruction_files = instructions.load(root, folder, emit)
        tools: dict[str, Tool] = {}

        def task_context(task: str) -> str:
            from devbuddy.session.folder_listing import folder_listing

            return folder_listing(task, surroundings(shell, root))

        agent = Agent(
            models.open_model(settings.model, settings, emit),
            tools,
            emit=emit,
            max_steps=settings.max_steps,
            instructions=text,
            folder=lambda: shell.folder,
            mask=masker.mask,
            usage=Usage(settings.max_tokens),
            task_context=task_context,
        )

        def limit() -> int:
            return output_budget(agent.model)

        tools["bash"] = BashTool(
            gate,
            shell=shell,
            emit=emit,
            screen=screen,
            undo=undo,
            masker=masker,
            root=root,
            timeout=settings.timeout,
            on_timeout=partial(asking.after_timeout, screen) if window else None,
            limit=limit,
        )
        tools |= file_tools(partial(surroundings, shell, root), gate, emit, undo, limit=limit)
        tools["job"] = JobTool(shell, emit, masker.mask, settings.timeout, limit)
        yield Session(
            settings,
            root,
            readers,
            agent,
            shell,
            gate,
            undo,
            masker,
            conversation,
            instruction_files,
        )


def _display(screen: Screen, masker: Masker, as_json: bool, window: bool) -> Emit:
    if as_json:
        from devbuddy.ui.json_view import JsonView

        return JsonView(masker.mask)
    return View(screen, answers=window)


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        raise UserError("The current folder no longer exists. `cd` to one that does.") from error
