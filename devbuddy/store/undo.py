"""Undo as a session sees it. Nothing is loaded or opened until something may change a file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from devbuddy.events import Emit
from devbuddy.store.failures import SnapshotError
from devbuddy.text import encodable, headline

if TYPE_CHECKING:
    from devbuddy.store.watch import Watch

__all__ = ["COVERED", "SnapshotError", "Step", "Undo"]

COVERED = "can be undone"


class Step:
    """Once the step has ended, `summary` names what it changed, in one line."""

    summary = ""


class Undo:
    def __init__(self, root: Path, emit: Emit, *, titles: bool = True) -> None:
        """With `titles` off, none of the user's words are stored."""
        self.root = root
        self._titles = titles
        self._emit = emit
        self._task: tuple[str, str] | None = None
        self._watch: Watch | None = None
        self._opening = Lock()
        self._closed = False

    @property
    def watch(self) -> Watch:
        with self._opening:
            if self._watch is None:
                from devbuddy.store.watch import Watch

                self._watch = Watch(self.root.resolve(), self._emit, lambda: self._closed)
            return self._watch

    def warm_up(self) -> None:
        """Take the first snapshot. This is for a thread: it says nothing, and `close` ends it."""
        with suppress(SnapshotError):
            self.watch.warm_up()

    @contextmanager
    def task(self, title: str, key: str = "") -> Iterator[None]:
        """All steps inside are undone as one, with inner tasks and those of the same `key`."""
        outer = self._task
        title = encodable(headline(title)) if self._titles else "a task"
        self._task = outer or (key or _new_id(), title)
        try:
            yield
        finally:
            self._task = outer

    def reach(self, written: Sequence[Path], complete: bool, beyond_files: bool) -> str:
        """What the question says about undo. `complete` means that nothing else is written."""
        if complete and not written:
            return "cannot be undone" if beyond_files else ""
        try:
            if warning := self.watch.warning(written):
                return warning
        except SnapshotError as error:
            return str(error)
        if beyond_files:
            return "cannot be fully undone"
        return COVERED if complete else "undo covers project files only"

    @contextmanager
    def step(self) -> Iterator[Step]:
        """Record what changes inside. Raises SnapshotError at once if that cannot be done."""
        step = Step()
        task, title = self._task or (_new_id(), "a command")
        with self.watch.step(_new_id(), task, title, lambda text: setattr(step, "summary", text)):
            yield step

    def close(self) -> None:
        self._closed = True
        if self._watch is not None:
            self._watch.database.close()


def _new_id() -> str:
    return os.urandom(8).hex()
