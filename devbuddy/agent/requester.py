"""Talking to a model: one reply at a time, with retries, within its context."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from devbuddy.agent.transcript import BYTES_PER_TOKEN, Transcript, transcript_budget
from devbuddy.agent.usage import Usage
from devbuddy.base.cancellation import Cancellation
from devbuddy.base.text import clip, encodable
from devbuddy.events import AnswerChunk, Compacted, Emit, Event, Replied, Requested, Said, Used
from devbuddy.llm import (
    Chunk,
    Message,
    Model,
    ModelError,
    Signature,
    TooLongError,
    TransientError,
    prompts,
    with_retries,
)
from devbuddy.llm.adapter import Adapter
from devbuddy.llm.background import in_background
from devbuddy.llm.protocol import AnswerWatcher

_LONGEST_REPLY = 2_000_000
_SMALLEST_BUDGET = 8_000

Setup = tuple[str, list[Message]]


@dataclass
class Requester:
    """`setup` gives the system instruction and the example turns for a model."""

    model: Model
    setup: Callable[[Model], Setup]
    emit: Emit
    usage: Usage
    cancellation: Cancellation
    transcript: Transcript = field(default_factory=Transcript)
    _prefix: tuple[Model, Setup] | None = None
    _budget: int = 0

    def record(self, event: Event) -> None:
        self.transcript.apply(event)
        self.usage.observe(event)
        if isinstance(event, Compacted):
            self._prefix = None
        self.emit(event)

    def forget(self) -> None:
        self.transcript, self._prefix, self._budget = Transcript(), None, 0

    def next_reply(self) -> Replied:
        """Get the model's next reply, not yet recorded. An answer is emitted as it arrives."""
        if self._prefix and self._prefix[0] is not self.model:
            self._prefix, self._budget = None, 0
        budget = self._budget or transcript_budget(self.model)
        # Shrinking far, and so rarely, keeps the prefix cacheable.
        if self.transcript.size > budget:
            self._shrink(budget // 2)
        while True:
            try:
                return with_retries(self._continue, self.record, self.cancellation.sleep)
            except TooLongError as error:
                self._budget = max(self.transcript.size * 3 // 4, _SMALLEST_BUDGET)
                if not self._shrink(self.transcript.size // 2):
                    advice = "Shorten the task or AGENTS.md, or choose a larger model."
                    raise ModelError(f"The task is too long for this model. {advice}") from error

    def compact(self, focus: str = "") -> Compacted | None:
        """Replace the whole conversation by a summary."""
        limit = min(transcript_budget(self.model) // 4, 12_000)
        count = len(self.transcript.entries)
        plan = self.transcript.summarised(count, limit, lambda old: self._summarise(old, focus))
        if not plan.dropped:
            return None
        self.record(plan)
        return plan

    def _shrink(self, target: int) -> bool:
        if plan := self.transcript.shrink(target, self._summarise):
            self.record(plan)
        return plan is not None

    def _summarise(self, conversation: str, focus: str = "") -> str:
        room = (self._budget or transcript_budget(self.model)) // 2
        request = Message("user", prompts.summary_request(clip(conversation, room), focus))
        with suppress(ModelError):
            summary = self._stream(prompts.SUMMARISER, [request], lambda piece: None).text
            return summary.removeprefix("DONE:").strip()
        return ""

    def _continue(self) -> Replied:
        self._prefix = self._prefix or (self.model, self.setup(self.model))
        system, examples = self._prefix[1]
        watcher = AnswerWatcher()

        def show_answer(piece: str) -> None:
            first = not watcher.started
            if text := watcher.feed(piece):
                if first and watcher.prose:
                    self.emit(Said(watcher.prose))
                self.emit(AnswerChunk(text))

        reply = self._stream(system, [*examples, *self.transcript.messages], show_answer)
        if rest := watcher.finish():
            self.emit(AnswerChunk(rest))
        return reply

    def _chunks(self, system: str, messages: Sequence[Message]) -> Generator[Chunk, None, None]:
        if isinstance(self.model, Adapter):
            self.model.prepare()
            stream = self.model.stream(system, messages)
            yield from in_background(stream, self.cancellation, self.model.abort)
        else:
            yield from self.model.stream(system, messages)

    def _stream(
        self, system: str, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> Replied:
        self.usage.check()
        self.cancellation.check()
        self.record(Requested(self.model.name))
        pieces: list[str] = []
        length, signature, used = 0, "", None
        chunks = self._chunks(system, messages)
        try:
            for chunk in chunks:
                if isinstance(chunk, Used):
                    used = chunk
                elif isinstance(chunk, Signature):
                    signature = chunk.value
                elif not isinstance(chunk, str):
                    continue
                elif (length := length + len(chunk)) > _LONGEST_REPLY:
                    raise ModelError("The model's reply does not end. Try again, or another model.")
                else:
                    pieces.append(encodable(chunk))
                    on_text(pieces[-1])
        finally:
            chunks.close()
            if used is None and pieces:
                # A server that reports no usage must not escape --max-tokens.
                sent = len(system) + self.transcript.size
                used = Used(sent // BYTES_PER_TOKEN, length // BYTES_PER_TOKEN)
            if used is not None:
                self.record(used)
        if not (text := "".join(pieces).strip()):
            raise TransientError("The model's reply was empty")
        return Replied(text, signature)
