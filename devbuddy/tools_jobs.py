"""The model's handle on background jobs. It reaches only what an approved command started."""

from collections.abc import Callable

from devbuddy.base.errors import UserError
from devbuddy.events import Emit, Notice, Progress
from devbuddy.shell.bash import Shell
from devbuddy.tool import Arguments, Observation, Tool, number_field, schema


class JobTool(Tool):
    """A tool that lists, reads, awaits and stops the shell's jobs."""

    description = "Manage the background jobs that `command &` started."
    parameters = schema(
        {"action": {"type": "string", "enum": ["list", "output", "wait", "stop"]}},
        {"job": number_field("Its number."), "seconds": number_field("The longest to wait.")},
    )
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

    def from_text(self, argument: str) -> Arguments:
        verb, number, seconds = [*argument.lower().split(), "", "", ""][:3]
        wait = {"seconds": int(seconds)} if seconds.isdecimal() else {}
        return {"action": verb or "list", "job": number, **wait}

    def to_text(self, arguments: Arguments) -> str:
        return " ".join(str(arguments[k]) for k in ("action", "job", "seconds") if k in arguments)

    def run(self, arguments: Arguments) -> Observation:
        verb, number = arguments["action"], str(arguments.get("job", ""))
        if verb == "list":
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
            seconds = min(arguments.get("seconds", self._timeout), self._timeout)
            job.wait(seconds, self._shell.cancellation)
        state = job.describe()
        self._emit(Notice(state))
        output = job.output.take().text(self._limit() - 500, self._mask, self._shell.logs.save)
        return Observation(f"{state}\n{output or '(no new output)'}", failed=job.failed)
