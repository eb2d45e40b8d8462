"""An overlay refuses to rename a folder that really exists, which would break `git mv`.

So the folder is first built again in the layer, where it can be renamed like any new one.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress

from devbuddy.sandbox.inside import Inside
from devbuddy.sandbox.limits import LimitError, Need
from devbuddy.sandbox.mounts import is_within

# Beyond this, the copy takes long enough that a question is quicker.
_MOST_FILES = 20_000
_MOST_BYTES = 1_000_000_000


def make_movable(inside: Inside, folder: str, check: Callable[[str], None]) -> None:
    """`check` gets each path that will move, and raises LimitError if it may not."""
    spare = os.path.join(os.path.dirname(folder), f".devbuddy-{os.urandom(6).hex()}")
    old, new = inside.reach(folder), inside.reach(spare)
    try:
        os.rename(old, new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            return  # The command's own call will fail in the same way.
        _check_all(inside, folder, check)
        _rebuild(old, new)
    os.rename(new, old)


def _check_all(inside: Inside, top: str, check: Callable[[str], None]) -> None:
    for pid in inside.processes():
        # It would be left in the old folder, which is removed.
        with suppress(OSError):
            if is_within(os.readlink(f"/proc/{pid}/cwd"), top):
                raise LimitError(Need.FOLDER_MOVE, top)
    paths, size = [top], 0
    for path in paths:
        check(path)
        found = os.lstat(inside.reach(path))
        size += found.st_size
        if len(paths) > _MOST_FILES or size > _MOST_BYTES:
            raise LimitError(Need.FOLDER_MOVE, top)
        if stat.S_ISDIR(found.st_mode):
            paths += [f"{path}/{name}" for name in os.listdir(inside.reach(path))]


def _rebuild(old: str, new: str) -> None:
    found = os.lstat(old)
    os.mkdir(new, 0o700)
    os.chmod(old, 0o700)
    for entry in list(os.scandir(old)):
        move = _rebuild if entry.is_dir(follow_symlinks=False) else os.rename
        move(entry.path, f"{new}/{entry.name}")
    shutil.copystat(old, new)
    os.chown(new, found.st_uid, found.st_gid)
    os.chmod(new, stat.S_IMODE(found.st_mode))
    os.utime(new, ns=(found.st_atime_ns, found.st_mtime_ns))
    os.rmdir(old)
