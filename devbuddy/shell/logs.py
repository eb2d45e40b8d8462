"""Long output, kept where the model can search it until devbuddy ends."""

import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

_KEPT = 20


class Logs:
    """A private folder with the whole output of the last long commands."""

    def __init__(self) -> None:
        self._folder: Path | None = None

    def save(self, pieces: Iterator[str]) -> str:
        """Write a log, and return the words that tell the model of it."""
        try:
            return f"search it in {self._write(pieces)}"
        except OSError as error:
            return f"no log could be kept: {error.strerror}"

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None

    def _write(self, pieces: Iterator[str]) -> Path:
        import tempfile

        if not (self._folder and self._folder.is_dir()):
            self._folder = Path(tempfile.mkdtemp(prefix="devbuddy-"))
        for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[: 1 - _KEPT]:
            old.unlink()
        descriptor, draft = tempfile.mkstemp(dir=self._folder)
        checksum = 0
        with open(descriptor, "wb") as file:
            for data in map(str.encode, pieces):
                checksum = zlib.crc32(data, checksum)
                file.write(data)
        # Named by content, so that a repeated command has the same observation and is noticed.
        return Path(draft).replace(self._folder / f"{checksum:08x}.log")
