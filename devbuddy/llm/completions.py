"""The Chat Completions wire format, which remote servers and the local one both speak."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from devbuddy.base.text import encodable, headline
from devbuddy.events import Used
from devbuddy.llm import CutOffError, Message, ModelError, TooLongError, TransientError

# As OpenAI, vLLM, llama.cpp, Ollama and LM Studio word it.
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum model length|(prompt|input) is too long",
    re.IGNORECASE,
)


def turns(system: str, messages: Sequence[Message]) -> list[dict[str, str]]:
    roles = {"user": "user", "model": "assistant"}
    chat = [
        {"role": roles[message.role], "content": encodable(message.text)} for message in messages
    ]
    return [{"role": "system", "content": encodable(system)}, *chat]


def request(model: str, system: str, messages: Sequence[Message]) -> dict[str, Any]:
    return {
        "model": model,
        "messages": turns(system, messages),
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def events(body: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The JSON objects of a stream of server-sent events."""
    for line in _lines(body):
        field, _, value = line.partition(b":")
        if field not in (b"data", b"error") or not value.strip():
            continue
        if value.strip() == b"[DONE]":
            return
        try:
            event = dict(json.loads(value))
        except (ValueError, TypeError) as error:
            raise TransientError("The server sent a garbled reply") from error
        if field == b"error" or event.get("error") or event.get("object") == "error":
            problem = error_text(value.decode(errors="replace"))
            raise too_long(problem) or TransientError(f"The server failed: {problem}")
        yield event


def reply(stream: Iterable[dict[str, Any]]) -> Iterator[str | Used]:
    """The reply's text and usage, without its reasoning. Raises unless the reply is whole."""
    finish, used = None, None
    for event in stream:
        try:
            choice = (event.get("choices") or [{}])[0]
            finish = choice.get("finish_reason") or finish
            used = _usage(event["usage"]) if event.get("usage") else used
            delta = choice.get("delta") or {}
            text = _text(delta.get("content") or delta.get("refusal") or "")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise TransientError("The server sent a garbled reply") from error
        if text:
            yield text
    if used:
        yield used
    if finish in ("length", "model_length", "max_tokens"):
        raise CutOffError("The model's reply was cut off. Ask for less at once.")
    if finish == "content_filter":
        raise ModelError("The server's content filter stopped the reply. Reword the task.")
    if finish not in ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls"):
        raise TransientError("The reply broke off")


def error_text(body: str) -> str:
    """What an error's body says, on one line, however the server nests it."""
    try:
        found = json.loads(body)
    except ValueError:
        found = "" if body.lstrip().startswith("<") else body
    while isinstance(found, dict | list) and found:
        if isinstance(found, list):
            found = found[0]
        else:
            found = found.get("error") or found.get("message") or found.get("detail")
    return headline(str(found or ""), 1000)


def too_long(problem: str) -> TooLongError | None:
    if not _TOO_LONG.search(problem):
        return None
    return TooLongError(f"The conversation is too long for this model: {problem}")


def _lines(body: Iterable[bytes]) -> Iterator[bytes]:
    # Split as bytes: text would also be split at U+2028, which JSON strings may hold.
    rest = b""
    for piece in body:
        *whole, rest = re.split(rb"[\r\n]", rest + piece)
        yield from whole
    yield rest


def _text(content: str | list[dict[str, Any]]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part.get("type") == "text")


def _usage(usage: dict[str, Any]) -> Used:
    thinking = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
    return Used(
        input=int(usage.get("prompt_tokens") or 0),
        output=max(int(usage.get("completion_tokens") or 0) - thinking, 0),
        thinking=thinking,
        cached=int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
    )
