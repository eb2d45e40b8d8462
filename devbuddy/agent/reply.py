"""Collecting one reply from a model's stream."""

import os
import re
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from dataclasses import replace

from devbuddy.agent.transcript import BYTES_PER_TOKEN
from devbuddy.base.cancellation import Cancellation
from devbuddy.base.text import encodable
from devbuddy.events import Emit, Notice, Replied, Used
from devbuddy.llm import Chunk, Model, ModelError, Signature
from devbuddy.llm.adapter import Adapter
from devbuddy.llm.background import in_background
from devbuddy.messages import NAME, Call, Declaration, Message, Thinking, map_texts

_LONGEST_REPLY = 2_000_000
_MOST_CALLS = 200


class ReplyReader:
    """The reader of one request's reply. It keeps what came, even if the request fails."""

    def __init__(
        self, model: Model, cancellation: Cancellation, taken_ids: Collection[str], emit: Emit
    ) -> None:
        self._model = model
        self._cancellation = cancellation
        self._taken_ids = taken_ids
        self._emit = emit
        self._pieces: list[str] = []
        self._calls: list[Call] = []
        self._thinking: list[Thinking] = []
        self._signature = ""
        self._length = 0
        self._used: Used | None = None

    @property
    def reply(self) -> Replied:
        text, calls = "".join(self._pieces).strip(), tuple(self._calls)
        return Replied(text, self._signature, calls, tuple(self._thinking), self._model.name)

    def read(
        self,
        system: str,
        messages: Sequence[Message],
        tools: Sequence[Declaration],
        on_text: Callable[[str], None],
    ) -> Replied:
        with closing(self._chunks(system, messages, tools)) as chunks:
            for chunk in chunks:
                self._cancellation.check()
                self._take(chunk)
                if self._length > _LONGEST_REPLY or len(self._calls) > _MOST_CALLS:
                    raise ModelError("The model's reply does not end. Try again, or another model.")
                if isinstance(chunk, str):
                    on_text(self._pieces[-1])
        return self.reply

    def used(self, bytes_sent: int) -> Used | None:
        """A server that reports no usage must not escape the limits, so there is an estimate."""
        if self._used or not self._length:
            return self._used
        return Used(bytes_sent // BYTES_PER_TOKEN, self._length // BYTES_PER_TOKEN)

    def _chunks(
        self, system: str, messages: Sequence[Message], tools: Sequence[Declaration]
    ) -> Generator[Chunk, None, None]:
        if isinstance(self._model, Adapter):
            stream = self._model.stream(system, messages, tools)
            yield from in_background(stream, self._cancellation, self._model.abort)
        else:
            yield from self._model.stream(system, messages)

    def _take(self, chunk: Chunk) -> None:
        match chunk:
            case Used():
                self._used = chunk
            case Notice():
                self._emit(chunk)
            case Signature():
                self._signature = chunk.value
            case Thinking():
                self._thinking.append(chunk)
            case Call():
                self._calls.append(self._fit_to_resend(chunk))
                self._length += len(chunk.arguments_json)
            case str():
                self._pieces.append(encodable(chunk))
                self._length += len(chunk)

    def _fit_to_resend(self, call: Call) -> Call:
        """Servers give empty or repeated ids and odd names, which a provider would refuse."""
        taken = call.id in self._taken_ids or any(call.id == other.id for other in self._calls)
        return replace(
            call,
            id=call.id if NAME.fullmatch(call.id) and not taken else f"call_{os.urandom(8).hex()}",
            name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed",
            arguments=map_texts(dict(call.arguments), encodable),
        )
