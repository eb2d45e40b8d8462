"""Ends what programs leave behind when devbuddy ends, even if it is killed outright."""

import atexit
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache

from devbuddy.shell.tags import end_tagged

# Each line has a tag, and then the groups that are running. The input ends when devbuddy does.
# Those groups go at once: they would make changes that undo cannot tell from the user's.
_WATCHER = """
while read -r tag rest; do tags="$tags $tag" groups=$rest; done
[ "$groups" ] && kill -s KILL -- $groups
exec "$0" -c 'import sys, devbuddy.shell.tags as t; t.end_tagged(*sys.argv[1:])' $tags
"""

_tags: set[str] = set()
_groups: set[int] = set()
_lock = threading.Lock()


def mark(tag: str, group: int, *, running: bool) -> None:
    with _lock, suppress(OSError):
        if running:
            _tags.add(tag)
        (_groups.add if running else _groups.discard)(group)
        if stdin := _watcher().stdin:
            stdin.write(" ".join([tag, *(f"-{number}" for number in _groups)]).encode() + b"\n")


def end(*tags: str, sessions: list[int]) -> None:
    """End these now, which spares the search for them at exit."""
    end_tagged(*tags, sessions=sessions)
    with _lock:
        _tags.difference_update(tags)


@cache
def _watcher() -> subprocess.Popen[bytes]:
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, sys.executable],
        bufsize=0,
        cwd="/",
        env={"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    @atexit.register
    def finish() -> None:
        if _tags:
            end_tagged(*_tags, sessions=list(_groups))
        watcher.kill()

    return watcher
