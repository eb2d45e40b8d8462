"""Undoing and redoing tasks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from devbuddy.base.errors import UserError
from devbuddy.base.paths import shorten
from devbuddy.project.entries import ABSENT, Change, Entry, child, split, top_down
from devbuddy.project.scan import Keep, digest
from devbuddy.undo.database import FILE_NAME, is_disk_full
from devbuddy.undo.disk import DRAFT, Disk
from devbuddy.undo.history import History, Task
from devbuddy.undo.plan import Plan, Planner
from devbuddy.undo.tracker import Tracker


@dataclass
class Move:
    """An undo (`back`) or a redo of one task."""

    task: Task
    back: bool
    plan: Plan


class Rewind:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._database = tracker.database
        self._history = History(tracker.database)

    def tasks(self) -> list[Task]:
        """The latest first, and with any that a killed process left open."""
        if not (self._database.folder / FILE_NAME).exists():
            return []
        with self._tracker.progress(), self._database.locked():
            self._tracker.recorder.recover()
            return self._history.tasks()

    def changes(self, task: Task) -> list[Change]:
        with self._database.locked():
            return self._history.changes(task.id)

    def propose(self, *, back: bool, force: bool) -> Move | None:
        """What the next undo or redo would do, or None if there is none."""
        for place, task in enumerate(self.tasks()):
            due = task.undone != back or task.unfinished
            if due or place == 0:
                with self._database.locked():
                    plan = self._plan(task, back, force, digest)
                # What the last one left alone comes first, if it can be done by now.
                if due or plan.changes:
                    self._need_project(task)
                    return Move(task, back, plan)
        return None

    def carry_out(self, move: Move, *, force: bool) -> Plan:
        """Plan afresh, as time has passed, and return what was done and what was left."""
        task, back, history = move.task, move.back, self._history
        with self._database.locked():
            plan = self._plan(task, back, force, self._database.keep)
            self._write_down(task, back, plan)
            # From here on a kill loses nothing: all that gives way has its copy in the store.
            self._database.sql.commit()
            for path, problem in self._apply(plan, task.unfinished).items():
                if failed := plan.changes.pop(path, None):
                    failed = failed._replace(doubt=problem, undone=not back)
                    history.save(task.id, [failed.facing(back)])
                plan.obstacles[path] = problem
            history.mark(task.id, undone=back, unfinished=False)
        return plan

    def _need_project(self, task: Task) -> None:
        """Where the project was moved away, a few restored files would pass for it."""
        root = self._tracker.scanner.root
        if not root.is_dir() and all(change.path != "." for change in self.changes(task)):
            raise UserError(f"{shorten(root)} is gone. Move it back, or make the folder again.")

    def _plan(self, task: Task, back: bool, force: bool, keep: Keep) -> Plan:
        changes = self._history.changes(task.id)
        due = [c.facing(back) for c in changes if c.undone != back or task.unfinished]
        disk = Disk(self._tracker.scanner, keep)
        return Planner(disk, due, force=force, resumed=task.unfinished).plan()

    def _write_down(self, task: Task, back: bool, plan: Plan) -> None:
        history = self._history
        if task.unfinished and task.undone == back:
            # The interrupted run counted all its changes as made.
            history.save(task.id, [c._replace(undone=not back) for c in history.changes(task.id)])
        done = [c._replace(before=plan.origins.get(p, c.before)) for p, c in plan.changes.items()]
        # What the user put back is not ours to redo, but what an interrupted run put back is.
        done += plan.settled if task.unfinished else []
        history.save(task.id, [change.facing(back)._replace(undone=back) for change in done])
        history.mark(task.id, undone=back, unfinished=True)

    def _apply(self, plan: Plan, resumed: bool) -> dict[str, str]:
        """Make the changes, and return the problem with each that failed."""
        disk = Disk(self._tracker.scanner, digest)
        if resumed:
            for folder in {
                split(path)[0] for path in (*plan.changes, *(c.path for c in plan.settled))
            }:
                with suppress(OSError):
                    disk.remove(child(folder, DRAFT))
        problems: dict[str, str] = {}
        for path, action in self._actions(plan, disk):
            try:
                if path not in problems:
                    action()
            except OSError as error:
                if is_disk_full(error):
                    raise
                problems[path] = f"could not be changed: {error.strerror}"
                if path in plan.moves:
                    problems[plan.moves[path]] = problems[path]
        return problems

    def _actions(self, plan: Plan, disk: Disk) -> Iterator[tuple[str, Callable[[], None]]]:
        """Each path's place is cleared before it is filled, and a folder is there for its files."""
        changes = sorted(plan.changes.values(), key=lambda change: top_down(change.path))
        for change in changes:
            if _is_leaf(change.before) and not _is_leaf(change.after):
                yield change.path, partial(disk.remove, change.path)
        moves = {
            target: partial(disk.move, source, target) for target, source in plan.moves.items()
        }
        for target, source in plan.moves.items():
            if plan.changes[source].after.kind == "folder":
                yield target, moves.pop(target)
        for change in changes:
            if change.after.kind == "folder":
                yield change.path, partial(disk.make_folder, change.path, change.after.mode)
        for target in [target for target in moves if plan.changes[target].before.kind != "folder"]:
            yield target, moves.pop(target)
        for change in reversed(changes):
            if change.before.kind == "folder" and change.after.kind != "folder":
                yield change.path, partial(disk.remove_folder, change.path)
        yield from moves.items()
        # Where names ignore case, removing `README` has just removed a settled `readme` too.
        for change in changes + [c for c in plan.settled if not disk.exists(c.path)]:
            if _is_leaf(change.after):
                yield change.path, partial(self._put, disk, change)

    def _put(self, disk: Disk, change: Change) -> None:
        entry = change.after
        content = self._database.content(entry.data) if entry.kind == "file" else b""
        disk.put(change.path, entry, content)


def _is_leaf(entry: Entry) -> bool:
    return entry.covered and entry != ABSENT and entry.kind != "folder"
