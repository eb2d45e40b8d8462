"""Rules that name a tool, and for a file tool perhaps a file or a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from devbuddy.base.paths import resolved
from devbuddy.consent.request import Deny, Request
from devbuddy.consent.rules import Rule

_WRITERS = ("write_file", "edit_file")


def denial(request: Request, rules: Iterable[Rule]) -> Deny | None:
    rule = next((r for r in rules if r.verdict == "deny" and _names(r, request)), None)
    return Deny(f"The user's rule `deny {rule.text}` forbids this.", "policy") if rule else None


def doubt(request: Request, rules: Iterable[Rule]) -> str:
    """Why a command is asked about: it is known to write where a rule denies edits."""
    calls = request.reading.calls if request.reading else ()
    gone = [path for call in calls for path in (*call.wiped, *(start for start, _ in call.moved))]
    for rule in rules:
        if not (rule.verdict == "deny" and rule.tool in _WRITERS and rule.words[1:]):
            continue
        # A folder that is deleted or moved takes along what it holds.
        above = {
            str(folder).lower() for top in _tops(rule, request) for folder in Path(top).parents
        }
        if any(str(path).lower() in above for path in gone) or any(
            _reaches(rule, request, resolved(path)) for path in request.effects.written
        ):
            return f"This changes files that your rule `deny {rule.text}` protects."
    return ""


def is_allowed(request: Request, rules: Iterable[Rule]) -> bool:
    """A rule never covers a likely secret, nor an edit that `auto` would ask about."""
    if not any(rule.verdict == "allow" and _names(rule, request) for rule in rules):
        return False
    from devbuddy.consent.routine import is_routine

    return is_routine(request) if request.kind == "write" else not request.secret


def _names(rule: Rule, request: Request) -> bool:
    # `mcp__SERVER` stands for all of that server's tools.
    is_server = rule.tool.count("__") == 1 and request.tool.startswith(f"{rule.tool}__")
    # Who denies one way to change a file means the other too.
    is_twin = rule.verdict == "deny" and rule.tool in _WRITERS and request.tool in _WRITERS
    if not (rule.tool and (rule.tool == request.tool or is_server or is_twin)):
        return False
    if request.kind not in ("read", "write"):
        return rule.verdict == "deny" or not rule.words[1:]
    return _reaches(rule, request, request.text)


def _tops(rule: Rule, request: Request) -> list[str]:
    return [resolved(request.where.root / os.path.expanduser(word)) for word in rule.words[1:]]


def _reaches(rule: Rule, request: Request, path: str) -> bool:
    tops = _tops(rule, request)
    # macOS opens `DATA` as `data`.
    fold = str.lower if rule.verdict == "deny" else str
    return not tops or any(Path(fold(path)).is_relative_to(fold(top)) for top in tops)
