"""Single measurements. Each checks that the work was really done."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pexpect

from benchmarks.speed.agents import TASK, Agent
from benchmarks.speed.server import Server

_KEY = "§"
_QUERIES = {"\x1b[c": "\x1b[?62c", "\x1b[6n": "\x1b[1;1R"}

# A child's peak memory starts at its parent's, so a small parent stands between.
_PARENT = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {usage.ru_maxrss / 1024}")
sys.exit(os.waitstatus_to_exitcode(status))"""


def whole_process(agent: Agent, argv: list[str]) -> tuple[float, float]:
    """Seconds, and peak memory in MiB."""
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _PARENT, report.name, *argv],
            cwd=agent.folder,
            env=agent.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            check=False,
        )
        assert done.returncode == 0, f"{argv} failed: {done.stderr[-2000:]!r}"
        seconds, memory = map(float, report.read().split())
    return seconds, memory


def task(agent: Agent, server: Server, steps: int) -> tuple[float, float]:
    server.script(steps)
    more = ["--max-steps", str(steps + 1)] if agent.name == "devbuddy" and steps >= 30 else []
    measured = whole_process(agent, agent.task + more)
    assert str(7000 + steps) in server.last_request, f"{agent.name} did not run its commands"
    return measured


def step_time(server: Server, around: int) -> float:
    """The median gap between requests, over the nine steps nearest to this one."""
    times = server.arrivals[around - 5 : around + 5]
    return statistics.median(later - earlier for earlier, later in pairwise(times))


@contextmanager
def window(agent: Agent, *arguments: str) -> Iterator[tuple[pexpect.spawn, float]]:
    """An agent's window, and the seconds from its launch until it echoed a key at its prompt."""
    started = time.perf_counter()
    child = pexpect.spawn(
        agent.window[0],
        [*agent.window[1:], *arguments],
        cwd=agent.folder,
        env=agent.environment,
        encoding="utf-8",
        timeout=120,
        maxread=65536,
    )
    child.delaybeforesend = child.delayafterread = None
    try:
        _wait_for(child, agent.prompt)
        child.send(_KEY)
        _wait_for(child, _KEY)
        yield child, time.perf_counter() - started
    finally:
        child.close(force=True)


def _wait_for(child: pexpect.spawn, text: str) -> None:
    # Questions to the terminal are answered, so that no agent waits them out.
    while found := child.expect_exact([text, *_QUERIES]):
        child.send(list(_QUERIES.values())[found - 1])


def slowest_key(agent: Agent) -> float:
    """Typing from the first prompt on, for longer than the SDK takes to load."""
    delays = []
    with window(agent) as (child, _):
        for key in "бвгдж" * 14:
            sent = time.perf_counter()
            child.send(key)
            child.expect_exact(key)
            delays.append(time.perf_counter() - sent)
            time.sleep(0.03)
        assert "pydantic_core" in Path(f"/proc/{child.pid}/maps").read_text(), "no SDK was loaded"
    return max(delays)


def streaming(agent: Agent, server: Server, size: int) -> float:
    """From the request to the prompt's return, for a Markdown answer of `size` bytes."""
    block = "Some **bold** words and `code`.\n\n- one\n- two\n\n```python\nvalue = 1\n```\n\n"
    server.script(0, block * (size // len(block)) + "THE END")
    with window(agent) as (child, _):
        time.sleep(2)
        child.send(f"\x15{TASK}\r")
        child.expect_exact("THE END", searchwindowsize=70_000)
        child.expect_exact("1 request")
        return time.perf_counter() - server.arrivals[0]


def resuming(agent: Agent, server: Server, events: int) -> float:
    """Launch to the prompt with -c, on a real conversation repeated to this many events."""
    task(agent, server, 5)
    file = max(agent.folder.parent.rglob("conversations/*.jsonl"), key=os.path.getmtime)
    header, *lines = file.read_text().splitlines(keepends=True)
    file.write_text(header + "".join((lines * events)[:events]))
    with window(agent, "-c") as (_, seconds):
        return seconds
