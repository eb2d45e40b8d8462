"""Finding which of a project's known paths have changed, on several cores if they are many.

It takes processes: threads would fight over Python's lock after each `lstat`.
"""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import compress
from operator import ne

from devbuddy.project import stamps

# With fewer, a process would take about as long to start as it saves.
PATHS_A_PROCESS = 10_000
_MOST_PROCESSES = 4


def restamped(root: str, known: dict[str, int]) -> list[str]:
    """Those of the `known` paths whose stamp is different now, or cannot be had."""
    now = b""
    if len(known) >= 2 * PATHS_A_PROCESS:
        with suppress(OSError):
            now = _in_processes(root, known)
    # A process can fail, as after a command that removed our Python.
    if len(now) != stamps.WIDTH * len(known):
        now = stamps.stamps_of(os.fsencode("\0".join(f"{root}/{path}" for path in known)))
    return list(compress(known, map(ne, known.values(), memoryview(now).cast("q"))))


def _in_processes(root: str, known: dict[str, int]) -> bytes:
    count = min(len(known) // PATHS_A_PROCESS, _cores(), _MOST_PROCESSES)
    command = [sys.executable, "-I", "-S", stamps.__file__, root]
    with ExitStack() as stack:
        pipes = []
        for _ in range(count):
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            assert process.stdin and process.stdout
            pipes.append((process.stdin, process.stdout))
        paths = list(known)
        # Each reads all before it answers. `communicate` would be slow, as it writes in crumbs.
        for place, (question, _) in enumerate(pipes):
            share = paths[len(paths) * place // count : len(paths) * (place + 1) // count]
            with question:
                question.write(os.fsencode("\0".join(share)))
        return b"".join(answer.read() for _, answer in pipes)


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
