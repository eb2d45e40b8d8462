"""The output of the last few commands, for a user who wants to see it whole."""

from collections.abc import Iterator

from devbuddy.shell.output import Capture

_MOST_COMMANDS = 50
_MOST_BYTES = 4 << 20


class RecentOutput:
    """Commands that printed something, oldest first. The last one is kept whatever its size."""

    def __init__(self) -> None:
        self._kept: list[tuple[str, Capture]] = []

    def __iter__(self) -> Iterator[tuple[str, Capture]]:
        return iter(self._kept)

    def add(self, command: str, output: Capture) -> None:
        if not output.total:
            return
        kept = [*self._kept, (command, output)][-_MOST_COMMANDS:]
        while kept[1:] and sum(capture.total for _, capture in kept) > _MOST_BYTES:
            del kept[0]
        self._kept = kept
