"""Markdown files as slash commands."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from devbuddy.base import paths
from devbuddy.base.errors import UserError
from devbuddy.base.text import headline
from devbuddy.commands.registry import Chat, Command
from devbuddy.events import Emit, ignore
from devbuddy.session.instructions import read_typed
from devbuddy.session.session import Session

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n[ \t]*---[ \t]*(?:\n|\Z)", re.DOTALL)
# Not through a YAML parser, which refuses `description: Fix: this` and cuts `Fix #12`. The value
# may start with a block's sign, and goes on in the lines that are indented more.
_DESCRIPTION = re.compile(
    r"""^([ \t]*)["']?description["']?[ \t]*:[ \t]*(?:[>|][+\d-]{0,2}[ \t]*(?:#.*)?$)?"""
    r"(.*(?:\n(?:\1[ \t].*|$))*)",
    re.IGNORECASE | re.MULTILINE,
)


def custom_commands(session: Session) -> Iterator[Command]:
    """The user's own come first, and so win over a project's."""
    places = {paths.config_dir(): None, session.root / ".devbuddy": session.root}
    for place, root in places.items():
        for file in sorted((place / "commands").glob("[!.]*.[mM][dD]")):
            description = "(cannot be read)"
            with suppress(UserError):
                description = _read(file, root)[0]
            name = re.sub(r"[^\w.-]+", "-", file.stem.strip().lower())
            yield Command(name, description, partial(_run, file, root))


def _read(file: Path, root: Path | None, emit: Emit = ignore) -> tuple[str, str]:
    """The description and the task."""
    text = read_typed(file, root, emit)
    front = _FRONT_MATTER.match(text)
    task = text[front.end() if front else 0 :].strip()
    described = _DESCRIPTION.search(front[1]) if front else None
    description = described[2].strip() if described else ""
    if description[:1] in "'\"" and description.endswith(description[:1]):
        description = description[1:-1]
    return headline(description or task.partition("\n")[0].lstrip("# "), 56), task


def _run(file: Path, root: Path | None, chat: Chat, argument: str) -> None:
    task = _read(file, root, chat.session.emit)[1]
    if not task:
        raise UserError(f"{file} is empty. Write the task in it.")
    task = task.replace("$ARGUMENTS", argument) if "$ARGUMENTS" in task else f"{task}\n\n{argument}"
    # Only what the user typed can attach a file.
    attached = chat.session.attach(argument)
    chat.submit(f"{task.strip()}\n\n{attached}".strip())
