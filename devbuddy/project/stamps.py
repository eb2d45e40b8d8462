"""The stamps of many paths at once. In a large project, this loop is most of what undo costs.

It also runs as a program, which has to start quickly and can import nothing of devbuddy.
"""

import os
import sys

# No hash has this value.
UNREACHED = -1
# The bytes of a stamp.
WIDTH = 8


def stamped(status: os.stat_result) -> tuple[int, ...]:
    # The kernel sets ctime on every change and no program can set it back.
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamps_of(paths: bytes) -> bytes:
    """A stamp for each of `paths`, which are parted by zero bytes."""
    names = paths.split(b"\0")
    stamps = memoryview(bytearray(WIDTH * len(names))).cast("q")
    for place, name in enumerate(names):
        try:
            stamps[place] = hash(stamped(os.lstat(name)))
        except OSError:
            stamps[place] = UNREACHED
    return stamps.tobytes()


if __name__ == "__main__":
    # Short paths are quicker to look up.
    os.chdir(sys.argv[1])
    sys.stdout.buffer.write(stamps_of(sys.stdin.buffer.read()))
