"""/undo, /redo and /diff."""

from functools import partial

from devbuddy.base.errors import UserError
from devbuddy.commands.registry import Chat, Command

_FORCE = ("--force", "force", "-f")
_LIST = ("--list", "list")


def _rewind(chat: Chat, argument: str, *, back: bool) -> None:
    from devbuddy.commands.undo_dialog import UndoDialogue

    dialogue = UndoDialogue(chat.session.undo, chat.screen, "/undo", "/redo")
    word = argument.strip().lower()
    if word in _LIST:
        dialogue.list_tasks()
        return
    if word and word not in _FORCE:
        name = "/undo" if back else "/redo"
        raise UserError(f"{name} takes only --list or --force. Repeat it to go one task further.")
    outcome = dialogue.run(back=back, force=bool(word), confirm=False, may_ask=True)
    if back and chat.session.undo.job_outlived_task:
        gap = "Undo does not cover what a background job writes after its task has ended."
        chat.screen.line(("warning", gap))
    if outcome.note:
        chat.session.agent.note(outcome.note)


def _diff(chat: Chat, argument: str) -> None:
    from devbuddy.commands.task_diff import show_diff

    session = chat.session
    only = argument.strip().strip("\"'")
    show_diff(session.undo, chat.screen, only, session.shell.folder, session.masker.mask)


COMMANDS = [
    Command(
        "undo",
        "Take back the last task's changes to files",
        partial(_rewind, back=True),
        "[--list|--force]",
        lambda chat: ["--list", "--force"],
    ),
    Command(
        "redo",
        "Reverse the last undo",
        partial(_rewind, back=False),
        "[--force]",
        lambda chat: ["--force"],
    ),
    Command("diff", "Show the last task's changes to files", _diff, "[PATH]"),
]
