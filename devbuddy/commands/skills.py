"""Skills as slash commands."""

from collections.abc import Iterator
from functools import partial

from devbuddy.base.text import headline
from devbuddy.commands.registry import Chat, Command
from devbuddy.commands.task import run_task
from devbuddy.session.session import Session
from devbuddy.session.skills import Skill


def skill_commands(session: Session) -> Iterator[Command]:
    for skill in session.skills.values():
        yield Command(skill.name, headline(skill.description, 56), partial(_run, skill))


def _run(skill: Skill, chat: Chat, argument: str) -> None:
    task, instructions = skill.task(argument)
    # Only what the user typed can attach a file.
    attached = chat.session.attach(argument).between(before=instructions)
    run_task(chat.session, chat.screen, task, attached)
