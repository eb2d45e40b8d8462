"""Messages that the user sends while a task runs."""

import threading


class Inbox:
    """A queue that any thread may use. The loop empties it before each request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._messages: list[str] = []

    def put(self, text: str) -> None:
        with self._lock:
            self._messages.append(text)

    def has_mail(self) -> bool:
        return bool(self._messages)

    def waiting(self) -> list[str]:
        with self._lock:
            return list(self._messages)

    def take(self) -> list[str]:
        """Remove all that waits: for the model, or for a user who wants it back."""
        with self._lock:
            taken, self._messages = self._messages, []
        return taken
