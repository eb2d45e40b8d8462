"""A shell that seems to last, made of a fresh bash for each command.

A long-lived bash dies of `exit`, `set -e` or `exec`. A fresh one only has its state to lose.
"""

import atexit
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from shlex import quote

from devbuddy.base.cancellation import Cancellation
from devbuddy.base.errors import UserError
from devbuddy.base.text import for_system
from devbuddy.project.surroundings import Surroundings
from devbuddy.shell import lifeline, pipelines, process
from devbuddy.shell.command import Command, OnTimeout, Result
from devbuddy.shell.jobs import Jobs
from devbuddy.shell.logs import Logs
from devbuddy.shell.state import WRAPPER, State
from devbuddy.shell.tty import PrivateTerminal, User
from devbuddy.shell.variables import Variable

_NO_EDITOR = "echo 'No editor can open here: give the text with a flag such as -m' >&2; false"

# Nothing that the model runs may wait for a pager or an editor, and `git status` only reads.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": _NO_EDITOR,
    "GIT_SEQUENCE_EDITOR": _NO_EDITOR,
    "DEBIAN_FRONTEND": "noninteractive",
    "GIT_OPTIONAL_LOCKS": "0",
    "PYTHONUNBUFFERED": "1",
}
_MAY_GO_ON = re.compile(r"[\n'\"`]|<<|[\\|&({]\s*$")
_WORD_CHANGERS = {"CDPATH", "GLOBIGNORE", "EXECIGNORE"}


class FolderGoneError(UserError):
    """The command was meant for a folder that it cannot have."""


@cache
def find_bash() -> str:
    if bash := shutil.which("bash") or shutil.which("bash", path=os.defpath):
        return bash
    raise UserError("bash was not found. Install it, or put it on PATH.")


class Shell:
    """A folder, variables and jobs that carry from one command to the next.

    `wrapper` goes before bash on its command line, as a sandbox would.
    """

    def __init__(
        self,
        folder: Path | None = None,
        *,
        wrapper: Sequence[str] = (),
        on_password: Callable[[str], None] = lambda typed: None,
        cancellation: Cancellation | None = None,
    ) -> None:
        self.cancellation = cancellation or Cancellation()
        self.jobs = Jobs()
        self.logs = Logs()
        self._wrapper = wrapper
        self._on_password = on_password
        self._tags: list[str] = []
        self._inherited = process.child_environment()
        self._state = State.fresh(folder or Path.cwd(), self._inherited)

    @property
    def folder(self) -> Path:
        return self._state.folder

    @property
    def environment(self) -> dict[str, str]:
        return self._state.environment

    @property
    def defined(self) -> frozenset[str]:
        """Functions and aliases, and `name=` for a variable that evaluates what it is given."""
        variables = self._state.variables.items()
        evaluating = {f"{name}=" for name, item in variables if {"i", "n"} & set(item.flags)}
        return self._state.defined | evaluating

    @property
    def options(self) -> frozenset[str]:
        """What changes the meaning of words, apart from functions and aliases."""
        return self._state.options | (self._state.variables.keys() & _WORD_CHANGERS)

    def surroundings(self, root: Path) -> Surroundings:
        return Surroundings(self.folder, root, self.environment, self.defined, self.options)

    def move_to(self, folder: Path) -> None:
        self._state = replace(self._state, folder=folder)

    def require_folder(self) -> None:
        """If the folder is gone, move to one that is there, and refuse this once."""
        gone = self.folder
        if not _can_enter(gone):
            self.move_to(next(parent for parent in gone.parents if _can_enter(parent)))
            raise FolderGoneError(
                f"Not run: the folder {gone} no longer exists, or is closed. "
                f"The shell is now in {self.folder}."
            )

    def syntax_problem(self, text: str) -> str:
        """Why bash would run only a part of `text`, if it would. Nothing is run."""
        # bash reads a whole line before it runs any of it, so most commands need no second process.
        if not _MAY_GO_ON.search(text):
            return ""

        def complaint(script: str) -> str | None:
            done = subprocess.run(
                [find_bash(), "-O", "extglob", "-n"],
                input=os.fsencode(for_system(script)),
                capture_output=True,
                cwd="/",
                env={},
                check=False,
            )
            return done.stderr.decode(errors="replace") if done.returncode else None

        # An open heredoc or a last backslash is no error to bash, but it swallows this brace.
        if complaint(f"{{ :\n{text}\n}}") is None:
            return ""
        first_line = (complaint(text) or "").partition("\n")[0]
        return first_line.partition("bash: ")[2] or "a heredoc or a line is left unfinished"

    def run(
        self,
        text: str,
        *,
        timeout: float,
        show: Callable[[str], None],
        user: User | None = None,
        on_timeout: OnTimeout | None = None,
    ) -> Result:
        """Run with no input and with output on a pipe. With a `user`, /dev/tty reaches them."""
        terminal = PrivateTerminal(user) if user else None
        # A session's leader gets its controlling terminal by opening one.
        setup = "exec </dev/null" + (f"; : <>{quote(terminal.path)}" if terminal else "")
        overlay = {
            name: Variable(value)
            for name, value in _UNATTENDED.items()
            if self.environment.get(name) == self._inherited.get(name)
        }
        with Command(text, self.jobs, terminal, show, self.cancellation) as command:
            self._start(command, setup, overlay)
            command.wait(timeout, on_timeout)
        return self._finish(command, overlay)

    def run_attached(self, text: str, user: User) -> Result:
        """Run on a whole terminal, as the user's own shell would."""
        terminal = PrivateTerminal(user)
        with Command(text, self.jobs, terminal, None, self.cancellation) as command:
            self._start(command, f"exec <>{quote(terminal.path)} >&0 2>&0", {})
            command.wait(float("inf"), None)
        return self._finish(command, {})

    def close(self) -> None:
        """End every job, and all else that a command left behind."""
        if self._tags:
            sessions = [job.process.pid for job in self.jobs if job.running]
            lifeline.end(*self._tags, sessions=sessions)
            atexit.unregister(self.close)
            self._tags.clear()
        self.logs.close()

    def _start(self, command: Command, setup: str, overlay: Mapping[str, Variable]) -> None:
        self.require_folder()
        if not self._tags:
            atexit.register(self.close)
        self._tags.append(command.tag)
        state = replace(self._state, variables={**self._state.variables, **overlay})
        # When bash exits, its terminal hangs up on the jobs that it leaves.
        setup += "; trap '' HUP"
        watch = pipelines.is_worth_watching(command.text) and not self.syntax_problem(command.text)
        command.start(
            [*self._wrapper, find_bash(), "--norc", "-c", WRAPPER, "bash"],
            self.folder,
            {**self._inherited, "PWD": str(self.folder)},
            lambda channel: state.script(command.text, self._inherited, channel, setup, watch),
        )

    def _finish(self, command: Command, overlay: Mapping[str, Variable]) -> Result:
        before = self._state
        dumped = before.after(command.dump)
        after = dumped or before
        variables = dict(after.variables)
        for name, item in overlay.items():
            if variables.get(name) == item:
                del variables[name]
                if name in before.variables:
                    variables[name] = before.variables[name]
        self._state = replace(after, variables=variables)
        result = command.result(not dumped or dumped.started_job, state_kept=bool(dumped))
        for typed in result.passwords:
            self._on_password(typed)
        if dumped and (parts := pipelines.failed_parts(dumped.pipeline_notes, command.text)):
            parts = pipelines.real_failures(parts, result.output.text(4000))
            return replace(result, failed_parts=parts)
        return result


def _can_enter(folder: Path) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.X_OK)
