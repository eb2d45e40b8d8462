"""Finding and ending all that a program has started, wherever it has gone since.

A daemon leaves its parent, its process group and its session, but keeps the tag that it inherits.
"""

import os
import re
import resource
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

TAG_VARIABLE = "DEVBUDDY_TAGS"
GRACE = 1.0

# Linux passes this limit on to children, and has not enforced it since version 2.4.
_RLIMIT_LOCKS = 10


def new_tag() -> str:
    """In hex, and small enough to be a limit's value."""
    return "1" + os.urandom(7).hex()


def tag_process(pid: int, tag: str) -> None:
    """Put the tag where it outlasts the environment, which nginx and Redis write over."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError, OverflowError):
            resource.prlimit(pid, _RLIMIT_LOCKS, (int(tag, 16), resource.RLIM_INFINITY))


def find(tags: Collection[str], sessions: Collection[int]) -> list[int]:
    import psutil

    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ours = (
                os.getsid(pid) in sessions
                or _brand_of(pid) in tags
                or any(tag in tags for tag in process.environ().get(TAG_VARIABLE, "").split())
            )
            if ours and pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def end_tagged(*tags: str, sessions: Collection[int] = ()) -> None:
    """End all that carries one of `tags` or is in one of `sessions`: with TERM, and soon KILL."""
    found = find(tags, sessions)
    try:
        _signal_all(found, sessions, signal.SIGTERM)
        _signal_all(found, sessions, signal.SIGCONT)
        deadline = time.monotonic() + GRACE
        while found and time.monotonic() < deadline:
            time.sleep(0.01)
            found = find(tags, sessions)
    finally:
        # Again and again, as a dying process may just have started another.
        for _ in range(20):
            if found:
                _signal_all(found, sessions, signal.SIGKILL)
                time.sleep(0.005)
                found = find(tags, sessions)


def signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True


def _brand_of(pid: int) -> str | None:
    # Unlike the environment, this can be read even from a program that guards its memory.
    with suppress(OSError):
        if found := re.search(rb"file locks +(\d+)", Path(f"/proc/{pid}/limits").read_bytes()):
            return f"{int(found[1]):x}"
    return None


def _signal_all(pids: Collection[int], groups: Collection[int], number: int) -> None:
    # A whole group at once, or a script would go on to its next line when its child dies.
    signalled = [group for group in groups if pids and signal_group(group, number)]
    for pid in pids:
        with suppress(OSError):
            if os.getpgid(pid) not in signalled:
                os.kill(pid, number)
