"""Ends running commands if devbuddy is killed outright.

A command that went on unwatched would make changes that undo cannot tell from the user's.
"""

import subprocess
import threading
from contextlib import suppress
from functools import cache

# Each line names the groups that are running. The input ends when devbuddy does.
_WATCHER = 'while read -r line; do groups=$line; done; [ "$groups" ] && kill -s KILL -- $groups'

_groups: set[int] = set()
_lock = threading.Lock()


def mark(group: int, *, running: bool) -> None:
    with _lock, suppress(OSError):
        (_groups.add if running else _groups.discard)(group)
        if stdin := _watcher().stdin:
            stdin.write(" ".join(f"-{number}" for number in _groups).encode() + b"\n")


@cache
def _watcher() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER],
        bufsize=0,
        cwd="/",
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
