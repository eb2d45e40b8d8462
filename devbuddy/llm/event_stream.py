"""A server's stream of events, and the errors that it may send in place of one."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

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
    import httpx2

    stream = httpx2.Response(
        200,
        # Not every server names the type.
        headers={"Content-Type": "text/event-stream"},
        content=_standard(body),
        request=httpx2.Request("POST", "/"),
    )
    for sent in httpx2.EventSource(stream, _LARGEST_EVENT):
        if sent.data.strip() == "[DONE]":
            return
        if not sent.data.strip():
            continue
        with expecting_shape():
            event = dict(json.loads(sent.data))
        if event.get("error") or "error" in (sent.event, event.get("object"), event.get("type")):
            problem = error_text(sent.data)
            # The Responses API says this inside a stream that began well.
            if NO_CREDIT.search(sent.data):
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


def _standard(body: Iterable[bytes]) -> Iterator[bytes]:
    """llama.cpp reports a failure on an `error:` line, which a standard parser would skip."""
    rest = b""
    for piece in body:
        lines, end, rest = (rest + piece).rpartition(b"\n")
        yield re.sub(rb"(?m)^error:", b"event: error\ndata:", lines + end)
    if rest:
        yield from _standard([rest + b"\n"])
    yield b"\n"
