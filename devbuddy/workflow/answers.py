"""Reading the answer that ends a request: the exit that it names, or that the model gives up."""

import re
from collections.abc import Sequence

GIVE_UP = "If you cannot fix it, reply `DONE: cannot fix: <why>`, which stops the run."

_MARKUP = r"""[\s`*_"'<>\[(#-]*"""
_FIX = r"(?:\w+ )?(?:fix|repair|resolve|solve|mend)"
_CANNOT = r"(?:can ?not|can't|(?:am |'m )?(?:unable|not able) to)"
_GIVES_UP = re.compile(
    rf"^{_MARKUP}(?:DONE\W+)?(?:sorry\W+(?:but )?|unfortunately\W+)?(?:I ?)?"
    rf"(?:{_CANNOT}[ _]{_FIX}|give up|giving up)\b",
    re.IGNORECASE | re.MULTILINE,
)
_ADMITS = re.compile(
    rf"\bI ?(?:{_CANNOT}|could ?n[o']t|was(?: unable| not able|n't able) to) {_FIX}\b"
    r"|\b(?:can ?not|can't) be (?:fixed|repaired|resolved)\b",
    re.IGNORECASE,
)


def gives_up(answer: str, changed_files: bool) -> bool:
    """A line that starts by giving up does. Within a report of real work, the check decides."""
    answer = answer.replace("’", "'")
    return bool(_GIVES_UP.search(answer) or (not changed_files and _ADMITS.search(answer)))


def named_exit(answer: str, exits: Sequence[str]) -> str | None:
    """The exit that the answer starts with. Any answer takes an only exit."""
    if len(exits) == 1:
        return exits[0]
    first = re.match(r"""[\s`*"'<\[(]*([\w.-]*)""", answer)
    word = first[1] if first else ""
    return next((name for name in (word, word.rstrip(".-")) if name in exits), None)
