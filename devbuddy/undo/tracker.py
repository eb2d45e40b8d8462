"""Watching one project: when undo is on, what the user is told, and what a failure means."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from devbuddy.base.paths import project_data_dir, shorten
from devbuddy.base.text import size
from devbuddy.events import Emit, Notice, Progress
from devbuddy.project import scan
from devbuddy.project.entries import Change, Entry
from devbuddy.undo.coverage import CoverageCheck
from devbuddy.undo.database import Database
from devbuddy.undo.failures import DamagedError, NewerFormatError, SnapshotError
from devbuddy.undo.heartbeat import Heartbeat
from devbuddy.undo.prune import prune
from devbuddy.undo.recorder import INTERVAL, Recorder, Running
from devbuddy.undo.summary import shown, summarise
from devbuddy.undo.undoable import Coverage, lost

_PATIENCE_SECONDS = 0.3

# Takes a step's summary and its changes.
Tell = Callable[[str, list[Change]], None]


def store_folder(root: Path) -> Path:
    return project_data_dir(root) / "undo"


class Tracker:
    def __init__(self, root: Path, emit: Emit, closed: Callable[[], bool]) -> None:
        self.scanner = scan.Scanner(root)
        self.database = Database(store_folder(root), self._tick)
        self.recorder = Recorder(self.scanner, self.database, self._tick)
        # Why undo is off, if it is.
        self.off = ""
        if scan.too_wide(root):
            self.off = f"{shorten(root)} is too wide to watch. Start devbuddy in a project's folder"
        self._emit = emit
        self._closed = closed
        self._ready = False
        # The paths of the coming step, if some of them are not covered.
        self._exposed: list[Path] = []
        # Each warning, and whether it has been given.
        self._warnings: dict[str, bool] = {}
        self._slow_after: dict[int, float] = {}
        self._interval: Heartbeat | None = None

    def warm_up(self) -> None:
        """Take the first snapshot, unless it has been taken."""
        if self._ready or self.off:
            return
        try:
            self._despite_damage(self._first_snapshot)
        except NewerFormatError as error:
            self.off = f"{error.problem}. Upgrade devbuddy"

    def warning(self, written: Sequence[Path]) -> Coverage | None:
        """What undo could not take back of a change to these paths, if anything."""
        self._prepare()
        if self.off:
            return lost("undo is off here")
        self.database.need_room()
        warning = CoverageCheck(self.scanner, self.recorder.tree).warning(written)
        self._exposed = [path for path in written if warning and os.path.lexists(path)]
        return warning

    @contextmanager
    def step(self, step: Running, tell: Tell, has_jobs: Callable[[], bool]) -> Iterator[None]:
        """If `has_jobs` holds at its end, recording goes on until the next step or `end_task`."""
        self._prepare()
        if self.off:
            yield
            return
        self._end_interval()
        with ExitStack() as stack:
            with self.progress():
                self._despite_damage(lambda: stack.callback(self.recorder.begin(step).stop))
            stack.callback(self._end, step, tell, has_jobs)
            self._warn()
            yield

    def content(self, entry: Entry) -> bytes:
        with self.database.locked():
            return self.database.content(entry.data)

    def end_task(self) -> None:
        if self._end_interval():
            with suppress(SnapshotError), self.progress(), self.database.locked():
                self.recorder.recover()

    @contextmanager
    def progress(self) -> Iterator[None]:
        """Show that this thread is busy, if it turns out to take long."""
        thread = threading.get_ident()
        self._slow_after[thread] = time.monotonic() + _PATIENCE_SECONDS
        try:
            yield
        finally:
            if self._slow_after.pop(thread, None) is None:
                self._emit(Progress(""))

    def _tick(self) -> None:
        if self._closed():
            raise SnapshotError("devbuddy is closing", "Start it again")
        thread = threading.get_ident()
        if thread in self._slow_after and time.monotonic() > self._slow_after[thread]:
            del self._slow_after[thread]
            self._emit(Progress("Saving a snapshot for undo"))

    def _prepare(self) -> None:
        with self.progress():
            self.warm_up()
        self._warn()

    def _first_snapshot(self) -> None:
        # Another thread may have done it while this one waited for the lock.
        if self._ready or self.off:
            return
        if self.recorder.too_many_paths():
            self.off = f"this folder has over {scan.MAX_PATHS:,} files. Start in a smaller one"
            return
        self.recorder.snapshot()
        prune(self.database)
        self._ready = True

    def _despite_damage(self, work: Callable[[], object]) -> None:
        try:
            with self.database.locked():
                work()
        except DamagedError as error:
            self._warnings.setdefault(f"{error.problem.capitalize()}.", False)
            with self.database.locked():
                work()

    def _end_interval(self) -> bool:
        """Whether there was one. With its pulse stopped, the next snapshot closes it."""
        heartbeat, self._interval = self._interval, None
        if heartbeat:
            heartbeat.stop()
        return heartbeat is not None

    def _end(self, step: Running, tell: Tell, has_jobs: Callable[[], bool]) -> None:
        """If this fails, the step stays in the store, and the next snapshot ends it."""
        tell("changes not listed yet; /diff shows them", [])
        exposed, self._exposed = self._exposed, []
        vanished = next((shown(shorten(p)) for p in exposed if not os.path.lexists(p)), "")
        # Asked first, as a job may write its last and end while the snapshot is taken.
        goes_on = has_jobs()
        try:
            with self.progress(), self.database.locked():
                changes = self.recorder.end(step, vanished)
                if goes_on:
                    self._interval = self.recorder.open(step._replace(id=step.id + INTERVAL))
            gone = "changes unknown: the undo store is gone"
            tell(gone if changes is None else summarise(changes), changes or [])
        except SnapshotError as error:
            tell(f"changes not listed: {error.problem}", [])
            return
        if changes:
            with suppress(SnapshotError), self.database.locked():
                prune(self.database)

    def _warn(self) -> None:
        if self.off:
            self._warnings.setdefault(f"Undo is off: {self.off}.", False)
        elif any(entry.kind == "surplus" for entry in self.recorder.tree.uncovered.values()):
            budget = f"{size(scan.MAX_TOTAL_SIZE)} or {scan.MAX_PATHS:,} files"
            text = f"Undo is partial: this project is over {budget}, so some files have no copy."
            self._warnings.setdefault(text, False)
        for text, given in list(self._warnings.items()):
            if not given:
                self._warnings[text] = True
                self._emit(Notice(text, "warning"))
