"""One line that shows that something is going on, and leaves no trace."""

import itertools
import threading
from collections.abc import Callable

FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ERASE_LINE = "\r\x1b[K"


class Spinner:
    """A moving line that is gone once it is hidden."""

    def __init__(self, write: Callable[[str], None], style: Callable[[str], str]) -> None:
        self._write = write
        self._style = style
        self._lock = threading.RLock()
        self._stopped: threading.Event | None = None
        self._label: Callable[[], str] = str
        self._drawn = False

    def show(self, label: Callable[[], str]) -> None:
        self._label = label
        if self._stopped is None:
            self._stopped = threading.Event()
            threading.Thread(target=self._spin, args=[self._stopped], daemon=True).start()

    def hide(self) -> None:
        with self._lock:
            if self._stopped is not None:
                self._stopped.set()
                self._stopped = None
            if self._drawn:
                self._drawn = False
                self._write(_ERASE_LINE)

    def _spin(self, stopped: threading.Event) -> None:
        for frame in itertools.cycle(FRAMES):
            # Waiting first means that quick work never flickers.
            stopped.wait(0.1)
            with self._lock:
                if stopped.is_set():
                    return
                self._drawn = True
                try:
                    self._write(_ERASE_LINE + self._style(f"{frame} {self._label()}"))
                except OSError:
                    return
