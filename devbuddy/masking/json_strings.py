"""Secrets inside JSON strings, where an escape such as `\\n` or `\\u0041` hides their shape."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator

from devbuddy.masking.placeholders import PLACEHOLDER, Placeholders

# One may be cut off at the end of its line.
_STRING = r'"((?:[^"\\\n]++|\\.)*+)"?'
_ESCAPE = r'\\(?:u[dD][89abAB][\da-fA-F]{2}\\u[\da-fA-F]{4}|u[\da-fA-F]{4}|["\\/bfnrt])'
_APART = "\n\n"


def mask_json_strings(text: str, mask: Callable[[str], str], placeholders: Placeholders) -> str:
    """Apply `mask` to what the strings mean, and hide each secret as it is spelt in `text`."""
    strings = list(_escaped_strings(text))
    if not strings:
        return text
    meant = [re.sub(_ESCAPE, lambda m: json.loads(f'"{m[0]}"'), s[1]) for s in strings]
    # All in one go, as there may be thousands.
    joined = _APART.join(meant)
    secrets = list(_hidden_spans(joined, mask(joined), placeholders))[::-1]
    kept: list[str] = []
    position = first = 0
    for string, meaning in zip(strings, meant, strict=True):
        last = first + len(meaning)
        place = _places(string) if secrets and secrets[-1][0] < last else int
        while secrets and secrets[-1][0] < last:
            start, end = secrets.pop()
            secrets += [(last + len(_APART), end)] * (end > last + len(_APART))
            start, end = place(max(start - first, 0)), place(min(end, last) - first)
            kept += text[position:start], placeholders.hide(text[start:end]) if start < end else ""
            position = max(start, end)
        first = last + len(_APART)
    return "".join(kept) + text[position:]


def _escaped_strings(text: str) -> Iterator[re.Match[str]]:
    """Those on a line with a JSON key, or in a text that starts as JSON. Others are code's."""
    is_json = re.match(r'\s*[\[{"]', text)
    for line in re.finditer(r"(?m)^[^\\\n]*+\\.*", text):
        if is_json or '":' in line[0]:
            yield from (s for s in re.compile(_STRING).finditer(text, *line.span()) if "\\" in s[1])


def _hidden_spans(plain: str, masked: str, placeholders: Placeholders) -> Iterator[tuple[int, int]]:
    position = done = 0
    for found in re.finditer(PLACEHOLDER, masked):
        position += found.start() - done
        done, secret = found.end(), placeholders.value(int(found[1] or 0))
        if plain.startswith(found[0], position):
            position += len(found[0])
        elif secret and plain.startswith(secret, position):
            yield position, (position := position + len(secret))
        else:
            # It took in an older placeholder, so where it ends is not known.
            yield position, len(plain)
            return


def _places(string: re.Match[str]) -> Callable[[int], int]:
    """From an index in a string's meaning to the index in the text that holds it."""
    indexes, extra = [], [0]
    for escape in re.finditer(_ESCAPE, string[1]):
        indexes.append(escape.start() - extra[-1])
        extra.append(extra[-1] + len(escape[0]) - 1)
    return lambda index: string.start(1) + index + extra[bisect_left(indexes, index)]
