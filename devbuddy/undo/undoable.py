"""How far an action could be taken back."""

from dataclasses import dataclass
from enum import StrEnum


class Undoable(StrEnum):
    """How much of an action undo could take back."""

    NOT_NEEDED = "not_needed"
    FULLY = "fully"
    # Its effect is unknown, and whatever it does to the project's files is recorded.
    IN_PROJECT = "in_project"
    PARTLY = "partly"
    NO = "no"


@dataclass(frozen=True)
class Coverage:
    """Undo's promise for one action: a level for code, and `text` for the user."""

    level: Undoable = Undoable.NOT_NEEDED
    text: str = ""


COVERED = Coverage(Undoable.FULLY, "can be undone")


def lost(why: str) -> Coverage:
    return Coverage(Undoable.NO, f"cannot be undone: {why}")
