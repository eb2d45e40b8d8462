"""A trial's changes, sorted into those that need a yes and those that do not."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from devbuddy.consent.cautions import Caution, caution_for
from devbuddy.consent.git_records import is_recorded
from devbuddy.consent.made import Made
from devbuddy.consent.obeyed import Obeyed
from devbuddy.project.effects import Effects
from devbuddy.sandbox import noise
from devbuddy.sandbox.changes import Change
from devbuddy.sandbox.mounts import is_within

# pytest keeps its last three temporary folders, and a link to the newest.
_PYTEST_TURNOVER = re.compile(r"/pytest-of-[^/]+/(?:pytest-(?:\d+|current)|garbage-[\w-]+)")


@dataclass(frozen=True)
class Places:
    """The three folders that a trial can change, with links resolved."""

    project: str
    home: str
    temporary: str

    @property
    def all(self) -> list[str]:
        return [self.project, self.home, self.temporary]

    def holding(self, path: str) -> str:
        if is_within(path, self.project):
            return self.project
        return max((self.home, self.temporary), key=lambda top: is_within(path, top) * len(top))

    def is_temporary(self, path: str) -> bool:
        return self.holding(path) not in (self.project, self.home)


@dataclass(frozen=True)
class Item:
    """A change that the user is told of. `in_git` is for git's records, such as its objects."""

    change: Change
    caution: Caution | None
    in_git: bool = False

    @property
    def git_folder(self) -> str:
        return "".join(self.change.path.partition("/.git/")[:2])[:-1] if self.in_git else ""


@dataclass
class Review:
    """What a trial did. With no `items`, there is nothing to ask about."""

    items: list[Item] = field(default_factory=list)
    # The run's own temporary files.
    temporary: list[Change] = field(default_factory=list)
    # Deletions from caches, and the like.
    tidying: list[Change] = field(default_factory=list)
    # Kept only along with `items`, as a cache may hold code that runs later.
    caches: list[Change] = field(default_factory=list)
    # When the trial began, in nanoseconds.
    began: int = 0

    @property
    def needed(self) -> list[Change]:
        return [item.change for item in self.items] + self.temporary

    @property
    def optional(self) -> list[Change]:
        """What can be left out if something else has changed it meanwhile."""
        return self.tidying + (self.caches if self.items else [])

    @property
    def cautions(self) -> list[Caution]:
        return [kind for kind in Caution if any(item.caution is kind for item in self.items)]

    @property
    def effects(self) -> Effects:
        named = (item.git_folder or item.change.path for item in self.items)
        written = tuple(map(Path, dict.fromkeys(named)))
        by_hand = tuple(Path(item.change.path) for item in self.items if not item.in_git)
        # A new folder may hold what undo leaves alone, such as `node_modules`.
        new = (item.change for item in self.items if item.change.new and not item.in_git)
        staged = tuple((Path(c.source), Path(c.path)) for c in new if c.new and c.new.inner)
        is_lost = Caution.LOST in self.cautions
        return Effects(
            written, beyond_files=is_lost, by_hand=by_hand, staged=staged, began=self.began
        )


def review(changes: Sequence[Change], places: Places, made: Made) -> Review:
    found, root = Review(), Path(places.project)
    obeyed = Obeyed(root)
    for change in changes:
        path = change.path
        if places.is_temporary(path) and _is_turnover(change, places.temporary):
            found.tidying.append(change)
        elif places.is_temporary(path) and made.covers(change):
            found.temporary.append(change)
        elif noise.is_noise(change, places.holding(path)):
            (found.caches if change.new else found.tidying).append(change)
        elif "/.git/" in path and path not in obeyed:
            caution = None if is_recorded(change, places.project) else Caution.LOST
            outside = not is_within(path, places.project)
            found.items.append(Item(change, Caution.OUTSIDE if outside else caution, in_git=True))
        else:
            found.items.append(Item(change, caution_for(change.paths, root, obeyed)))
    return found


def _is_turnover(change: Change, temporary: str) -> bool:
    is_old = change.action == "delete" or os.path.islink(change.path)
    return is_old and bool(_PYTEST_TURNOVER.fullmatch(change.path.removeprefix(temporary)))
