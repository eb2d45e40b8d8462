"""How others know that a step is running, or when its process was killed."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from devbuddy.undo.database import try_lock

_BEAT_SECONDS = 0.04
_GRACE_NS = 100_000_000


class Span(NamedTuple):
    """When a pulse began, and by when it had stopped, in nanoseconds."""

    began: int
    stopped: int


class Heartbeat:
    """A file that is locked, and touched many times a second, until `stop`."""

    def __init__(self, file: Path) -> None:
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
        try_lock(self._descriptor)
        # By the clock that stamps files, which lags the system's.
        self.began = os.fstat(self._descriptor).st_mtime_ns
        with suppress(OSError):
            os.write(self._descriptor, self.began.to_bytes(8))
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        os.close(self._descriptor)

    def _beat(self) -> None:
        with suppress(OSError):
            while not self._stopped.wait(_BEAT_SECONDS):
                os.utime(self._descriptor)
            os.utime(self._descriptor)


def span_of(file: Path) -> Span | None:
    """None if the pulse goes on."""
    try:
        with file.open("r+b") as heartbeat:
            if not try_lock(heartbeat.fileno()):
                return None
            return Span(int.from_bytes(heartbeat.read()), file.stat().st_mtime_ns + _GRACE_NS)
    except FileNotFoundError:
        return Span(0, 0)
