"""From a path as it was typed to a real one, and back to a short name."""

import os
from pathlib import Path

from devbuddy.base.errors import UserError
from devbuddy.base.paths import shorten
from devbuddy.project.surroundings import Surroundings


def locate(typed: str, folder: Path) -> Path:
    """The absolute path that a word means, with its symlinks still in it."""
    typed = typed.strip()
    if len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "\"'`":
        typed = typed[1:-1]
    elif "\\ " in typed and not os.path.lexists(folder / typed):
        typed = typed.replace("\\ ", " ")
    try:
        if not typed or b"\0" in os.fsencode(typed):
            raise ValueError(typed)
    except ValueError:
        raise UserError("Give the file's path after the tool's name.") from None
    return folder / os.path.expanduser(typed)


def resolve(path: Path) -> Path:
    # `Path.resolve` raises on a loop of links; this leaves that to the open call.
    return Path(os.path.realpath(path))


def name_of(path: Path, where: Surroundings) -> str:
    folder = resolve(where.folder)
    return str(path.relative_to(folder)) if path.is_relative_to(folder) else shorten(path)
