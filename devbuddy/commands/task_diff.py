"""`/diff`: what the last task changed, at a length that can be read."""

from collections.abc import Callable
from pathlib import Path

from devbuddy.base.errors import UserError
from devbuddy.commands.undo_dialog import names_of
from devbuddy.project.entries import ancestors
from devbuddy.ui.screen import Screen
from devbuddy.undo.differences import differences
from devbuddy.undo.rewind import Rewind
from devbuddy.undo.summary import shown, summarise
from devbuddy.undo.undo import Undo

_LINES_A_FILE = 200
_LINES_IN_ALL = 1000


def show_diff(
    undo: Undo, screen: Screen, only: str, folder: Path, mask: Callable[[str], str] = str
) -> None:
    """`only` picks a file or a folder, named from `folder` or from the project's root."""
    rewind = Rewind(undo.tracker)
    task = next((task for task in rewind.tasks() if not task.undone and rewind.changes(task)), None)
    if task is None:
        screen.line(
            f"Undo is off: {undo.tracker.off}." if undo.tracker.off else "No changes to show."
        )
        return
    changes = rewind.changes(task)
    wanted = set(names_of(only, folder, undo.tracker.scanner)) if only else set()
    if not (changes := [c for c in changes if not only or wanted & {c.path, *ancestors(c.path)}]):
        raise UserError(f"The last task did not change {only}. /diff alone shows what it did.")
    screen.line(("bold", f'Changes of "{task.title}"'))
    printed = 0
    for path, text in differences(changes, undo.tracker.content):
        if printed > _LINES_IN_ALL:
            rest = summarise(changes[[change.path for change in changes].index(path) :])
            screen.line(("dim", f"Also {rest}. /diff PATH shows any of them."))
            return
        rows = mask(text).removesuffix("\n").split("\n")
        some = rows if path in wanted else rows[:_LINES_A_FILE]
        screen.diff("\n".join(some))
        if cut := len(rows) - len(some):
            screen.line(("dim", f"{cut:,} more lines: /diff {shown(path)}"))
        printed += len(some)
