"""What is at a path, and how that changed. Paths are relative to the project, which is `.`."""

import stat
from typing import Literal, NamedTuple

Kind = Literal[
    "absent", "file", "link", "folder", "pipe",
    "repository", "dependencies", "cache", "own", "large", "surplus", "special", "unreadable",
]  # fmt: skip

# The kinds of which no copy is kept, each as the end of "PATH is ...".
UNCOVERED: dict[Kind, str] = {
    "repository": "version control data",
    "dependencies": "a dependency or build folder",
    "cache": "a cache",
    "own": "devbuddy's own data",
    "large": "too large to keep a copy of",
    "surplus": "over undo's budget",
    "special": "a socket or a device",
    "unreadable": "not readable",
}


class Entry(NamedTuple):
    """`data` is a file's digest, a link's target, or what identifies a thing that is uncovered."""

    kind: Kind
    mode: int = 0
    size: int = 0
    data: bytes = b""

    @property
    def covered(self) -> bool:
        return self.kind not in UNCOVERED

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


ABSENT = Entry("absent")


class Change(NamedTuple):
    path: str
    before: Entry
    after: Entry
    # Why this needs the user's word to be undone, even if the path is still as `after`.
    doubt: str = ""
    undone: bool = False
    # Somebody edited the path between two commands of the task, and `before` holds that edit.
    edited: bool = False

    def facing(self, back: bool) -> "Change":
        """The change that an undo (`back`) or a redo has to make. Twice gives the original."""
        return self._replace(before=self.after, after=self.before) if back else self


def child(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def split(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder or ".", name


def ancestors(path: str) -> list[str]:
    """The folders that lead to `path`, from the project's own down."""
    if path == ".":
        return []
    return [".", *(path[:end] for end, letter in enumerate(path) if letter == "/")]


def top_down(path: str) -> list[str]:
    """A sort key that puts a folder straight before what it holds."""
    return [] if path == "." else path.split("/")
