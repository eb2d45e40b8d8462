"""Masking values that are known to be secrets."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from typing import NamedTuple

from devbuddy.masking.placeholders import PLACEHOLDER, Hide

# Masking these wherever they appear would hide ordinary words.
_DEFAULTS = {
    "password", "postgres", "secret", "example", "default", "ollama", "unused", "testing",
    "changeme", "minioadmin", "docker", "rabbitmq", "development", "production",
}  # fmt: skip
_SHORTEST = 6
_FEW = 200
_RUN = r"[A-Za-z0-9]+"


class Value(NamedTuple):
    """A secret, and where it is masked: one such as `shop` is an ordinary word elsewhere."""

    text: str
    # The word before it in its store, or "" if it starts its line there.
    after: str = ""
    # It is masked wherever it appears.
    distinct: bool = False
    # It is masked on a line of its own too, as `cut` and `jq` print it.
    alone: bool = False

    def also_alone(self) -> "Value":
        return self._replace(alone=True)


def is_distinct(secret: str) -> bool:
    return len(secret) >= _SHORTEST and secret.lower() not in _DEFAULTS


def last_word(text: str, end: int) -> str:
    """The last word before `end` on its line, if there is one."""
    line = text[max(end - 120, 0) : end].rpartition("\n")[2]
    found = re.search(r"[^\W_]+", line[::-1])
    return found[0][::-1] if found else ""


def mask_values(text: str, values: Collection[Value], hide: Hide) -> str:
    if len(values) > _FEW:
        # A search of the whole text for each of thousands would take too long.
        runs = {"", *re.findall(_RUN, text), *re.findall(_RUN, text.replace("\\n", " "))}
        values = [value for value in values if _longest_run(value.text) in runs]
    by_text: dict[str, list[Value]] = {}
    for value in values:
        by_text.setdefault(value.text, []).append(value)
    spans = [span for same in by_text.values() for span in _places(text, same)]
    if not spans:
        return text
    edges = [edge for found in re.finditer(PLACEHOLDER, text) for edge in found.span()]
    kept: list[str] = []
    position = 0
    # The longest first, as one may hold another.
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        in_placeholder = bisect_right(edges, start) % 2 or bisect_right(edges, end - 1) % 2
        if end > position and not in_placeholder:
            start = max(start, position)
            kept += text[position:start], hide(text[start:end])
            position = end
    return "".join(kept) + text[position:]


def _places(text: str, same: list[Value]) -> Iterator[tuple[int, int]]:
    secret = same[0].text
    start = text.find(secret)
    if start < 0:
        return
    anywhere, alone = any(v.distinct for v in same), any(v.alone for v in same)
    after = {value.after for value in same}
    while start >= 0:
        end = start + len(secret)
        if anywhere or _is_in_place(text, start, end, after, alone):
            yield start, end
        start = text.find(secret, end)


def _is_in_place(text: str, start: int, end: int, after: set[str], alone: bool) -> bool:
    if text[start - 1 : start].isalnum() or re.match(r"\w", text[end : end + 1]):
        return False
    word = last_word(text, start)
    if word and word in after:
        return True
    # A number before it is that of its line.
    starts_line = not word or word.isdigit()
    ends_line = re.compile(r"""["',; \t]*(?:$|#)""", re.MULTILINE).match(text, end)
    return starts_line and bool(ends_line) and (alone or "" in after)


def _longest_run(secret: str) -> str:
    return max(re.findall(_RUN, secret), key=len, default="")
