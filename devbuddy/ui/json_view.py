"""Events, as another program reads them: one masked JSON object a line."""

import json
from collections.abc import Callable
from dataclasses import replace

from devbuddy.base.text import plain
from devbuddy.events import AnswerChunk, Event, Output, TextChunk

_LONGEST_HELD = 16_000


class JsonView:
    """Streamed text is held until its line is whole, as half a secret cannot be recognised."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._held: Output | AnswerChunk | TextChunk | None = None

    def __call__(self, event: Event) -> None:
        held, self._held = self._held, None
        if held and not _continues(held, event):
            self._print(held)
            held = None
        if not isinstance(event, Output | AnswerChunk | TextChunk):
            self._print(event)
            return
        text = held.text + event.text if held else event.text
        end = _ready(text)
        if end:
            self._print(replace(event, text=text[:end]))
        if text[end:]:
            self._held = replace(event, text=text[end:])

    def _print(self, event: Event) -> None:
        if isinstance(event, Output):
            event = replace(event, text=plain(event.text.replace("\r\n", "\n").replace("\r", "\n")))
        print(json.dumps(event.masked(self._mask).as_json()), flush=True)


def _continues(held: Event, event: Event) -> bool:
    if isinstance(held, AnswerChunk) and isinstance(event, AnswerChunk):
        return held.repeated == event.repeated
    return type(held) is type(event)


def _ready(text: str) -> int:
    """How much of `text` can go: whole lines, and no part of a key that has not ended."""
    if len(text) > _LONGEST_HELD:
        return len(text)
    lines = text[: text.rfind("\n") + 1]
    key = lines.rfind("-----BEGIN")
    return key if key > lines.rfind("-----END") else len(lines)
