"""The bash tool: show the command, ask, snapshot, run, and report."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from devbuddy.base import paths
from devbuddy.consent.gate import Gate
from devbuddy.consent.request import Approver, Deny, Request, refusal
from devbuddy.events import Emit, Notice, Output, Progress, Ran
from devbuddy.llm import prompts
from devbuddy.llm.protocol import MalformedError
from devbuddy.masking.masker import Masker
from devbuddy.project.surroundings import Surroundings
from devbuddy.shell.bash import FolderGoneError, Shell
from devbuddy.shell.command import OnTimeout, Result
from devbuddy.tool import Observation
from devbuddy.ui import passthrough
from devbuddy.ui.asking import ask_on_terminal
from devbuddy.ui.screen import Screen
from devbuddy.ui.view import View
from devbuddy.undo.undo import COVERED, SnapshotError, Step, Undo


def surroundings(shell: Shell, root: Path) -> Surroundings:
    return Surroundings(shell.folder, root, shell.environment, shell.defined, shell.options)


class BashTool:
    """With no arguments it shows each command on stderr and asks on the terminal.

    `limit` gives the number of bytes of output that the model may get.
    """

    usage = prompts.BASH_USAGE

    def __init__(
        self,
        approve: Approver | None = None,
        *,
        shell: Shell | None = None,
        emit: Emit | None = None,
        screen: Screen | None = None,
        undo: Undo | None = None,
        masker: Masker | None = None,
        root: Path | None = None,
        timeout: float = 120,
        on_timeout: OnTimeout | None = None,
        limit: Callable[[], int] = lambda: 16_000,
    ) -> None:
        self._masker = masker or Masker(os.environ)
        self.shell = shell or Shell(on_password=self._masker.learn)
        self._root = root or paths.project_root(self.shell.folder)
        self._screen = screen or Screen.for_progress()
        self._emit = emit or View(self._screen)
        self._approve = approve or Gate(
            "ask", self._root, ask_on_terminal(self._screen, shown=True)
        )
        self._undo = undo
        self._timeout = timeout
        self._on_timeout = on_timeout
        self._limit = limit
        self._checked = ""

    def check(self, command: str) -> None:
        if not command.strip():
            raise MalformedError("the command is empty")
        if command != self._checked and (problem := self.shell.syntax_problem(command)):
            advice = "send all of it, in a fenced block if it has several lines"
            raise MalformedError(f"the command is not whole ({problem}); {advice}")
        self._checked = command

    def __call__(self, command: str) -> Observation:
        self.check(command)
        try:
            self.shell.require_folder()
            return self._ask_and_run(self._request(command), command)
        except FolderGoneError as error:
            self._emit(Notice(str(error), "warning"))
            return Observation(str(error), failed=True)

    def _ask_and_run(self, request: Request, proposed: str) -> Observation:
        self._emit(request.proposal())
        verdict = self._approve(request)
        if isinstance(verdict, Deny):
            if verdict.reason:
                self._emit(Notice(f"Not run: {verdict.reason}"))
            return refusal(verdict)
        if verdict.edited:
            request = self._request(verdict.edited)
        with ExitStack() as stack:
            step = Step()
            try:
                step = stack.enter_context(self._undo.step()) if self._undo else step
            except SnapshotError as error:
                # The yes was to a command that could be undone, so it is asked for again.
                if request.undo not in ("", str(error)):
                    return self._ask_and_run(replace(request, undo=str(error)), proposed)
            result = self._run(request.text)
        edited = request.text if request.text != proposed else ""
        return self._report(result, request, step.summary, edited)

    def _request(self, command: str) -> Request:
        from devbuddy.bash_analysis.reading import read_command

        where = surroundings(self.shell, self._root)
        reading = read_command(command, where)
        reach = ""
        if self._undo and not reading.read_only:
            reach = self._undo.reach(reading.written, reading.complete, reading.beyond_files)
        return Request("command", command, where, reading.label, reach)

    def _run(self, command: str) -> Result:
        self._emit(Progress("running"))
        with passthrough.prompts_only(self._screen) as user:
            return self.shell.run(
                command,
                timeout=self._timeout,
                show=lambda text: self._emit(Output(text)),
                user=user,
                on_timeout=self._on_timeout,
            )

    def _report(self, result: Result, request: Request, changes: str, edited: str) -> Observation:
        self._masker.learn_environment(self.shell.environment)
        notes = result.notes(request.where.folder, self.shell.folder)
        if result.status == 0 and not (changes or result.job) and _rewrites_files(request):
            notes.append("no content changed")
        self._emit(
            Ran(result.status, result.seconds, str(self.shell.folder), " · ".join(notes), changes)
        )
        output = result.text(self._limit() - 500, self._masker.mask, self.shell.logs)
        stopped = result.ending in ("timeout", "interrupt") or result.status is None
        lines = [notes.pop(0) if stopped else f"exit {result.status}"]
        lines += [f"The user changed the command to: {edited}"] if edited else []
        lines += [output or "(no output)", *(f"[{n}]" for n in [*notes, changes] if n)]
        return Observation(
            self._masker.mask("\n".join(lines)),
            failed=result.ending == "timeout" or (result.ending == "exit" and result.status != 0),
            stop="interrupted" if result.ending == "interrupt" else None,
        )


def _rewrites_files(request: Request) -> bool:
    """Whether undo would have seen its work: `sed -i` exits 0 even if it matches nothing."""
    from devbuddy.bash_analysis.reading import read_command

    if request.undo != COVERED:
        return False
    # A folder may hold caches, whose changes are not recorded.
    return all(map(os.path.isfile, read_command(request.text, request.where).written))
