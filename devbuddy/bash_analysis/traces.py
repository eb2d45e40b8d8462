"""What a script's earlier commands do to the disk, where that misleads a look at it now."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice

from devbuddy.base.paths import resolved

_MOST_LOOKED_AT = 20_000
_MOST_LINKS = 40


@dataclass
class Traces:
    """What a script has done so far, subshells and all. Its paths have their links resolved."""

    written: set[str] = field(default_factory=set)
    # Where it has put something that may be a link, or hold one.
    relinked: set[str] = field(default_factory=set)
    # What it has deleted or moved away.
    vacated: set[str] = field(default_factory=set)
    # The folders that a pattern has listed, each with that pattern.
    listed: set[tuple[str, str]] = field(default_factory=set)
    # Set once a pattern may match other names than it does now.
    stale: bool = False

    def lists(self, folder: str, pattern: str) -> None:
        self.listed.add((resolved(folder), pattern))
        self.stale |= self.misleads(folder, None) or self.changes_matches(resolved(folder), pattern)

    def changes_matches(self, folder: str, pattern: str) -> bool:
        inside = f"{folder}/".replace("//", "/")
        for path in self.written:
            if inside.startswith(f"{path}/"):
                return True
            name = path.removeprefix(inside).partition("/")[0]
            is_new = path.startswith(inside) and (
                path == inside + name or not os.path.lexists(inside + name)
            )
            if is_new and fnmatchcase(name, pattern):
                return True
        return False

    def misleads(self, path: str, folder: str | None, *, follow: bool = True) -> bool:
        """Whether `path`, named from `folder`, may lead elsewhere by the time that it is used."""
        if not (self.relinked or self.vacated):
            return False
        if folder and not self.vacated.isdisjoint(_trail(folder)):
            return True
        trail = list(_trail(path if follow else os.path.dirname(path)))
        # What takes the place of a real folder is watched under the same name.
        turns = ".." in path.split("/") or any(map(os.path.islink, trail))
        return not self.relinked.isdisjoint(trail) or (turns and not self.vacated.isdisjoint(trail))

    def has_relinked(self, top: str) -> bool:
        """Whether it has put a link at, under or above a path."""
        return any(_nested(top, path) for path in self.relinked)

    def has_written(self, top: str) -> bool:
        return any(_nested(top, path) for path in self.written)


def links_in(top: str) -> list[str] | None:
    """The symlinks at and under a path, or None if there is too much to look through."""
    if os.path.islink(top):
        return [top]
    entries = list(islice(_below(top), _MOST_LOOKED_AT))
    if len(entries) == _MOST_LOOKED_AT:
        return None
    return [entry.path for entry in entries if entry.is_symlink()]


def _below(top: str) -> Iterator[os.DirEntry[str]]:
    folders = [top]
    for folder in folders:
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, _MOST_LOOKED_AT))
        except (OSError, ValueError):
            continue
        folders += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
        yield from entries


def _trail(path: str) -> Iterator[str]:
    """Every place that the system passes on its way to a path."""
    here, pending, links = "/", path.split("/")[::-1], 0
    while pending and links < _MOST_LINKS:
        here = os.path.normpath(os.path.join(here, pending.pop()))
        yield here
        try:
            target = os.readlink(here)
        except (OSError, ValueError):
            continue
        here, links = "/" if target.startswith("/") else os.path.dirname(here), links + 1
        pending += target.split("/")[::-1]


def _nested(one: str, other: str) -> bool:
    return "/" in (one, other) or f"{one}/".startswith(f"{other}/") or other.startswith(f"{one}/")
