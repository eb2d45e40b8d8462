"""The dialogue of `/undo`, `/redo` and `devbuddy undo`."""

import time
from dataclasses import dataclass

from devbuddy.base.errors import NoUserError
from devbuddy.base.text import counted
from devbuddy.project.entries import ABSENT
from devbuddy.ui.screen import Screen, Style
from devbuddy.undo.failures import SnapshotError
from devbuddy.undo.plan import Plan
from devbuddy.undo.rewind import Move, Rewind
from devbuddy.undo.summary import shown, summarise, worth_naming
from devbuddy.undo.undo import Undo

_MOST_ROWS = 20


@dataclass(frozen=True)
class Outcome:
    # Whether all that was asked for was done.
    complete: bool
    # For the model, if files may have changed.
    note: str = ""
    interrupted: bool = False


@dataclass
class UndoDialogue:
    undo: Undo
    screen: Screen
    # How the user asks for an undo and for a redo, here.
    undo_command: str
    redo_command: str

    def run(self, *, back: bool, force: bool, confirm: bool, may_ask: bool) -> Outcome:
        """`confirm` shows the plan and asks first. `may_ask` offers to override conflicts."""
        rewind = Rewind(self.undo.tracker)
        verb = "undo" if back else "redo"
        move = rewind.propose(back=back, force=force)
        if move is None:
            self._nothing_to(verb)
            return Outcome(complete=False)
        if back and may_ask and self.screen.can_ask and self.undo.is_foreign(move.task):
            self.screen.line(("warning", "The last task here was run by another devbuddy."))
            confirm = True
        if confirm and not self._confirmed(move, verb):
            self.screen.line("Nothing was changed.")
            return Outcome(complete=False)
        if may_ask and move.plan.conflicts and self.screen.can_ask:
            force = self._overrides(move, listed=confirm)
        try:
            plan = rewind.carry_out(move, force=force)
        except (KeyboardInterrupt, SnapshotError) as error:
            cause = error.problem if isinstance(error, SnapshotError) else "interrupted"
            again = f"Run {self._command(back)} again to finish it."
            self.screen.line(("error", f"The {verb} did not finish: {cause}. {again}"))
            note = f'The user began to {verb} the task "{move.task.title}". Files may have changed.'
            return Outcome(False, note, isinstance(error, KeyboardInterrupt))
        self._report(move, plan, listed=confirm and plan == move.plan)
        return Outcome(not (plan.conflicts or plan.obstacles), _note(move, plan))

    def list_tasks(self) -> None:
        rewind = Rewind(self.undo.tracker)
        tasks = rewind.tasks()
        if not tasks:
            self._nothing_to("undo")
        for heading, undone in (("Can be undone", False), ("Can be redone", True)):
            some = [task for task in tasks if (task.undone and not task.unfinished) == undone]
            if some:
                self.screen.line(("bold", f"{heading}, next first:"))
            for task in some:
                state = ", interrupted while being undone or redone" * task.unfinished
                self.screen.line(task.title, ("dim", f" ({_age(task.time)}{state})"), indent=2)
                self.screen.line(("dim", summarise(rewind.changes(task))), indent=4)

    def _nothing_to(self, verb: str) -> None:
        off = self.undo.tracker.off
        self.screen.line(f"Undo is off: {off}." if off else f"Nothing to {verb}.")

    def _command(self, back: bool, option: str = "") -> str:
        command = (self.undo_command if back else self.redo_command) + option
        return command if command.startswith("/") else f"`{command}`"

    def _confirmed(self, move: Move, verb: str) -> bool:
        title = f'{verb.capitalize()} "{move.task.title}"'
        self.screen.line(("bold", title), ("dim", f" ({_age(move.task.time)})"))
        self._rows(_actions(move.plan, ("restore", "remove", "move")))
        self._rows(_left(move.plan))
        if not self.screen.can_ask:
            raise NoUserError("Nothing was changed: there is no terminal to ask on. Pass --yes.")
        return self.screen.confirm(f"{verb.capitalize()} it?")

    def _overrides(self, move: Move, *, listed: bool) -> bool:
        conflicts = move.plan.conflicts
        if not listed:
            self.screen.line(f'Some files of "{move.task.title}" may hold your own work:')
            self._rows(
                [("warning", "conflict", f"{shown(p)}: {why}") for p, why in conflicts.items()]
            )
        them = "it" if len(conflicts) == 1 else "them"
        way_back = f"{self._command(not move.back)} would bring {them} back."
        self.screen.line(("dim", f"If you overwrite {them}, {way_back}"))
        return self.screen.confirm(f"Overwrite {counted(len(conflicts), 'conflict')}?")

    def _report(self, move: Move, plan: Plan, *, listed: bool) -> None:
        done, title = "undid" if move.back else "redid", move.task.title
        if not (plan.conflicts or plan.obstacles):
            self.screen.line(("success", f'{done.capitalize()} "{title}"'))
        elif plan.changes:
            self.screen.line(("warning", f'Partly {done} "{title}"'))
        else:
            self.screen.line(("warning", f'Changed nothing of "{title}"'))
        if not listed:
            self._rows(_actions(plan, ("restored", "removed", "moved")))
            self._rows(_left(plan))
        hints = []
        if plan.conflicts:
            hints.append(f"{self._command(move.back, ' --force')} overwrites the conflicts.")
        if plan.changes:
            hints.append(f"{self._command(not move.back)} reverses this.")
        if hints:
            self.screen.line(("dim", " ".join(hints)))

    def _rows(self, rows: list[tuple[Style, str, str]]) -> None:
        # What is left alone needs the user's eye more than what went well.
        most = _MOST_ROWS * (10 if rows and rows[0][0] == "warning" else 1)
        for style, word, text in rows[:most]:
            self.screen.line((style, f"{word:8} "), text, indent=2)
        if len(rows) > most:
            self.screen.line(("dim", f"and {len(rows) - most:,} more"), indent=2)


def _actions(plan: Plan, words: tuple[str, str, str]) -> list[tuple[Style, str, str]]:
    restore, remove, move = words
    rows: list[tuple[Style, str, str]] = []
    for change in worth_naming(plan.changes.values()):
        path, after = change.path, change.after
        if path in plan.moves:
            rows.append(("dim", move, f"{shown(plan.moves[path])} to {shown(path)}"))
        elif after != ABSENT:
            kept = " (to your edit in mid-task)" * (change.edited and not change.undone)
            rows.append(("dim", restore, shown(path, after.is_folder) + kept))
        elif path not in plan.moves.values():
            rows.append(("dim", remove, shown(path, change.before.is_folder)))
    return rows


def _left(plan: Plan) -> list[tuple[Style, str, str]]:
    groups = (("conflict", plan.conflicts), ("skipped", plan.obstacles))
    return [
        ("warning", word, f"{shown(path)}: {reason}")
        for word, group in groups
        for path, reason in group.items()
        if reason
    ]


def _note(move: Move, plan: Plan) -> str:
    if not plan.changes:
        return ""
    done = "undid" if move.back else "redid"
    note = f'The user {done} the file changes of the task "{move.task.title}". '
    note += f"That {summarise(plan.changes.values())}."
    if left := [text for _, _, text in _left(plan)]:
        note += f" Left as they were: {'; '.join(left[:5])}{' and more' * (len(left) > 5)}."
    return note


def _age(then: float) -> str:
    seconds = time.time() - then
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
