"""What every provider's wire format needs: clean values, and a way round what a server refuses."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from devbuddy.base.text import encodable, headline
from devbuddy.llm import Chunk, ModelError
from devbuddy.messages import Call, Declaration, Image, Message, Part, Result, Text

Json = dict[str, Any]
# How hard a model thinks. With "auto" it is not told, and follows its own default.
Effort = Literal["auto", "low", "medium", "high"]
# Things that a request can do without. "thoughts" are the reasoning and signatures of past turns.
Extra = Literal["effort", "thinking", "thoughts", "images", "usage", "caching", "reasoning"]

NO_SIGHT = "[An image was left out here: this model cannot see images. Tell the user so.]"


class ExtraRefusedError(ModelError):
    """The server refused a part of the request that it can do without."""

    def __init__(self, reason: str, extra: Extra) -> None:
        super().__init__(reason)
        self.extra = extra


def dropping_refused(
    request: Callable[[], Iterator[Chunk]], drop: Callable[[Extra], bool]
) -> Iterator[Chunk]:
    """Ask again without what was refused, for as long as `drop` says that it had it to drop."""
    while True:
        try:
            yield from request()
            return
        except ExtraRefusedError as error:
            if not drop(error.extra):
                raise


def has_images(messages: Sequence[Message]) -> bool:
    return any(
        message.of(Image) or any(result.images for result in message.of(Result))
        for message in messages
    )


def without_images(messages: Sequence[Message]) -> list[Message]:
    def blind(part: Part) -> Part:
        if isinstance(part, Result) and part.images:
            return replace(part, text=f"{part.text}\n{NO_SIGHT}".lstrip("\n"), images=())
        return Text(NO_SIGHT) if isinstance(part, Image) else part

    return [Message(turn.role, map(blind, turn.parts), turn.author) for turn in messages]


def signatures(messages: Sequence[Message]) -> set[str]:
    return {getattr(part, "signature", "") for turn in messages for part in turn.parts} - {""}


def text_of(message: Message) -> str:
    """A turn's texts as one. Servers refuse a text of white space alone, so that gives none."""
    return encodable("\n\n".join(part.text for part in message.of(Text) if part.text.strip()))


def result_text(result: Result) -> str:
    return encodable(result.text) if result.text.strip() else "(no output)"


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def clean(value: Any) -> Any:
    """A copy of a JSON value that any encoder takes."""
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, Mapping):
        return {encodable(str(key)): clean(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item) for item in value]
    if isinstance(value, float) and value - value != 0:
        return str(value)
    return value


def schema(tool: Declaration) -> Json:
    """A tool's schema as all providers take it: a plain object at the top, and the rest as it is.

    Alternatives at the top are refused, so their properties are merged into it as optional ones.
    """
    found: Json = clean(tool.parameters)
    properties = found.get("properties") or {}
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in found.pop(keyword, None) or ():
            if isinstance(branch, dict):
                properties = (branch.get("properties") or {}) | properties
    for keyword in ("$schema", "enum", "not"):
        found.pop(keyword, None)
    return found | {"type": "object", "properties": properties}


def arguments_json(call: Call) -> str:
    return json.dumps(clean(call.arguments), ensure_ascii=False)


def read_call(call_id: str, name: str, arguments: str, signature: str = "") -> Call:
    """A call from the JSON text that a model wrote, which may be anything."""
    try:
        # Not strict: models put real line breaks in strings.
        found = json.loads(arguments, strict=False) if arguments.strip() else {}
    except (ValueError, RecursionError) as error:
        problem = f"The arguments are not valid JSON ({error}): {headline(arguments, 200)}"
    else:
        if isinstance(found, dict | None):
            return Call(call_id, name, clean(found or {}), signature)
        problem = f"The arguments must be a JSON object, not: {headline(arguments, 200)}"
    return Call(call_id, name, {}, signature, encodable(problem))
