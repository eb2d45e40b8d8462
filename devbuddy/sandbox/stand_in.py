"""An overlay cannot lie on a folder with a mount below it, as `/tmp` often has.

It lies on a stand-in instead, which has an empty entry for each real one. The launcher mounts the
real ones on those, read-only. So the trial sees the whole folder, and can add to it.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress

# Each costs a mount.
_MOST_ENTRIES = 2000


def build(folder: str, stand_in: str, is_hidden: Callable[[str], bool]) -> frozenset[str]:
    """Fill `stand_in`, and return the names in it."""
    entries = [entry for entry in os.scandir(folder) if not is_hidden(entry.path)]
    if len(entries) > _MOST_ENTRIES:
        raise OSError(errno.E2BIG, "too many entries for a stand-in")
    os.mkdir(stand_in, 0o700)
    for entry in entries:
        with suppress(FileNotFoundError):
            _imitate(entry, f"{stand_in}/{entry.name}")
    return frozenset(os.listdir(stand_in))


def _imitate(entry: os.DirEntry[str], path: str) -> None:
    """The kind must match: a listing gives that of the entry, not of what is mounted on it."""
    if entry.is_symlink():
        os.symlink(os.readlink(entry), path)
    elif entry.is_dir():
        os.mkdir(path, 0o700)
    else:
        kind = stat.S_IFMT(entry.stat().st_mode)
        os.mknod(path, kind if kind in (stat.S_IFSOCK, stat.S_IFIFO) else stat.S_IFREG)
