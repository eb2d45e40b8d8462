"""Noticing when a task goes in circles, or claims more than its last step showed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devbuddy.agent import prompts
from devbuddy.base.text import headline
from devbuddy.events import Observed

WARN_AT, STOP_AT = 2, 4

# Only saves a request: an answer that follows a failure is flagged on the screen whatever it says.
_ADMISSION = re.compile(
    r"\b(?<!\d )(?<!none )(?<!nothing )(?<!longer )(?:fail(?:ed|s|ing)?|timed out)\b"
    r"|\b(?:could ?n[o']t|can ?not|can't|unable|does ?n[o']t exist|not found|no such)\b"
    r"|не удал[оа]сь|не найден|не существует|失败|无法|不存在|找不到",
    re.IGNORECASE,
)
_SUCCESS = re.compile(r"\b(?:succe\w+|pass\w*|fixed|now)\b|успешно|成功", re.IGNORECASE)
_DIGITS = re.compile("[0-9]+")


class Slip(NamedTuple):
    """A sign that a small model's answer came too soon, as the user and the model are told it."""

    notice: str
    note: str


class ProgressChecks:
    """What one task has tried so far."""

    def __init__(self, task: str = "") -> None:
        self._changed_files = False
        self._last_edit_was_idle = False
        self._numbers = set(_DIGITS.findall(task))
        self._slipped: set[str] = set()
        self._seen: set[int] = set()
        self._repeats: Counter[int] = Counter()
        self._last: Observed | None = None
        self._command: Observed | None = None
        self._challenged = False

    def count(self, results: Sequence[Observed]) -> int:
        """How often one of a reply's actions has had its result, with nothing new in between."""
        for result in results:
            self._last = result
            self._numbers |= {*_DIGITS.findall(result.text), *_numbers(result.text)}
            self._command = result if result.tool == "bash" else self._command
            self._challenged = self._challenged and result.failed
        keys = {
            hash((result.tool, result.argument, result.text, result.images)) for result in results
        }
        if not keys <= self._seen:
            self._seen |= keys
            self._repeats.clear()
        self._repeats.update(keys)
        return max(self._repeats[key] for key in keys)

    def note_change(self, changed: bool | None) -> None:
        """As `Observation.changed`."""
        self._changed_files |= bool(changed)
        self._last_edit_was_idle = changed is False

    @property
    def doubt(self) -> str:
        """An edit after a failed test does not make it pass, so the last command counts too."""
        step = next((step for step in (self._last, self._command) if step and step.failed), None)
        if not step:
            return ""
        noun = "command" if step.tool == "bash" else "action"
        result = headline(step.text.partition("\n")[0])
        return f"The last {noun} failed ({result})"

    def should_challenge(self, answer: str) -> bool:
        """Once for a run of failures, unless the answer owns up to them.

        A model that makes native calls has read its results, and is spared the request.
        """
        owns_up = _ADMISSION.search(answer) and not _SUCCESS.search(answer)
        if (
            not (self._last and self._last.failed)
            or self._last.call_id
            or self._challenged
            or owns_up
        ):
            return False
        self._challenged = True
        return True

    def slip(self, answer: str) -> Slip | None:
        """Each kind counts once for a task, as the answer may be right all the same."""
        slip = next((s for s in self._slips(answer) if s.notice not in self._slipped), None)
        if slip:
            self._slipped.add(slip.notice)
        return slip

    def _slips(self, answer: str) -> Iterator[Slip]:
        if answer.rpartition("\n")[2].startswith("ACT: "):
            yield Slip("That answer ends in an action", prompts.DONE_THEN_ACT)
        if self._last_edit_was_idle:
            yield Slip("The last edit changed nothing", prompts.NOTHING_CHANGED)
        only_looked = self._last and not (self._last.failed or self._changed_files)
        if only_looked and (unseen := _numbers(answer) - self._numbers):
            yield Slip("No result shows that number", prompts.unseen_number(min(unseen)))


def _numbers(text: str) -> set[str]:
    """Whole ones only, as a fraction may be rounded. A list's numbering does not count."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", re.sub(r"(?m)^\s*\d+[.)] ", "", text))
    return set(re.findall(r"(?<![0-9.])[0-9]+(?!\.?[0-9])", text))
