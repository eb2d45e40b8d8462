"""Signs that a small model's answer came too soon. It cannot judge its own work, so these do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from devbuddy.agent import prompts
from devbuddy.llm.hints.terms import asks_for_change, is_question, values
from devbuddy.tool import Observation

_DIGITS = re.compile("[0-9]+")
# A size may have been converted, and a fraction rounded.
_WHOLE_NUMBER = re.compile(r"(?<![0-9.])[0-9]++(?!\.[0-9]| ?(?:[KMG]i?B?|kB)\b)")


class Slip(NamedTuple):
    """One such sign, as the user is told it. With a `note`, the model gets another try."""

    notice: str
    note: str = ""
    # The task cannot have been done. Otherwise the answer may be right all the same.
    certain: bool = False


class SlipChecks:
    """A task's wording, held against what its actions have shown and changed.

    `needs_action` says that the task looks like work for a command, and not like talk.
    """

    def __init__(self, task: str = "", needs_action: bool = False) -> None:
        self._task, self._needs_action = task, needs_action
        self._unused = values(task)
        self._numbers = set(_DIGITS.findall(task))
        self._changed_files = False
        self._only_read = True
        self._last: Observation | None = None
        self._raised: set[str] = set()

    def set_task_aside(self, news: str = "") -> None:
        """Its wording no longer says what must happen."""
        self._task, self._needs_action, self._unused = "", False, []
        self._numbers.update(_DIGITS.findall(news))

    def note(self, argument: str, result: Observation) -> None:
        self._last = result
        self._changed_files |= bool(result.changed)
        self._only_read &= result.found is not None
        self._numbers |= {*_DIGITS.findall(result), *_numbers(result)}
        seen = f"{argument}\n{result}".lower().replace("\\", "")
        self._unused = [value for value in self._unused if value.lower() not in seen]

    def challenge(self, answer: str) -> Slip | None:
        """A slip to send the answer back for. Each kind counts once for a task."""
        for slip in self._slips(answer):
            if slip.note and slip.notice not in self._raised:
                self._raised.add(slip.notice)
                return slip
        return None

    def remaining(self, answer: str) -> Slip | None:
        """The gravest slip of an answer that is not sent back."""
        return next(self._slips(answer), None)

    def _slips(self, answer: str) -> Iterator[Slip]:
        if answer.rpartition("\n")[2].startswith("ACT: "):
            yield Slip("That answer ends in an action", prompts.DONE_THEN_ACT, certain=True)
        if (last := self._last) is None:
            if self._needs_action:
                yield Slip("No command was run", prompts.NOTHING_RAN)
        elif last.changed is False:
            yield Slip("The last edit changed nothing", prompts.NOTHING_CHANGED)
        elif not (last.failed or self._changed_files):
            if self._only_read and asks_for_change(self._task):
                yield Slip("No file has changed", prompts.NO_FILE_CHANGED, certain=True)
            if unseen := _numbers(answer) - self._numbers:
                yield Slip("No result shows that number", prompts.unseen_number(min(unseen)))
            if self._unused:
                yield Slip("A part of the task went unused", prompts.unused(self._unused[0]))
            if last.found in ("", "0") and is_question(self._task):
                # Asked to try again, it only sends the same command.
                yield Slip("The last command found nothing, and may be at fault")


def _numbers(text: str) -> set[str]:
    """A list's numbering does not count."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", re.sub(r"(?m)^\s*\d+[.)] ", "", text))
    return set(_WHOLE_NUMBER.findall(text))
