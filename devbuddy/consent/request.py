"""What a tool asks for, and the answers that it can get."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from devbuddy.events import Proposed
from devbuddy.project.effects import Effects
from devbuddy.project.surroundings import Surroundings
from devbuddy.undo.undoable import Coverage

if TYPE_CHECKING:
    from devbuddy.bash_analysis.reading import Reading

Mode = Literal["ask", "safe", "intent", "all"]


@dataclass(frozen=True)
class Request:
    """An action that needs consent, with all that is known about it.

    `text` is the exact command, a file's resolved path, or the name of a set of scripts. `label`
    is for the user: code goes by the other fields.
    """

    kind: Literal["command", "read", "write", "script"]
    text: str
    where: Surroundings
    label: str = ""
    coverage: Coverage = field(default_factory=Coverage)
    preview: str = ""
    risky: bool = False
    # The model's wish to skip the question. It is never a permission.
    unasked: bool = False
    # Why the user is asked whatever the mode and the rules say, if they must be.
    doubt: str = ""
    # The analysis of a command or of scripts. It is made once, and travels with the request.
    reading: Reading | None = None

    @classmethod
    def for_command(cls, command: str, where: Surroundings, unasked: bool = False) -> Request:
        reading = _read(command, where)
        request = cls("command", command, where, reading.label, reading=reading)
        return replace(request, risky=reading.risky, unasked=unasked)

    @classmethod
    def for_scripts(cls, name: str, code: str, where: Surroundings, label: str) -> Request:
        return cls("script", name, where, label, preview=code, reading=_read(code, where))

    @property
    def effects(self) -> Effects:
        if self.reading:
            return self.reading.effects
        return Effects((Path(self.text),)) if self.kind == "write" else Effects()

    @property
    def undo(self) -> str:
        return self.coverage.text

    def proposal(self) -> Proposed:
        return Proposed(
            self.kind,
            self.text,
            str(self.where.folder),
            self.label,
            self.undo,
            self.preview,
            risky=self.risky,
            undoable=self.coverage.level.value,
        )


def _read(code: str, where: Surroundings) -> Reading:
    # Not needed for the first prompt.
    from devbuddy.bash_analysis.reading import read_command

    return read_command(code, where)


@dataclass(frozen=True)
class Allow:
    """A yes. `edited` is the command that the user wants run in place of the one proposed."""

    edited: str | None = None
    # The edited command's request, if it has been made already.
    request: Request | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Deny:
    """A no. With a reason the model goes on; without one the turn ends."""

    reason: str = ""


# Raises NoUserError when it would have to ask and cannot.
Approver = Callable[[Request], Allow | Deny]
