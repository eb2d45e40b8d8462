"""Earlier input, for Up and Ctrl+R: one JSON string a line, private and masked."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from prompt_toolkit.history import History

from devbuddy.base import files, paths

_KEPT_BYTES = 200_000


class InputHistory(History):
    """Earlier input, in a file. One that cannot be used costs the history, never the chat."""

    def __init__(self, mask: Callable[[str], str], *, save: bool) -> None:
        super().__init__()
        self._file = paths.data_dir() / "input-history.v1.jsonl"
        self._mask = mask
        self._save = save

    def load_history_strings(self) -> Iterator[str]:
        lines = []
        with suppress(OSError):
            lines = self._file.read_bytes().splitlines()
        for line in reversed(lines):
            with suppress(ValueError):
                yield str(json.loads(line))

    def store_string(self, string: str) -> None:
        if not self._save or len(string) > _KEPT_BYTES // 20:
            return
        with suppress(OSError):
            paths.make_private(self._file.parent)
            descriptor = os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(descriptor, "a", encoding="ascii") as file:
                file.write(json.dumps(self._mask(string)) + "\n")
            if self._file.stat().st_size > 2 * _KEPT_BYTES:
                recent = self._file.read_bytes()[-_KEPT_BYTES:]
                files.write_atomic(self._file, recent.partition(b"\n")[2])
