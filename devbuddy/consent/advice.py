"""What to tell someone whose run needed a yes and had no terminal to get it from."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from devbuddy.base import paths
from devbuddy.base.text import exact
from devbuddy.consent.judgement import Judgement
from devbuddy.consent.request import TRYING_MODES, Mode, Request
from devbuddy.consent.routine import is_routine
from devbuddy.consent.rules import Rule

_START = "There is no terminal to ask on. Run it in one"
_AUTO = "--approve auto, for changes in the project that can be undone"


def advice(request: Request, found: Judgement | None, mode: Mode, offer: Sequence[Rule]) -> str:
    """Name the narrowest mode and rule that would have let the request through."""
    if doubt := request.doubt or (found and found.doubt):
        return f"{_START}: this asks in every mode. {doubt}"
    # The two flags cannot be given together.
    instead = "" if mode == "ask" else f" in place of --approve {mode}"
    if request.kind == "script":
        return f"{_START}, or pass --yes{instead}."
    if found and found.runs_unasked("safe") and not request.review:
        return f"{_START}, or pass --approve safe, which runs commands that only read."
    ways = [_START]
    if rules := _rules(request, mode, offer):
        ways.append("type " + " and ".join(f"`/rules allow {exact(text)}`" for text in rules))
        ways[-1] += " in the chat once"
    if mode != "auto" and _auto_would_do(request, found):
        return f"{', or '.join(ways)}, or pass {_AUTO}. --yes{instead} approves everything."
    # Only a trial can tell what an unknown program does.
    may_do = found and request.can_try and not (request.review or found.reading.beyond_files)
    if mode != "auto" and may_do:
        ways.append("try --approve auto, which will do if it only changes the project")
    return f"{', or '.join(ways)}, or pass --yes{instead}, which approves everything."


def _auto_would_do(request: Request, found: Judgement | None) -> bool:
    if found and request.review:
        return found.applies_unasked("auto")
    return bool(found or request.kind == "write") and is_routine(request)


def _rules(request: Request, mode: Mode, offer: Sequence[Rule]) -> list[str]:
    """The rules that can be typed and would be enough in this mode."""
    if request.kind == "read":
        path = shlex.quote(paths.shorten(Path(request.text)))
        return [f"{request.tool} {path}"] if request.tool and not request.secret else []
    if request.kind == "write":
        return [request.tool] if request.tool and is_routine(request) else []
    # No rule spares a command its trial.
    if request.kind == "command" and mode in TRYING_MODES:
        return []
    return [] if any(rule.folder for rule in offer) else [rule.text for rule in offer]
