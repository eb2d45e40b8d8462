"""Who gets the keys: the draft, a question, or a command that reads the terminal."""

import time

from devbuddy.base.text import plain
from devbuddy.shell.tty import LIKE_A_PROMPT
from devbuddy.ui.live_screen import Borrower, LiveScreen, Query

# A pause this long means that the user has stopped typing.
REST = 1.0


class Focus:
    """The keyboard's owner. It changes only between frames, so keys go to what the user sees.

    Nothing takes the keys from someone who is typing, as the rest of their sentence would
    answer it. A question stays out of sight until they pause.
    """

    def __init__(self, screen: LiveScreen) -> None:
        self.query: Query | None = None
        self.just_opened = False
        self.lent = False
        self.put_off = False
        self.hides_prompt = False
        self.hint = ""
        self._screen = screen
        self._typed_at = -REST
        self._answered_at = -REST
        self._by_hand: tuple[Borrower, bool, bool] | None = None

    @property
    def typing(self) -> bool:
        return time.monotonic() - self._typed_at < REST

    def typed(self) -> None:
        self._typed_at, self.hint = time.monotonic(), ""

    def done_typing(self) -> None:
        self._typed_at = -REST

    def forwarded(self, key: str) -> None:
        self._answered_at = -REST if key.endswith(("\r", "\n")) else time.monotonic()

    def switch_by_hand(self) -> None:
        """Give the keys to the running command, or take them back, until it next changes."""
        if borrower := self._screen.borrower:
            self._by_hand = (borrower, borrower.reading, not self.lent)
            self.lent, self._answered_at = not self.lent, -REST

    def update(self, more_keys: bool) -> bool:
        """Returns whether something has just begun to wait for the user."""
        screen, was_lent = self._screen, self.lent
        # If a command stops reading in mid-password, the rest must not become a message.
        answering = was_lent and time.monotonic() - self._answered_at < REST
        typing = answering or self.typing
        wanted = screen.query if screen.query and not screen.query.answer.done() else None
        fresh = wanted is not None and wanted is not self.query
        self.put_off = fresh and (typing or more_keys)
        self.just_opened = fresh and not self.put_off
        self.query = None if self.put_off else wanted

        borrower = screen.borrower
        if self._by_hand and borrower and self._by_hand[:2] == (borrower, borrower.reading):
            self.lent, self.hides_prompt = self._by_hand[2] and not self.query, False
            return self.just_opened
        self._by_hand = None
        reading = bool(borrower and borrower.reading and not wanted)
        asks = reading or bool(LIKE_A_PROMPT.search(plain(screen.open_row[-200:]).encode()))
        # A prompt that is in the scrollback cannot be hidden, and a password may follow at once.
        self.hides_prompt = bool(typing and borrower and screen.open_row and asks and not was_lent)
        self.lent = answering or (reading and not self.hides_prompt)
        self.put_off |= reading and self.hides_prompt
        return self.just_opened or (self.lent and not was_lent)
