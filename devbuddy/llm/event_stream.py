"""A server's stream of events, and the errors that it may send in place of one."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from devbuddy.base.text import headline
from devbuddy.llm import ModelError, TooLongError, TransientError
from devbuddy.llm.wire import Json

# As OpenAI, Anthropic, vLLM, llama.cpp, Ollama and LM Studio word it.
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|maximum model length|(prompt|input) is too long",
    re.IGNORECASE,
)
NO_CREDIT = re.compile(r"insufficient_quota|credit[ _]balance|usage limits|spend_limit")
# The Responses API repeats the whole reply in its last event.
_LARGEST_EVENT = 32_000_000


def events(body: Iterable[bytes]) -> Iterator[Json]:
    """The JSON objects of a stream of server-sent events."""
    for kind, data in _sent_events(_lines(body)):
        if data.strip() == "[DONE]":
            return
        if not data.strip():
            continue
        with expecting_shape():
            event = dict(json.loads(data))
        if event.get("error") or "error" in (kind, event.get("object"), event.get("type")):
            problem = error_text(data)
            # The Responses API says this inside a stream that began well.
            if NO_CREDIT.search(data):
                said = problem.rstrip(".")
                raise ModelError(f"The server refused: {said}. Check the account's balance.")
            raise too_long(problem) or TransientError(f"The server failed: {problem}")
        yield event


@contextmanager
def expecting_shape() -> Iterator[None]:
    """Around code that reads a server's JSON, which may have any shape."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise TransientError("The server sent a garbled reply") from error


def error_text(body: str) -> str:
    """What an error's body says, on one line, however the server nests it."""
    try:
        found = json.loads(body)
    except ValueError:
        found = "" if body.lstrip().startswith("<") else body
    while isinstance(found, dict | list) and found:
        if isinstance(found, list):
            found = found[0]
        elif isinstance(about := found.get("metadata"), dict) and about.get("raw"):
            # OpenRouter's own message says only that its provider refused.
            return error_text(str(about["raw"]))
        else:
            found = found.get("error") or found.get("message") or found.get("detail")
    return headline(str(found or ""), 1000)


def too_long(problem: str) -> TooLongError | None:
    if not _TOO_LONG.search(problem):
        return None
    return TooLongError(f"The conversation is too long for this model: {problem}")


def _sent_events(lines: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """The kind and the data of each event. A blank line ends one, and so does the stream's end."""
    kind, size = "", 0
    data: list[str] = []
    for line in chain(lines, [b""]):
        name, _, value = line.decode(errors="replace").removeprefix("\ufeff").partition(":")
        value = value.removeprefix(" ")
        if not line:
            yield kind, "\n".join(data)
            kind, size, data = "", 0, []
        elif name == "event":
            kind = value
        elif name in ("data", "error"):
            # llama.cpp reports a failure on an `error:` line, which the standard would skip.
            kind = name if name == "error" else kind
            data.append(value)
            _refuse_if_huge(size := size + len(line))


def _lines(body: Iterable[bytes]) -> Iterator[bytes]:
    """A line ends in LF, CR or both, and a piece may end anywhere."""
    line, after_cr = bytearray(), False
    for piece in filter(None, body):
        for part in piece.removeprefix(b"\n" if after_cr else b"").splitlines(keepends=True):
            line += part
            if part.endswith((b"\n", b"\r")):
                yield bytes(line.rstrip(b"\r\n"))
                line.clear()
        after_cr = piece.endswith(b"\r")
        _refuse_if_huge(len(line))
    yield bytes(line)


def _refuse_if_huge(size: int) -> None:
    if size > _LARGEST_EVENT:
        raise TransientError("The server sent an event that is too large")
