"""What an action is known to do, before it is done."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Effects:
    """The facts about an action that undo goes by. The default is an action that only reads."""

    # A folder stands for anything under it.
    written: tuple[Path, ...] = ()
    # It is known to change nothing but `written`.
    complete: bool = True
    # It does something that no restore of files takes back.
    beyond_files: bool = False

    @property
    def writes_nothing(self) -> bool:
        return self.complete and not self.written


UNKNOWN_EFFECTS = Effects(complete=False)
