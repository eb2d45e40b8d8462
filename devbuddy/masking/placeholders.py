"""What stands in for a secret, and the memory of which secret that is."""

import re
import threading
from collections.abc import Callable

# For a value that is not kept. Release 0.1.0 wrote only this form.
UNNUMBERED = "[masked-secret]"
PLACEHOLDER = r"\[masked-secret(?:-(\d{1,9}))?\]"

# Takes a secret and gives its placeholder.
Hide = Callable[[str], str]


def has_placeholder(text: str) -> bool:
    """Also true of one that a model has misspelt, such as `[masked-secret 2]`."""
    return bool(re.search(r"(?i)\[masked[-_ ]secret[^\]\n]{0,12}\]", text))


def is_placeholder(text: str) -> bool:
    return text.startswith("[masked-") and bool(re.fullmatch(PLACEHOLDER, text))


def without_numbers(text: str) -> str:
    return re.sub(PLACEHOLDER, UNNUMBERED, text)


def numbers_in(text: str) -> set[int]:
    return {int(number) for number in re.findall(PLACEHOLDER, text) if number}


class Placeholders:
    """A session's numbered secrets. They are in memory only, and a number is never used twice."""

    def __init__(self) -> None:
        self._values: dict[int, str] = {}
        self._numbers: dict[str, int] = {}
        self._taken: set[int] = set()
        self._last = 0
        self._lock = threading.Lock()

    def hide(self, secret: str) -> str:
        # A part of it may have been recognised first.
        secret = self.reveal(secret)
        with self._lock:
            if secret not in self._numbers:
                self._last += 1
                while self._last in self._taken:
                    self._last += 1
                self._numbers[secret], self._values[self._last] = self._last, secret
            return f"[masked-secret-{self._numbers[secret]}]"

    def value(self, number: int) -> str | None:
        return self._values.get(number)

    def reveal(self, text: str) -> str:
        """Put back every value that is known."""
        if "[masked-" not in text:
            return text
        return re.sub(PLACEHOLDER, lambda m: self._values.get(int(m[1] or 0), m[0]), text)

    def avoid(self, text: str) -> None:
        """Give no new secret a number that `text` holds already."""
        if "[masked-" in text:
            self._taken |= numbers_in(text)

    def retire(self, text: str) -> None:
        """Make the numbers in `text` unknown for good: another session gave them out."""
        with self._lock:
            for number in numbers_in(text):
                self._taken.add(number)
                if number in self._values:
                    del self._numbers[self._values.pop(number)]
