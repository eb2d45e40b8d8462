"""Native calls for a chat template that teaches `<tool_call>` tags, but never writes them itself.

SmolLM3's is one. llama.cpp then leaves the model's calls in its text, and drops those of the past.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from devbuddy.llm import BadCallError, Chunk, wire
from devbuddy.messages import Call, Message

OPENING = "<tool_call>"
_TAGGED = re.compile(r"\s*<tool_call>\s*")
_CLOSING = re.compile(r"\s*</tool_call>")


def write(messages: Sequence[Message]) -> list[Message]:
    def tagged(call: Call) -> str:
        made = f'{{"name": "{call.name}", "arguments": {wire.arguments_json(call)}}}'
        return f"{OPENING}\n{made}\n</tool_call>"

    return [
        Message("model", "\n".join([turn.text, *map(tagged, turn.of(Call))]).strip())
        if turn.of(Call)
        else turn
        for turn in messages
    ]


def read(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The text is held back until the reply is whole. A tag counts only at the start of a line."""
    text = ""
    for chunk in chunks:
        if isinstance(chunk, str):
            text += chunk
        else:
            yield chunk
    # Reasoning may hold drafts of calls.
    reasoning = re.match(r"(?s)\s*<think>.*?(</think>|\Z)", text)
    first = re.compile(f"(?m)^{OPENING}").search(text, reasoning.end() if reasoning else 0)
    at = first.start() if first else len(text)
    yield text[:at]
    while opening := _TAGGED.match(text, at):
        try:
            made, at = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
            call = wire.read_call("", str(made["name"]), json.dumps(made.get("arguments")))
        except (ValueError, LookupError, TypeError) as error:
            raise BadCallError(f"A call needs JSON with a name and arguments ({error}).") from error
        at = closing.end() if (closing := _CLOSING.match(text, at)) else at
        yield call
    if OPENING in text[at:]:
        raise BadCallError("Nothing ran. Write the calls one after another, with no text between.")
