"""Loading what the first task will need while the user is still typing it."""

import gc
import sys
import threading
from contextlib import suppress
from importlib import import_module

from devbuddy.base.errors import UserError
from devbuddy.llm.adapter import Adapter
from devbuddy.session.session import Session

_MODULES = (
    "devbuddy.ui.markdown",
    "pygments.lexers.shell",
    "devbuddy.bash_analysis.reading",
)


class Background:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._thread = threading.Thread(target=self._load, daemon=True)
        self._imported = threading.Event()

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def wait(self) -> None:
        """Two threads that import one package can each get half of it."""
        self.start()
        self._imported.wait()

    def _load(self) -> None:
        # A key press needs the interpreter's lock many times, and waits this long for each.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0002)
        try:
            self._import()
            self._session.undo.warm_up()
        finally:
            sys.setswitchinterval(interval)

    def _import(self) -> None:
        # A collection would stop the typing too, and imports leave next to no garbage.
        gc.disable()
        try:
            for name in _MODULES:
                import_module(name)
            self._imported.set()
            # The first task meets the same error, and shows it.
            with suppress(UserError):
                if isinstance(model := self._session.agent.model, Adapter):
                    model.warm_up()
        finally:
            self._imported.set()
            gc.freeze()
            gc.enable()
