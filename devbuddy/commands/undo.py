"""/undo, /redo and /diff."""

import re
from functools import partial

from devbuddy.base.errors import UserError
from devbuddy.commands.registry import Chat, Command

_FORCE = ("--force", "force", "-f")
_LIST = ("--list", "list")
_OPTION = r"(?<!\S)--?[A-Za-z][\w-]*(?!\S)"
_OPTIONS = ["--force", "--git", "--no-git"]


def _rewind(chat: Chat, argument: str, *, back: bool) -> None:
    from devbuddy.commands.undo_dialog import UndoDialogue
    from devbuddy.undo.rewind import Wish

    dialogue = UndoDialogue(chat.session.undo, chat.screen, "/undo", "/redo")
    if argument.strip().lower() in _LIST:
        dialogue.list_tasks()
        return
    options, target = _split(argument, "/undo" if back else "/redo")
    git = "--git" in options or ("--no-git" not in options and chat.screen.can_ask)
    wish = Wish(back, force=not options.isdisjoint(_FORCE), git=git)
    folder = chat.session.shell.folder
    outcome = dialogue.run_for(target, folder, wish, confirm=False, may_ask=True)
    if back and chat.session.undo.job_outlived_task:
        gap = "Undo does not cover what a background job writes after its task has ended."
        chat.screen.line(("warning", gap))
    if outcome.note:
        chat.session.agent.note(outcome.note)


def _split(argument: str, name: str) -> tuple[set[str], str]:
    """The options, and the rest: a number, or one path with or without quotes."""
    if argument.strip().lower() in _FORCE:
        return {"--force"}, ""
    options = {word.lower() for word in re.findall(_OPTION, argument)}
    if unknown := options.difference(_OPTIONS, _FORCE):
        raise UserError(
            f"{name} has no {min(unknown)}. It takes N, PATH, --list, {', '.join(_OPTIONS)}."
        )
    target = re.sub(_OPTION, "", argument).strip().removeprefix("@")
    return options, target.strip("\"'").replace("\\ ", " ")


def _diff(chat: Chat, argument: str) -> None:
    from devbuddy.commands.task_diff import show_diff

    session = chat.session
    only = argument.strip().strip("\"'")
    show_diff(session.undo, chat.screen, only, session.shell.folder, session.masker.mask)


COMMANDS = [
    Command(
        "undo",
        "Take back the last task, N tasks, or one file",
        partial(_rewind, back=True),
        "[N|PATH|--list]",
        lambda chat: ["--list", *_OPTIONS],
    ),
    Command(
        "redo",
        "Reverse the last undo",
        partial(_rewind, back=False),
        "[N|PATH]",
        lambda chat: _OPTIONS,
    ),
    Command("diff", "Show the last task's changes to files", _diff, "[PATH]"),
]
