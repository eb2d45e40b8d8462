"""Streamed text, regrouped so that it can be masked."""

import string
from dataclasses import replace

from devbuddy.base.text import plain
from devbuddy.events import AnswerChunk, Emit, Event, Output, TextChunk

_LONGEST_HELD = 16_000
_IN_WORDS = string.ascii_letters + string.digits + "_-+/=."


class WholeLines:
    """A filter of events that holds text until its line is whole, or another event comes.

    Half a secret cannot be recognised.
    """

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._held: Output | AnswerChunk | TextChunk | None = None

    def __call__(self, event: Event) -> None:
        if self._held and not _continues(self._held, event):
            self.flush()
        if not isinstance(event, Output | AnswerChunk | TextChunk):
            self._emit(event)
            return
        text = self._held.text + event.text if self._held else event.text
        end = _ready(text)
        self._held = replace(event, text=text[end:]) if text[end:] else None
        if end:
            self._emit(replace(event, text=text[:end]))

    def flush(self) -> None:
        held, self._held = self._held, None
        if held:
            self._emit(held)

    def discard(self) -> None:
        """The stream broke off, so the line will never be whole."""
        self._held = None


def output_text(event: Output) -> str:
    """Without terminal codes, which may also stand in the middle of a secret."""
    return plain(event.text.replace("\r\n", "\n").replace("\r", "\n"))


def _continues(held: Event, event: Event) -> bool:
    if isinstance(held, AnswerChunk) and isinstance(event, AnswerChunk):
        return held.repeated == event.repeated
    return type(held) is type(event)


def _ready(text: str) -> int:
    """How much of `text` can go: whole lines, and no part of a key that has not ended."""
    if len(text) > _LONGEST_HELD:
        # The last word may be the start of a secret, unless it is too long to be one.
        end = len(text.rstrip(_IN_WORDS))
        return end if len(text) - end < _LONGEST_HELD // 2 else len(text)
    lines = text[: text.rfind("\n") + 1]
    key = lines.rfind("-----BEGIN")
    return key if key > lines.rfind("-----END") else len(lines)
