"""What a tool asks for, and the answers that it can get."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from devbuddy.events import Proposed
from devbuddy.project.surroundings import Surroundings
from devbuddy.tool import Observation

Mode = Literal["ask", "safe", "intent", "all"]


@dataclass(frozen=True)
class Request:
    """`text` is the exact command, a file's resolved path, or the name of a set of scripts."""

    kind: Literal["command", "read", "write", "script"]
    text: str
    where: Surroundings
    label: str = ""
    undo: str = ""
    preview: str = ""

    def proposal(self) -> Proposed:
        folder = str(self.where.folder)
        return Proposed(self.kind, self.text, folder, self.label, self.undo, self.preview)


@dataclass(frozen=True)
class Allow:
    """`edited` is the command that the user wants run in place of the one proposed."""

    edited: str | None = None


@dataclass(frozen=True)
class Deny:
    """With a reason the model goes on; without one the turn ends."""

    reason: str = ""


# Raises NoUserError when it would have to ask and cannot.
Approver = Callable[[Request], Allow | Deny]


def refusal(denial: Deny) -> Observation:
    """What the model hears of a no."""
    if denial.reason:
        return Observation(f"Refused, so nothing was done. The reason: {denial.reason}")
    return Observation("The user refused, so nothing was done.", stop="declined")
