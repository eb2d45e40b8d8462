"""Whether undo covers the paths that a command is about to change."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from devbuddy.base.paths import shorten
from devbuddy.project import scan
from devbuddy.project.entries import ABSENT, UNCOVERED, Kind, ancestors
from devbuddy.undo.summary import shown, some_of
from devbuddy.undo.tree import Tree
from devbuddy.undo.undoable import Coverage, Undoable, lost


class CoverageCheck:
    def __init__(self, scanner: scan.Scanner, tree: Tree) -> None:
        self._scanner = scanner
        self._tree = tree
        self._room = scan.MAX_TOTAL_SIZE - tree.size

    def warning(self, written: Iterable[Path]) -> Coverage | None:
        """What undo could not take back, or None if it covers all of these paths."""
        gaps: list[str] = []
        places = dict.fromkeys(place for path in written for place in _places(path))
        for place in places:
            if not place.is_relative_to(self._scanner.root):
                return lost(f"{shown(shorten(place))} is outside the project")
            # `git clean` names the project and its `.git`, and most of that can be undone.
            if place.name == ".git" and place.parent in places:
                continue
            top = str(place.relative_to(self._scanner.root))
            for path in (*ancestors(top), top):
                if kind := self._left_out(path, self._scanner.status(path)):
                    return lost(f"{shown(path)} is {UNCOVERED[kind]}")
            gaps += self._gaps_in(top)
        if not gaps:
            return None
        return Coverage(Undoable.PARTLY, f"undo does not cover {some_of(gaps, 3)}")

    def _gaps_in(self, top: str) -> Iterator[str]:
        for path in (top, *(path for path, _ in self._scanner.walk(top))):
            if not (status := self._scanner.status(path)):
                continue
            kind = path != top and self._left_out(path, status)
            # Nearly every Python folder holds a cache, and nobody misses it.
            if kind and kind != "cache":
                yield shown(path, stat.S_ISDIR(status.st_mode))
            elif stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                yield f"the hard links of {shown(path)}"

    def _left_out(self, path: str, status: os.stat_result | None) -> Kind | None:
        """Why the next snapshot would keep no copy of a path."""
        if status is None:
            kind = self._scanner.skipped(path, True)
            return None if kind == "unreadable" else kind
        known = self._tree.entries.get(path, ABSENT)
        if not known.covered and known == scan.uncovered(known.kind, status):
            return known.kind
        if kind := self._scanner.skipped(path, stat.S_ISDIR(status.st_mode)) or scan.unfit(status):
            return kind
        if not stat.S_ISREG(status.st_mode):
            return None
        if not os.access(self._scanner.full(path), os.R_OK):
            return "unreadable"
        self._room -= status.st_size - (known.size if known.kind == "file" else 0)
        return "surplus" if self._room < 0 else None


def _places(path: Path) -> tuple[Path, Path]:
    """`rm` changes a link itself, and `>` changes what it leads to."""
    itself = os.path.normpath(os.path.join(os.path.realpath(path.parent), path.name))
    return Path(itself), Path(os.path.realpath(path))
