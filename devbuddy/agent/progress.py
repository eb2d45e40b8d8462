"""Noticing when a task goes in circles, or claims more than its last step showed."""

import re
from collections import Counter
from collections.abc import Sequence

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


class ProgressChecks:
    """What one task has tried so far."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._repeats: Counter[int] = Counter()
        self._last: Observed | None = None
        self._command: Observed | None = None
        self._challenged = False

    def count(self, results: Sequence[Observed]) -> int:
        """How often one of a reply's actions has had its result, with nothing new in between."""
        for result in results:
            self._last = result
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
