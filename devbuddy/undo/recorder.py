"""Snapshots before and after each step. Use it only while the database is locked.

The store holds one tree: the project as any process last saw it. Whoever finds a difference books
it to the steps that are running, so a step whose process was killed is finished by the next look.
"""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from devbuddy.project import scan
from devbuddy.project.entries import ABSENT, Change, Entry, ancestors
from devbuddy.undo.database import BrokenRowsError, Database
from devbuddy.undo.head import HEAD, read_head
from devbuddy.undo.heartbeat import Heartbeat, Span, span_of
from devbuddy.undo.history import History
from devbuddy.undo.tree import Seen, Tree

_BATCH_BYTES = 4_000_000
# Ends the id of a step that spans the time after a command, while a job of its task runs on.
INTERVAL = "+job"


class Running(NamedTuple):
    id: str
    task: str
    title: str
    # Set if its process was killed.
    span: Span | None = None


class Recorder:
    def __init__(self, scanner: scan.Scanner, database: Database, tick: Callable[[], None]) -> None:
        """`tick` is called often during long work, and may raise to end it."""
        self._scanner = scanner
        self._database = database
        self._history = History(database)
        self._tick = tick
        self._revision: tuple[int, int] | None = None
        self._began = 0
        # The latest task, and the commit that the project was on when it began.
        self._head = "", ABSENT
        self.tree = Tree(scanner, [])

    def too_many_paths(self) -> bool:
        """Count names only, which is far quicker than a snapshot."""
        known = self._database.sql.execute("SELECT count(*) FROM tree").fetchone()[0]
        # A large project that fitted last time need not be counted again.
        if 1000 < known < scan.MAX_PATHS:
            return False
        return any(islice(self._scanner.walk(), scan.MAX_PATHS, None))

    def begin(self, step: Running) -> Heartbeat:
        self._database.need_room()
        self.snapshot()
        if self._head[0] != step.task:
            self._head = step.task, read_head(self._scanner.root)
        return self.open(step)

    def open(self, step: Running) -> Heartbeat:
        """Book to a step all that changes after the last snapshot."""
        self._database.sql.execute("INSERT INTO steps VALUES (?, ?, ?)", step[:3])
        self._database.sql.commit()
        heartbeat = Heartbeat(self._pulse_file(step.id))
        self._began = heartbeat.began
        return heartbeat

    def end(self, step: Running, vanished: str) -> list[Change] | None:
        """What the step changed, or None if the store has lost it.

        `vanished` names a path that had no copy and is gone now, if the caller knows of one.
        """
        if step not in self.snapshot():
            return None
        if vanished:
            self._doubt_arrivals(step, f"may be the only copy of {vanished}")
        changes = self._close(step)
        self._book_head(step.task)
        return changes

    def recover(self) -> None:
        if any(step.span for step in self._running()):
            self.snapshot()

    def snapshot(self) -> list[Running]:
        """Bring the tree up to date, and return the steps that are running."""
        sql = self._database.sql
        steps = self._running()
        self._load()
        unsaved = 0
        for seen in self.tree.refresh(self._database.keep):
            self._tick()
            self._save(seen)
            self._book(seen, steps)
            unsaved += 1000 + seen.after.size
            # A first snapshot that is cut short goes on from here the next time.
            if unsaved > _BATCH_BYTES and not steps:
                sql.commit()
                unsaved = 0
        for step in steps:
            if step.span:
                self._close(step)
        return steps

    def _load(self) -> None:
        if self._revision != (revision := self._database.revision):
            query = "SELECT * FROM tree ORDER BY path != CAST('.' AS BLOB), path"
            rows = self._database.sql.execute(query)
            entries = ((os.fsdecode(row[0]), Entry(*row[1:5]), row[5]) for row in rows)
            try:
                self.tree = Tree(self._scanner, entries)
            except (KeyError, TypeError) as error:
                raise BrokenRowsError from error
            self._revision = revision

    def _save(self, seen: Seen) -> None:
        path = os.fsencode(seen.path)
        if seen.after.kind == "absent":
            self._database.sql.execute("DELETE FROM tree WHERE path = ?", [path])
        else:
            query = "INSERT OR REPLACE INTO tree VALUES (?, ?, ?, ?, ?, ?)"
            self._database.sql.execute(query, [path, *seen.after, seen.stamp])

    def _book(self, seen: Seen, steps: list[Running]) -> None:
        if not steps or seen.before is None or scan.same(seen.before, seen.after):
            return
        if {seen.before.kind, seen.after.kind} <= {"absent", "cache"}:
            return
        commands = [step for step in steps if not step.id.endswith(INTERVAL)]
        suspects = [s for s in commands if not (s.span and self._came_later(seen, s.span))]
        for step in steps:
            if step not in commands:
                doubt = "changed between commands, by a background job or by you"
            elif step not in suspects:
                doubt = "changed after devbuddy was stopped"
            elif step != suspects[-1]:
                doubt = "changed while another devbuddy ran a command"
            else:
                doubt = ""
            self._history.record(step.id, Change(seen.path, seen.before, seen.after, doubt))

    def _book_head(self, task: str) -> None:
        before = self._head[1]
        if before != ABSENT and self._history.is_standing(task):
            now = read_head(self._scanner.root)
            self._history.record(task, Change(HEAD, before, before if now == ABSENT else now))

    def _came_later(self, seen: Seen, span: Span) -> bool:
        # A folder's time tells of its contents, and undo removes a folder only if it is empty.
        if seen.after.is_folder or seen.after == ABSENT:
            return False
        if seen.changed_at >= span.began:
            return seen.changed_at > span.stopped
        # A file that is older than the step came with a folder, whose time tells when that moved.
        folders = (self._scanner.status(path) for path in ancestors(seen.path) if path != ".")
        return any(status and status.st_ctime_ns > span.stopped for status in folders)

    def _doubt_arrivals(self, step: Running, doubt: str) -> None:
        """After `mv ~/report.pdf .`, removing the new file would not put things back."""
        changes = self._history.changes(step.id)
        known = {change.before for change in changes}
        for change in changes:
            if change.after.kind == "file" and change.after not in known:
                status = self._scanner.status(change.path)
                # A file that was moved keeps its old time.
                if status and status.st_mtime_ns < self._began:
                    self._history.save(step.id, [change._replace(doubt=doubt)])

    def _running(self) -> list[Running]:
        rows = self._database.sql.execute("SELECT id, task, title FROM steps ORDER BY rowid")
        return [Running(id, task, title, span_of(self._pulse_file(id))) for id, task, title in rows]

    def _close(self, step: Running) -> list[Change]:
        changes = self._history.fold(step.id, step.task, step.title)
        self._database.sql.execute("DELETE FROM steps WHERE id = ?", [step.id])
        self._database.sql.commit()
        self._pulse_file(step.id).unlink(missing_ok=True)
        return changes

    def _pulse_file(self, step: str) -> Path:
        return self._database.folder / f"{step}.step"
