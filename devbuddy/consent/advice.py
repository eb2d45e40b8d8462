"""What to tell someone whose run needed a yes and had no terminal to get it from."""

from devbuddy.consent.judgement import Judgement
from devbuddy.consent.request import Mode, Request
from devbuddy.consent.routine import is_routine

_START = "There is no terminal to ask on. Run it in one"
_AUTO = "--approve auto, for changes in the project that can be undone"


def advice(request: Request, found: Judgement | None, mode: Mode) -> str:
    """Name the narrowest mode that would have let the request through."""
    if request.doubt or (found and found.doubt):
        return f"{_START}: this asks in every mode."
    if found and found.runs_unasked("safe") and not request.review:
        return f"{_START}, or pass --approve safe, which runs commands that only read."
    if found and request.review:
        is_enough = found.applies_unasked("auto")
    else:
        is_enough = bool(found or request.kind == "write") and is_routine(request)
    # Only a trial can tell what an unknown program does.
    may_do = found and request.can_try and not (request.review or found.reading.beyond_files)
    if mode != "auto" and (is_enough or may_do):
        return f"{_START}, or pass {_AUTO}. --yes approves everything."
    return f"{_START}, or pass --yes, which approves everything."
