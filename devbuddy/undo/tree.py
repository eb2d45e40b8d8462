"""The project as it was last seen, and a quick way to find what is different now."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from devbuddy.project import scan
from devbuddy.project.entries import ABSENT, Entry, Kind, child, split
from devbuddy.project.scan import UNSETTLED, Keep, Scanner, stamp, stamped, uncovered


class Seen(NamedTuple):
    """A path whose stamp moved. `before` is None if it was inside an uncovered folder."""

    path: str
    before: Entry | None
    after: Entry
    stamp: int
    changed_at: int


class _Folder:
    def __init__(self) -> None:
        # The folder's own stamp when its names were listed: they hold until it changes.
        self.listed = UNSETTLED
        self.stamps: dict[str, int] = {}
        self.subfolders: set[str] = set()


class Tree:
    def __init__(self, scanner: Scanner, rows: Iterable[tuple[str, Entry, int]]) -> None:
        """`rows` has each folder before what it holds."""
        self.entries: dict[str, Entry] = {}
        self.uncovered: dict[str, Entry] = {}
        self.size = 0
        self._scanner = scanner
        self._folders: dict[str, _Folder] = {}
        self._revealed: set[str] = set()
        for row in rows:
            self._put(*row)

    def refresh(self, keep: Keep, room: int) -> Iterator[Seen]:
        """Catch up with the disk, handing each new file's bytes to `keep`, which has `room`."""
        self._revealed.clear()
        renamed = {entry.data: entry.kind for entry in self.uncovered.values() if entry.is_folder}
        files = []
        for path, status in self._suspects():
            if status is not None and stat.S_ISREG(status.st_mode):
                files.append((status.st_size, path, status))
            else:
                yield from self._update(path, status, renamed, keep)
        if sum(file[0] + 1000 for file in files) > min(room, scan.MAX_TOTAL_SIZE - self.size):
            # The budget goes furthest on small files, and those are what people write by hand.
            files.sort()
        for _, path, status in files:
            yield from self._update(path, status, renamed, keep)

    def holds(self, path: str, status: os.stat_result) -> bool:
        """Whether a file is as it was last seen."""
        above, name = split(path)
        folder = self._folders.get(above)
        return folder is not None and folder.stamps.get(name) == hash(stamped(status))

    def retry(self, room: int) -> None:
        """Have the next refresh take up the files that had no room, if they have now."""
        room = min(room, scan.MAX_TOTAL_SIZE - self.size)
        waiting = [(e.size, p) for p, e in self.uncovered.items() if e.kind == "surplus"]
        for size, path in sorted(waiting):
            if not self.entries[path].is_folder and (room := room - size) >= 0:
                self._put(path, Entry("surplus"), UNSETTLED)

    def _suspects(self) -> Iterator[tuple[str, os.stat_result | None]]:
        """The paths that may have changed. Each folder is updated before it is entered."""
        yield ".", self._scanner.status(".")
        pending = ["."]
        for path in pending:
            if folder := self._folders.get(path):
                for name in self._differing(path, folder):
                    yield child(path, name), self._scanner.status(child(path, name))
                pending += folder.subfolders

    def _differing(self, path: str, folder: _Folder) -> list[str]:
        """The names in a folder that are new, gone or stamped anew. This is the hot loop."""
        try:
            fd = os.open(self._scanner.full(path), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            return []
        try:
            # Looking up "." fails in a folder that cannot be entered. Its files are not gone.
            status = os.lstat(".", dir_fd=fd)
            names = folder.stamps
            new: set[str] = set()
            if hash(stamped(status)) != folder.listed:
                folder.listed = stamp(status)
                new = set(os.listdir(fd)).difference(names)
            return [*new, *_restamped(names, fd)]
        except OSError:
            folder.listed = UNSETTLED
            return []
        finally:
            os.close(fd)

    def _update(
        self, path: str, status: os.stat_result | None, renamed: dict[bytes, Kind], keep: Keep
    ) -> Iterator[Seen]:
        before = self.entries.get(path, ABSENT)
        after, new_stamp, changed_at = ABSENT, UNSETTLED, 0
        if status is not None:
            new_stamp, changed_at = stamp(status), status.st_ctime_ns
            kind = self._left_out(path, status, before, renamed)
            after = uncovered(kind, status) if kind else self._scanner.read(path, status, keep)
        if path == "." and after == before:
            return
        if before.kind == "folder" and after.kind != "folder":
            yield from self._empty(path)
        hidden = split(path)[0] in self._revealed
        if after.kind == "folder" and (hidden or (before.is_folder and not before.covered)):
            self._revealed.add(path)
        self._put(path, after, new_stamp)
        yield Seen(path, None if hidden else before, after, new_stamp, changed_at)

    def _left_out(
        self, path: str, status: os.stat_result, before: Entry, renamed: dict[bytes, Kind]
    ) -> Kind | None:
        if before.kind == "surplus" and before == uncovered("surplus", status):
            return "surplus"
        if not stat.S_ISDIR(status.st_mode):
            grows = status.st_size - (before.size if before.kind == "file" else 0)
            over = stat.S_ISREG(status.st_mode) and self.size + grows > scan.MAX_TOTAL_SIZE
            kind = self._scanner.skipped(path, False) or scan.unfit(status)
            return kind or ("surplus" if over else None)
        # No command can take a folder out of cover, as by marking it as a cache.
        if before.kind == "folder":
            return None
        if kind := self._scanner.skipped(path, True):
            return kind
        # After `mv .git old`, undo must move `old` back, and not delete it as new.
        if (kind := renamed.get(uncovered("folder", status).data)) and kind != "unreadable":
            return kind
        return "surplus" if len(self.entries) > scan.MAX_PATHS else None

    def _empty(self, top: str) -> Iterator[Seen]:
        """Forget all that was in a folder that is gone."""
        paths = [top]
        for path in paths:
            if path in self._folders:
                paths += (child(path, name) for name in self._folders[path].stamps)
        for path in reversed(paths[1:]):
            yield Seen(path, self.entries[path], ABSENT, UNSETTLED, 0)
            self._put(path, ABSENT, UNSETTLED)

    def _put(self, path: str, entry: Entry, new_stamp: int) -> None:
        old = self.entries.pop(path, ABSENT)
        self.size += entry.size * (entry.kind == "file") - old.size * (old.kind == "file")
        self.uncovered.pop(path, None)
        if entry.kind != "absent":
            self.entries[path] = entry
        if not entry.covered:
            self.uncovered[path] = entry
        if entry.kind != "folder":
            self._folders.pop(path, None)
        elif path not in self._folders:
            self._folders[path] = _Folder()
        if path != ".":
            above, name = split(path)
            parent = self._folders[above]
            parent.stamps[name] = new_stamp
            if entry.kind == "absent":
                del parent.stamps[name]
            (parent.subfolders.add if entry.kind == "folder" else parent.subfolders.discard)(path)


def _restamped(stamps: dict[str, int], fd: int) -> list[str]:
    lstat = os.lstat
    with suppress(FileNotFoundError):
        return [
            name for name, old in stamps.items() if hash(stamped(lstat(name, dir_fd=fd))) != old
        ]
    # Something is gone, which is rare enough for a slower second pass.
    left = set(os.listdir(fd))
    still_there = {name: old for name, old in stamps.items() if name in left}
    if len(still_there) == len(stamps):
        return list(stamps)
    return [*(stamps.keys() - left), *_restamped(still_there, fd)]
