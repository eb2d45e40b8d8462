"""Whether the real files are still as the trial found them."""

import fcntl
import os
import signal
import stat
from collections.abc import Mapping
from contextlib import suppress

from devbuddy.sandbox.changes import Change
from devbuddy.sandbox.journal import identity
from devbuddy.sandbox.limits import Clash, ConflictError
from devbuddy.sandbox.mounts import status


def check(change: Change, began: int, met: Mapping[str, int]) -> None:
    """Raise ConflictError if applying it could lose something.

    `met` has the inode of each real file and folder at the moment when the trial first used it.
    """
    path, now = change.path, status(change.path)
    parent = os.path.dirname(path)
    for used, found in ((parent, status(parent)), (path, now)):
        if used in met and (found is None or found.st_ino != met[used]):
            raise ConflictError(Clash.CHANGED if found else Clash.VANISHED, used)
    if now is None and change.action != "create":
        raise ConflictError(Clash.VANISHED, path)
    if identity(now) != change.expected:
        raise ConflictError(Clash.CHANGED, path)
    if change.old is None or now is None:
        return
    if change.keeps_folder:
        if now.st_mode != change.old.status.st_mode:
            raise ConflictError(Clash.CHANGED, path)
        return
    for doomed in (path, *change.old.inner):
        if not (found := status(doomed)):
            raise ConflictError(Clash.VANISHED, doomed)
        # Unlike the mtime, this cannot be set back. A folder's also tells of new files in it.
        if found.st_ctime_ns > began:
            raise ConflictError(Clash.CHANGED, doomed)
        if stat.S_ISREG(found.st_mode) and _is_open(doomed):
            raise ConflictError(Clash.OPEN, doomed)


def _is_open(path: str) -> bool:
    """Its holder would go on with the old file, and lose its next write.

    The kernel gives a write lease only on a file that nobody else has open.
    """
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            # If someone opens it just now, we get a signal. The usual one would kill us.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False
