"""A task, the sandbox that it runs in, and its judgement."""

import itertools
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from devbuddy.base.errors import UserError

TIMEOUT = 30
NEEDS = "The tasks need Linux with git and a working bubblewrap (bwrap)."

HELPERS = r"""
put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "${@:2}" > "$1"; }
holds() { [ -f "$1" ] && [ "$(cat "$1")" = "$(printf '%s\n' "${@:2}")" ]; }
lists() { [ "$(LC_ALL=C ls -A "$1")" = "$(printf '%s\n' "${@:2}")" ]; }
says() { LC_ALL=C grep -qiE "(^|[^0-9a-z.])($1)(\$|[^0-9a-z.]|\.(\$|[^0-9]))" <<< "$ANSWER"; }
commit() { git add -A; git commit -qm "$1"; }
"""
_GIT_SETTINGS = "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"


@dataclass(frozen=True)
class Task:
    """`setup`, `check` and `solution` are bash. The check finds the model's answer in $ANSWER."""

    name: str
    text: str
    setup: str
    check: str
    solution: str


@dataclass(frozen=True)
class Sandbox:
    home: Path

    @property
    def project(self) -> Path:
        return self.home / "project"

    @property
    def wrapper(self) -> list[str]:
        """A prefix for a command: no network, none of the user's files or variables, and nothing
        to write to but the scratch home and an empty /tmp."""
        hidden = {"/tmp", "/run", "/home", str(Path.home().resolve())} - {"/"}
        variables = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        return [
            *("bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--clearenv"),
            *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
            *(word for path in sorted(filter(os.path.isdir, hidden)) for word in ("--tmpfs", path)),
            *("--bind", str(self.home), str(self.home)),
            *(word for pair in variables.items() for word in ("--setenv", *pair)),
        ]

    def bash(self, script: str, answer: str = "") -> subprocess.CompletedProcess[str]:
        answer = answer.replace("\0", "")[:10_000]
        return subprocess.run(
            [*self.wrapper, "--setenv", "ANSWER", answer, "bash", "-c", script],
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
            start_new_session=True,
        )

    def passes(self, task: Task, answer: str) -> bool:
        try:
            return self.bash(HELPERS + task.check, answer).returncode == 0
        except (subprocess.TimeoutExpired, OSError):
            return False


@contextmanager
def prepared(task: Task) -> Iterator[Sandbox]:
    sandbox = Sandbox(_scratch_folder())
    try:
        sandbox.project.mkdir()
        (sandbox.home / ".gitconfig").write_text(_GIT_SETTINGS)
        if (result := sandbox.bash(f"{HELPERS}set -e; {task.setup}")).returncode:
            raise UserError(f"Cannot set up {task.name}: {result.stdout.strip()}. {NEEDS}")
        yield sandbox
    finally:
        shutil.rmtree(sandbox.home, ignore_errors=True)


def _scratch_folder() -> Path:
    """Not a random name: the model sees it, and a greedy model's run should be repeatable."""
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := Path(f"/tmp/scratch{number}")).mkdir(mode=0o700)
            break
    return folder
