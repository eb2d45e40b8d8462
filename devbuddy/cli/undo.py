"""`devbuddy undo`."""

import os
from contextlib import closing
from pathlib import Path

import click

from devbuddy.base.errors import ExitCode, UserError


@click.command("undo")
@click.option("--list", "listing", is_flag=True, help="Show what can be undone and redone.")
@click.option("--redo", is_flag=True, help="Reverse the last undo.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Conflicts are left alone.")
@click.option("--force", is_flag=True, help="Overwrite conflicts too. This can be reversed.")
def command(listing: bool, redo: bool, yes: bool, force: bool) -> None:
    """Take back the last task's changes to files."""
    from devbuddy.commands.undo_dialog import UndoDialogue
    from devbuddy.consent.trials import finish_left_layers
    from devbuddy.events import ignore
    from devbuddy.session.conversations import leave_note
    from devbuddy.ui.screen import Screen
    from devbuddy.ui.view import View
    from devbuddy.undo.undo import Undo

    finish_left_layers(View(Screen.for_progress()))
    with closing(Undo(_root(), ignore)) as undo:
        dialogue = UndoDialogue(undo, Screen(), "devbuddy undo", "devbuddy undo --redo")
        if listing:
            dialogue.list_tasks()
            return
        outcome = dialogue.run(back=not redo, force=force, confirm=not yes, may_ask=not yes)
    if outcome.note:
        leave_note(undo.root, outcome.note)
    if not outcome.complete:
        raise SystemExit(ExitCode.INTERRUPTED if outcome.interrupted else ExitCode.FAILED)


def _root() -> Path:
    """The project whose history covers this folder, even if a task removed its `.git`."""
    from devbuddy.base.paths import project_root
    from devbuddy.undo.tracker import store_folder

    try:
        here = Path.cwd()
    except FileNotFoundError:
        # The task to undo may be the one that deleted this folder.
        here = Path(os.environ.get("PWD", ""))
        if not here.is_absolute():
            raise UserError("This folder is gone. Make it again, and run this in it.") from None
    root = project_root(here)
    above = () if (root / ".git").exists() else root.parents
    candidates = (root, here.resolve(), *above)
    return next((folder for folder in candidates if store_folder(folder).is_dir()), root)
