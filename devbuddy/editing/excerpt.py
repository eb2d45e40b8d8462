"""The part of a file that the model gets to see, and a memory of what it saw."""

from pathlib import Path

from devbuddy.base.diffs import lines
from devbuddy.base.errors import UserError
from devbuddy.base.text import clip, counted, encodable
from devbuddy.editing.document import Document

_FOOTER_SIZE = 120

# A hash of each file's bytes when the model was last shown it, by a tool or as an attachment.
Seen = dict[Path, int]


def excerpt(document: Document, name: str, limit: int, first: int = 1, last: int = 0) -> str:
    """Whole lines in at most `limit` bytes, and how to get the rest. `last` 0 means the end."""
    rows = lines(encodable(document.text))
    if not rows:
        return f"[{name} is empty]"
    if first > len(rows):
        raise UserError(f"{name} has only {counted(len(rows), 'line')}.")
    last = min(last or len(rows), len(rows))
    whole = "".join(rows)
    if (first, last) == (1, len(rows)) and len(whole.encode()) <= limit:
        return whole
    room = left = max(limit - _FOOTER_SIZE - len(name.encode(errors="replace")), 100)
    stop = first - 1
    while stop < last and (left := left - len(rows[stop].encode())) >= 0:
        stop += 1
    text = "".join(rows[first - 1 : stop])
    if not text:
        stop, text = first, clip(rows[first - 1], room - 80, hint="the line is too long")
    more = f"; for more: read_file {name} {stop + 1}-{last}" if stop < last else ""
    return text.removesuffix("\n") + f"\n[lines {first}-{stop} of {len(rows)}{more}]"
