"""The parts of a running devbuddy, as the window, `-p` and workflows see them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from devbuddy.events import Event, Notice, Ran, TaskEnded, TaskStarted
from devbuddy.tools_bash import surroundings

if TYPE_CHECKING:
    from devbuddy.config import Settings
    from devbuddy.consent.gate import Gate
    from devbuddy.events import Emit
    from devbuddy.loop import Agent
    from devbuddy.masking.masker import Masker
    from devbuddy.project.surroundings import Surroundings
    from devbuddy.session.conversations import Conversation
    from devbuddy.shell.bash import Shell
    from devbuddy.tool import Tool
    from devbuddy.undo.undo import Undo


@dataclass
class Session:
    settings: Settings
    root: Path
    readers: list[Emit]
    agent: Agent
    shell: Shell
    gate: Gate
    undo: Undo
    masker: Masker
    conversation: Conversation
    instruction_files: list[Path]
    # Joins a retry to the task that it goes on with, for undo.
    _undo_key: str = ""

    def __post_init__(self) -> None:
        self.undo.jobs = self.shell.jobs

    def surroundings(self) -> Surroundings:
        return surroundings(self.shell, self.root)

    def emit(self, event: Event) -> None:
        for reader in self.readers:
            reader(event)

    def run_task(self, text: str, attached: str = "") -> TaskEnded:
        """Run a task in the conversation. What it changes is undone as one."""
        with self.undo.task(self.masker.mask(text)) as self._undo_key:
            return self.agent.run(text, attached)

    def proceed(self, title: str) -> TaskEnded:
        """Go on with the last task from its failed request, so no command runs a second time."""
        with self.undo.task(title, self._undo_key) as self._undo_key:
            return self.agent.proceed()

    def side_agent(self, extra_tools: Mapping[str, Tool]) -> Agent:
        """An agent with the same model, tools and consent, and no memory of the conversation."""
        return self.agent.fork(extra_tools)

    def start_over(self) -> None:
        self.conversation.close()
        self.agent.requester.forget()

    def resume(self, path: Path) -> None:
        """Carry on a saved conversation, in the folder where its shell was."""
        self.conversation.resume(path)
        self._undo_key = ""
        self.agent.requester.forget()
        events = [event for event in self.conversation.events if not event.aside]
        for event in events:
            self.agent.requester.transcript.apply(event)
        self.agent.close_open_calls()
        placed = (event for event in reversed(events) if isinstance(event, Ran | TaskStarted))
        if last := next(placed, None):
            if os.path.isdir(last.folder):
                self.shell.move_to(Path(last.folder))
            else:
                self.emit(Notice(f"The shell's folder, {last.folder}, is gone.", "warning"))
