"""What the loop needs of a tool: text in, text out."""

from collections.abc import Callable
from typing import Self

from devbuddy.events import Status

# A multi-line action arrives as its argument, a newline, and its body.
# A tool may have `usage`, its line in the system prompt, and `check(argument)`, which raises
# MalformedError for what may be half an action.
Tool = Callable[[str], str]


class Observation(str):
    """A tool's result that can also say that the action failed, or that the task must end."""

    failed: bool
    stop: Status | None

    def __new__(cls, text: str, *, failed: bool = False, stop: Status | None = None) -> Self:
        self = super().__new__(cls, text)
        self.failed = failed
        self.stop = stop
        return self
