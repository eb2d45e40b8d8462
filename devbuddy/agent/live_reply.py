"""Showing a reply while it arrives, before it is known whether it is the answer."""

from devbuddy.agent.protocols import Protocol, Step
from devbuddy.events import AnswerChunk, Emit, Said, TextChunk
from devbuddy.llm.answer_watcher import AnswerWatcher


class LiveReply:
    """One reply's text, as events.

    With native calls, any text may be the answer, so it goes out at once as `TextChunk`s. The
    `AnswerChunk` or `Said` that settles what it was is then marked as repeated.
    """

    def __init__(self, emit: Emit, protocol: Protocol) -> None:
        self._emit = emit
        self._eager = protocol.native
        self._watcher = AnswerWatcher(protocol.text_actions, loosely=protocol.native)
        self._shown: list[str] = []
        self._answer: list[str] = []
        self._held = ""

    def feed(self, piece: str) -> None:
        answer = self._watcher.feed(piece.replace("\r", ""))
        self._held += self._watcher.take_prose()
        # Blank lines wait, as a marker may follow them.
        if self._eager and not self._answer and (prose := self._held.rstrip()):
            self._held = self._held[len(prose) :]
            self._shown.append(prose if self._shown else prose.lstrip())
            self._emit(TextChunk(self._shown[-1]))
        if answer and not self._answer:
            self._settle_as_answer()
            prose = self._held.strip()
            answer = f"{prose}\n\n{answer}" if prose or self._shown else answer
        if answer:
            self._answer.append(answer)
            self._emit(AnswerChunk(answer))

    def finish_answer(self, step: Step) -> None:
        if not self._answer and step.text.startswith("".join(self._shown)):
            self._settle_as_answer()
        sent = "".join(self._answer or self._shown).rstrip()
        # If it does not fit, what was shown has turned out to be reasoning.
        rest = step.text[len(sent) :] if step.text.startswith(sent) else f"\n\n{step.text}"
        if rest:
            self._emit(AnswerChunk(rest))

    def finish_explanation(self, step: Step) -> Said:
        shown = "".join(self._answer or self._shown)
        repeated = bool(shown) and step.text.startswith(shown.rstrip())
        if repeated and (rest := step.text[len(shown) :]):
            self._emit(TextChunk(rest))
        return Said(step.text, repeated)

    def _settle_as_answer(self) -> None:
        if self._shown:
            self._answer.append("".join(self._shown))
            self._emit(AnswerChunk(self._answer[0], repeated=True))
