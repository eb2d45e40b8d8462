"""Whether undo covers the paths that a command is about to change."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from devbuddy.paths import shorten
from devbuddy.store import scan
from devbuddy.store.entries import ABSENT, UNCOVERED, Kind, ancestors, split
from devbuddy.store.summary import shown
from devbuddy.store.tree import Tree


def first_gap(written: Iterable[Path], scanner: scan.Scanner, tree: Tree) -> str:
    """Such as `~/notes is outside the project`, or "" if all is covered."""
    for target in written:
        # `rm` changes a link itself, and `>` changes what it leads to.
        itself = os.path.normpath(os.path.join(os.path.realpath(target.parent), target.name))
        for place in map(Path, dict.fromkeys([itself, os.path.realpath(target)])):
            if not place.is_relative_to(scanner.root):
                return f"{shown(shorten(place))} is outside the project"
            for path, reason in _gaps(str(place.relative_to(scanner.root)), scanner, tree):
                return f"{shown(path)} is {reason}"
    return ""


def _gaps(top: str, scanner: scan.Scanner, tree: Tree) -> Iterator[tuple[str, str]]:
    room = scan.MAX_TOTAL_SIZE - tree.size
    for path, kind in _touched(top, scanner):
        known = tree.entries.get(path, ABSENT)
        status = scanner.status(path)
        if kind or (status and (kind := _kind(scanner.full(path), status))):
            yield path, UNCOVERED[kind]
        elif status and not known.covered and known == scan.uncovered(known.kind, status):
            yield path, UNCOVERED[known.kind]
        elif status and stat.S_ISREG(status.st_mode):
            room -= status.st_size - (known.size if known.kind == "file" else 0)
            if room < 0:
                yield path, UNCOVERED["surplus"]
            elif status.st_nlink > 1:
                yield path, "a hard link, and would come back as a separate file"


def _touched(top: str, scanner: scan.Scanner) -> Iterator[tuple[str, Kind | None]]:
    """The way to a path, the path, and all that is under it, each with why it is skipped."""
    for path in (*ancestors(top), top):
        status = scanner.status(path)
        kind = scanner.skipped(path, status is None or stat.S_ISDIR(status.st_mode))
        yield path, None if status is None and kind == "unreadable" else kind
    for path, kind in scanner.walk(top):
        # Nearly every Python folder holds one of these, and nobody misses it.
        if split(path)[1] != "__pycache__":
            yield path, kind


def _kind(full: str, status: os.stat_result) -> Kind | None:
    mode = status.st_mode
    if not stat.S_ISREG(mode):
        return (
            None if stat.S_ISDIR(mode) or stat.S_ISLNK(mode) or stat.S_ISFIFO(mode) else "special"
        )
    if status.st_size > scan.MAX_FILE_SIZE:
        return "large"
    return None if os.access(full, os.R_OK) else "unreadable"
