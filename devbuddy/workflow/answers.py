"""Reading the answer that ends a request: the exit that it names, or that the model gives up."""

import re
from collections.abc import Sequence

from devbuddy.events import TaskEnded

GIVE_UP = "If you cannot fix it, reply `DONE: cannot fix: <why>`, which stops the run."

_MARKUP = r"""[\s`*"'<>\[(#]*(?:- [`*]*)?"""
_FIX = r"(?:\w+ )?(?:fix|repair|resolve|solve|mend)"
_CANNOT = r"(?:can ?not|can't|(?:am |'m )?(?:unable|not able) to)"
_GIVES_UP = re.compile(
    rf"^{_MARKUP}(?:DONE\W+)?(?:sorry\W+(?:but )?|unfortunately\W+)?(?:I ?)?"
    rf"(?:{_CANNOT}[ _]{_FIX}|give up|giving up)\b",
    re.IGNORECASE,
)
_ADMITS = re.compile(
    rf"\bI ?(?:{_CANNOT}|could ?n[o']t|was(?: unable| not able|n't able) to) {_FIX}\b"
    r"|\b(?:can ?not|can't) be (?:fixed|repaired|resolved)\b",
    re.IGNORECASE,
)
_WENT_ON = re.compile(r"\b(?:so|but) I\b|\binstead\b")
# `DONE: name` anywhere, or a line such as `Next step: name`, with any Markdown around it.
_MARKED = re.compile(
    rf"(?:\bDONE|^{_MARKUP}(?i:done|exit|next(?: step| state)?|go ?to))[*_`]*:{_MARKUP}([\w.-]+)",
    re.MULTILINE,
)


def gives_up(end: TaskEnded, changed_files: bool) -> bool:
    """A line that starts by giving up does. Within a report of real work, the check decides."""
    answer, conclusion = (text.replace("’", "'") for text in (end.answer, end.conclusion))
    lines = [line for line in conclusion.split("\n") if _GIVES_UP.match(line)]
    if changed_files:
        return any(not _WENT_ON.search(line) for line in lines)
    return bool(lines or _ADMITS.search(answer))


def named_exit(end: TaskEnded, exits: Sequence[str]) -> str | None:
    """The one exit that the answer names. Any answer takes an only exit, and none is guessed."""
    if len(exits) == 1:
        return exits[0]
    first = re.match(rf"{_MARKUP}([\w.-]*)", end.conclusion)
    alone = re.fullmatch(r"\W*([\w.-]+)\W*", end.conclusion.strip().rpartition("\n")[2])
    named = {_exit(found[1], exits) for found in (first, alone) if found}
    for word in _MARKED.findall(end.answer):
        named.add(_exit(word, exits) or _exit(word.lower(), exits))
    named.discard(None)
    return named.pop() if len(named) == 1 else None


def _exit(word: str, exits: Sequence[str]) -> str | None:
    return next((name for name in (word, word.rstrip("._-")) if name in exits), None)
