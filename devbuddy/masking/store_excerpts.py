"""Parts of stores inside other text: a diff, the lines of a search, what kubectl prints.

These need no file on disk, so they also cover an old commit and another machine.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from devbuddy.masking.known_values import Value
from devbuddy.masking.stores import is_store, secret_values

_DIFF_HEADER = r"(?m)^(?:diff --git .* |\+\+\+ |--- )\"?(?:[abciw]/)?([^\t\n\"]{1,500}).*\n"
_HUNK = r"(?m)^@@.*\n((?:[ +\\-].*\n?|\n(?=[ +-]))*+)"
# `path:text`, `path:12:text`, and git's `commit:path:text`.
_SEARCH_LINE = r"(?m)^(?:[\w~^]{1,40}:)?([\w./~@+-]{0,300}[./][\w.@+-]{1,100}):(?:\d+:){0,2}(.+)"
_VARIABLE_LINE = r"(?m)^(?:export )?[A-Z][A-Z\d_]*=.+"


def values_in(text: str) -> Iterator[Value]:
    yield from secret_values("", text)
    for path, part in (*_diffs(text), *_search_results(text)):
        yield from secret_values(path, part)


def variable_values(text: str) -> list[Value]:
    """The values of lines like `NAME=value`, for text that may be a .env file."""
    return secret_values(".env", "\n".join(re.findall(_VARIABLE_LINE, text)))


def _diffs(text: str) -> Iterator[tuple[str, str]]:
    if "\n@@" not in text:
        return
    pieces = re.split(_DIFF_HEADER, text)
    earlier = ""
    for path, body in zip(pieces[1::2], pieces[2::2], strict=True):
        rows = "".join(re.findall(_HUNK, body)).split("\n")
        for other_side in "+-":
            side = "\n".join(row[1:] for row in rows if not row.startswith((other_side, "\\")))
            # A store that was deleted or renamed has its name in the header before.
            yield earlier if is_store(earlier) else path, side
        earlier = "" if body else path


def _search_results(text: str) -> Iterator[tuple[str, str]]:
    files = defaultdict(list)
    for path, line in re.findall(_SEARCH_LINE, text):
        # `.env: No such file`, `.env:3` from grep -c and `.env:3: warning` are not its content.
        if not (line.isdigit() or re.match(r" \S", line)):
            files[path].append(line)
    return ((path, "\n".join(lines)) for path, lines in files.items() if is_store(path))
