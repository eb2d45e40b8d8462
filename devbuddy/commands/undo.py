"""/undo, /redo and /diff."""

import os
from functools import partial

from devbuddy.commands.registry import Chat, Command
from devbuddy.errors import UserError

_FORCE = ("--force", "force", "-f")
_LIST = ("--list", "list")
_LINES_A_FILE = 200
_LINES_IN_ALL = 1000


def _rewind(chat: Chat, argument: str, *, back: bool) -> None:
    from devbuddy.ui.undoing import UndoDialogue

    dialogue = UndoDialogue(chat.session.undo, chat.screen, "/undo", "/redo")
    word = argument.strip().lower()
    if word in _LIST:
        dialogue.list_tasks()
        return
    if word and word not in _FORCE:
        name = "/undo" if back else "/redo"
        raise UserError(f"{name} takes only --list or --force. Repeat it to go one task further.")
    outcome = dialogue.run(back=back, force=bool(word), confirm=False, may_ask=True)
    if outcome.note:
        chat.session.agent.note(outcome.note)


def _diff(chat: Chat, argument: str) -> None:
    from devbuddy.store.differences import difference
    from devbuddy.store.entries import ABSENT, ancestors
    from devbuddy.store.rewind import Rewind
    from devbuddy.store.summary import shown, summarise

    screen, watch = chat.screen, chat.session.undo.watch
    rewind = Rewind(watch)
    task = next((task for task in rewind.tasks() if not task.undone), None)
    if task is None:
        screen.line(f"Undo is off: {watch.off}." if watch.off else "No changes to show.")
        return
    changes = rewind.changes(task)
    if only := argument.strip().strip("\"'"):
        near = os.path.relpath(chat.session.shell.folder / only, chat.session.root)
        wanted = {near, os.path.normpath(only)}
        changes = [c for c in changes if wanted & {c.path, *ancestors(c.path)}]
        if not changes:
            raise UserError(f"The last task did not change {only}. /diff alone shows what it did.")
    screen.line(("bold", f'Changes of "{task.title}"'))
    parents = {folder for change in changes for folder in ancestors(change.path)}
    changes = [c for c in changes if c.path not in parents or ABSENT not in (c.before, c.after)]
    printed = 0
    for place, change in enumerate(changes):
        if printed > _LINES_IN_ALL:
            screen.line(
                ("dim", f"Also {summarise(changes[place:])}. /diff PATH shows any of them.")
            )
            return
        rows = difference(change, rewind.content).removesuffix("\n").split("\n")
        some = rows if only and len(changes) == 1 else rows[:_LINES_A_FILE]
        screen.diff("\n".join(some))
        if cut := len(rows) - len(some):
            screen.line(("dim", f"{cut:,} more lines: /diff {shown(change.path)}"))
        printed += len(some)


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
