"""What a command does, as far as can be established without running it."""

from dataclasses import dataclass
from pathlib import Path

from devbuddy.consent.request import Surroundings


@dataclass(frozen=True)
class Reading:
    label: str = "unknown effect"
    read_only: bool = False
    written: tuple[Path, ...] = ()
    complete: bool = False
    beyond_files: bool = False


def read_command(command: str, where: Surroundings) -> Reading:
    return Reading()
