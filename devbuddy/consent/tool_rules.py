"""Rules that name a tool, and for a file tool perhaps a file or a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from devbuddy.base.paths import resolved
from devbuddy.consent.request import Deny, Request
from devbuddy.consent.rules import Rule


def denial(request: Request, rules: Iterable[Rule]) -> Deny | None:
    rule = next((r for r in rules if r.verdict == "deny" and _names(r, request)), None)
    return Deny(f"The user's rule `deny {rule.text}` forbids this.", "policy") if rule else None


def is_allowed(request: Request, rules: Iterable[Rule]) -> bool:
    """A rule never covers a likely secret, nor an edit that `auto` would ask about."""
    if not any(rule.verdict == "allow" and _names(rule, request) for rule in rules):
        return False
    from devbuddy.consent.routine import is_routine

    return is_routine(request) if request.kind == "write" else not request.secret


def _names(rule: Rule, request: Request) -> bool:
    # `mcp__SERVER` stands for all of that server's tools.
    is_server = rule.tool.count("__") == 1 and request.tool.startswith(f"{rule.tool}__")
    if not (rule.tool and (rule.tool == request.tool or is_server)):
        return False
    if request.kind not in ("read", "write"):
        return rule.verdict == "deny" or not rule.words[1:]
    tops = [resolved(request.where.root / os.path.expanduser(word)) for word in rule.words[1:]]
    # macOS opens `DATA` as `data`.
    fold = str.lower if rule.verdict == "deny" else str
    return not tops or any(Path(fold(request.text)).is_relative_to(fold(top)) for top in tops)
