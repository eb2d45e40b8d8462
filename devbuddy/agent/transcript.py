"""The transcript: what the model remembers, and how that is kept within its context."""

from collections.abc import Callable
from dataclasses import replace

from devbuddy.base.text import clip, headline
from devbuddy.events import Compacted, Event, Noted, Observed, Replied, Steered, TaskStarted
from devbuddy.llm import Message, Model, prompts
from devbuddy.messages import Text

Entry = TaskStarted | Replied | Observed | Noted | Steered

# Sizes are in bytes. Three to a token is low for prose, and about right for command output.
BYTES_PER_TOKEN = 3
_TRIMMED_SIZE = 400
_RECENT_ENTRIES = 2


def transcript_budget(model: Model) -> int:
    """The rest of the context is for the system instruction and the reply."""
    return model.context_tokens * BYTES_PER_TOKEN * 6 // 10


def input_budget(model: Model) -> int:
    """For a task, and again for what comes with it: piped input and attached files."""
    return min(100_000, transcript_budget(model) // 2)


def output_budget(model: Model) -> int:
    return min(16_000, transcript_budget(model) // 4)


class Transcript:
    """Built from events alone, so replaying a saved conversation gives the same one back."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.messages: list[Message] = []
        self.size = 0

    def apply(self, event: Event) -> None:
        if isinstance(event, Compacted):
            entries = self._compacted(event)
            self.entries, self.messages, self.size = [], [], 0
            for entry in entries:
                self._append(entry)
        elif isinstance(event, Entry):
            self._append(event)

    @property
    def unanswered(self) -> bool:
        """The last task stopped before the model had its say."""
        steps = (entry for entry in reversed(self.entries) if not isinstance(entry, Noted))
        return isinstance(next(steps, None), TaskStarted | Observed | Steered)

    def shrink(self, target: int, summarise: Callable[[str], str]) -> Compacted | None:
        """Plan the gentlest change that reaches `target` bytes, or None if nothing would help."""
        count = len(self.entries)
        trim = Compacted(dropped=0, trimmed=max(count - _RECENT_ENTRIES, 0))
        if self._size_after(trim) <= target:
            return trim
        cut = self._cut(target // 2)
        plan = self.summarised(cut, target // 3, summarise)
        plan = replace(plan, trimmed=max(count - cut - _RECENT_ENTRIES, 0))
        if self._size_after(plan) > target:
            plan = replace(plan, trimmed=count - cut)
        # A summary can be longer than a few short turns.
        return next((p for p in (plan, replace(plan, summary="")) if self._helps(p)), None)

    def summarised(self, cut: int, limit: int, summarise: Callable[[str], str]) -> Compacted:
        """Plan a summary of the first `cut` entries. If none can be had, an outline stands in."""
        old = self.entries[:cut]
        if all(entry is self._current_task() for entry in old):
            return Compacted(dropped=0, trimmed=0)
        turns = (_message(_trimmed(entry)) for entry in old)
        summary = summarise("\n\n".join(f"{turn.role}: {turn.text}" for turn in turns))
        return Compacted(cut, 0, clip(summary or _outline(old), max(limit, _TRIMMED_SIZE)))

    def _append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.size += _size(entry)
        message = _message(entry)
        # Models expect the roles to alternate.
        if self.messages and self.messages[-1].role == message.role:
            message = Message(message.role, self.messages.pop().parts + message.parts)
        self.messages.append(message)

    def _current_task(self) -> TaskStarted | None:
        return next((e for e in reversed(self.entries) if isinstance(e, TaskStarted)), None)

    def _cut(self, room: int) -> int:
        """How many entries must go for the rest to fit, never parting a result from its action."""
        cut = len(self.entries)
        for index in reversed(range(len(self.entries))):
            room -= _size(_trimmed(self.entries[index]))
            if room < 0 and cut < len(self.entries):
                break
            if not isinstance(self.entries[index], Observed):
                cut = index
        return cut

    def _compacted(self, plan: Compacted) -> list[Entry]:
        task = self._current_task()
        pinned = [entry for entry in self.entries[: plan.dropped] if entry is task]
        rest = self.entries[plan.dropped :]
        old, recent = rest[: plan.trimmed], rest[plan.trimmed :]
        # What came with the current task is the last thing to be trimmed.
        spared = task if recent else None
        entries = [entry if entry is spared else _trimmed(entry) for entry in pinned + old] + recent
        if plan.dropped:
            entries.insert(0, Noted(prompts.summary(plan.summary or "(left out)")))
        return entries

    def _size_after(self, plan: Compacted) -> int:
        return sum(map(_size, self._compacted(plan)))

    def _helps(self, plan: Compacted) -> bool:
        return self._size_after(plan) < self.size


def _message(entry: Entry) -> Message:
    match entry:
        case TaskStarted():
            return Message("user", prompts.task(entry.text, entry.attached))
        case Replied():
            return Message("model", [Text(entry.text, entry.signature)])
        case Observed():
            return Message("user", prompts.observation(entry.text, entry.failed))
        case Noted() | Steered():
            return Message("user", entry.text)


def _size(entry: Entry) -> int:
    return len(_message(entry).text.encode(errors="replace"))


def _trimmed(entry: Entry) -> Entry:
    def short(text: str) -> str:
        return clip(text, _TRIMMED_SIZE) if len(text.encode()) > 2 * _TRIMMED_SIZE else text

    if isinstance(entry, TaskStarted):
        return replace(entry, attached=short(entry.attached))
    if isinstance(entry, Replied | Steered) or entry.text.startswith(prompts.summary("")):
        return entry
    return replace(entry, text=short(entry.text))


def _outline(entries: list[Entry]) -> str:
    lines = []
    for entry in entries:
        if isinstance(entry, TaskStarted | Steered):
            lines.append(f"The user asked: {headline(entry.text, 200)}")
        elif isinstance(entry, Observed):
            result = "failed" if entry.failed else headline(entry.text)
            lines.append(f"- {entry.tool} {headline(entry.argument)} -> {result}")
        elif isinstance(entry, Noted):
            lines.append(entry.text.removeprefix(prompts.summary(""))[:2000])
    return "\n".join(lines)
