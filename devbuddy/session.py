"""The parts of a running devbuddy, as the window, `-p` and workflows see them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devbuddy.config import Settings
    from devbuddy.consent.gate import Gate
    from devbuddy.consent.masking import Masker
    from devbuddy.events import Emit, Event, TaskEnded
    from devbuddy.loop import Agent
    from devbuddy.shell.bash import Shell
    from devbuddy.store.undo import Undo
    from devbuddy.tool import Tool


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

    def emit(self, event: Event) -> None:
        for reader in self.readers:
            reader(event)

    def run_task(self, text: str, attached: str = "") -> TaskEnded:
        """Run a task in the conversation. What it changes is undone as one."""
        with self.undo.task(self.masker.mask(text)):
            return self.agent.run(text, attached)

    def side_agent(self, extra_tools: Mapping[str, Tool]) -> Agent:
        """An agent with the same model, tools and consent, and no memory of the conversation."""
        return self.agent.aside(extra_tools)
