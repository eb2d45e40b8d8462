"""The model's handle on background jobs. It reaches only what an approved command started."""

from collections.abc import Callable

from devbuddy.base.errors import UserError
from devbuddy.events import Emit, Notice, Progress
from devbuddy.shell.bash import Shell
from devbuddy.tool import Observation


class JobTool:
    usage = "job list | output N | wait N [SECONDS] | stop N: for jobs, which `cmd &` starts."

    def __init__(
        self,
        shell: Shell,
        emit: Emit,
        mask: Callable[[str], str],
        timeout: float,
        limit: Callable[[], int],
    ) -> None:
        self._shell = shell
        self._emit = emit
        self._mask = mask
        self._timeout = timeout
        self._limit = limit

    def __call__(self, argument: str) -> Observation:
        verb, number, seconds = [*argument.lower().split(), "", "", ""][:3]
        if verb in ("", "list"):
            return Observation("\n".join(job.describe() for job in self._shell.jobs) or "No jobs.")
        if verb not in ("output", "wait", "stop"):
            return Observation(f"Use: {self.usage}", failed=True)
        try:
            job = self._shell.jobs.find(number)
        except UserError as error:
            return Observation(str(error), failed=True)
        if verb == "stop":
            job.stop()
        elif verb == "wait":
            self._emit(Progress(f"waiting for job {job.number}"))
            job.wait(min(int(seconds), self._timeout) if seconds.isdecimal() else self._timeout)
        state = job.describe()
        self._emit(Notice(state))
        output = job.output.take().text(self._limit() - 500, self._mask, self._shell.logs.save)
        return Observation(f"{state}\n{output or '(no new output)'}", failed=job.failed)
