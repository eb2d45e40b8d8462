"""The chat's slash commands, a module for each topic."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devbuddy.commands.registry import Command
    from devbuddy.session.session import Session

_TOPICS = (
    "conversation",
    "undo",
    "shell",
    "output",
    "consent",
    "modes",
    "model",
    "mcp",
    "workflow",
    "window",
)
OTHER_NAMES = {"": "help", "exit": "quit", "q": "quit"}


def built_in() -> dict[str, Command]:
    modules = (import_module(f"{__name__}.{topic}") for topic in _TOPICS)
    return {command.name.lstrip("/"): command for module in modules for command in module.COMMANDS}


def all_commands(session: Session) -> dict[str, Command]:
    """A file in a repository cannot take over a built-in name, such as /undo."""
    from devbuddy.commands.custom import custom_commands
    from devbuddy.commands.skills import skill_commands

    commands = built_in()
    for command in (*custom_commands(session), *skill_commands(session)):
        if command.name not in OTHER_NAMES:
            commands.setdefault(command.name, command)
    return commands
