"""The names in the folder, for a small model, which would sooner guess a name than look."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from devbuddy.editing.naming import resolve
from devbuddy.llm import prompts
from devbuddy.project.listing import listing
from devbuddy.project.surroundings import Surroundings

# A small model reads slowly, so the list is short.
_LISTED_BYTES = 400
_MOST_FOLDERS = 20
_MOST_PATHS = 500


def folder_listing(task: str, where: Surroundings) -> str:
    """The paths that `task` names, and the nearest others. Never those outside the project."""
    folder, root = resolve(where.folder), resolve(where.root)
    if not folder.is_relative_to(root):
        return ""
    paths = list(islice(_paths(folder, root), _MOST_PATHS))
    shown = _fitting(sorted(paths, key=lambda path: not _is_named(path, task)))
    # A path inside a folder names the folder too.
    implied = {f"{above}/" for path in shown for above in Path(path).parents}
    return prompts.files(sorted(set(shown) - implied), len(shown) < len(paths)) if paths else ""


def _paths(folder: Path, root: Path) -> Iterator[str]:
    """Shallow ones first. Folders end in `/`."""
    pending = deque([""])
    for _ in range(_MOST_FOLDERS):
        way = pending.popleft()
        with suppress(OSError):
            for path in (way + name for name in listing(folder / way, root)):
                yield path
                if path.endswith("/") and not (folder / path).is_symlink():
                    pending.append(path)
        if not pending:
            return


def _is_named(path: str, task: str) -> bool:
    name = re.escape(path.rpartition("/")[2])
    return bool(name and re.search(rf"(?<![\w.-]){name}(?!\.?[\w-])", task, re.ASCII))


def _fitting(paths: list[str]) -> list[str]:
    room = _LISTED_BYTES
    return [path for path in paths if (room := room - len(path.encode(errors="replace")) - 1) >= 0]
