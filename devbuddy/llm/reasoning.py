"""Taking a model's reasoning out of its reply. Some servers leave it in, between tags."""

import re

from devbuddy.tool import MalformedError

_NAMES = "think|thinking|thought|reasoning"
OPENER = re.compile(rf"[ \t]*(?:<(?:{_NAMES})>|\[THINK\])", re.IGNORECASE)
CLOSER = re.compile(rf"</(?:{_NAMES})>|\[/THINK\]", re.IGNORECASE)

_FENCE = re.compile(r" *(`{3,}|~{3,})([^`]*)")


def without_reasoning(reply: str) -> str:
    """A chat template may write the opening tag itself, so a lone closing one ends reasoning too.

    A tag in a fenced block, in quotes or in the middle of a sentence is only text.
    """
    if reply.lstrip().startswith("DONE:"):
        return reply
    kept: list[str] = []
    fence, inside = "", False
    for line in reply.split("\n"):
        if not fence and not inside and OPENER.match(line):
            inside = True
        closers = [] if fence else list(CLOSER.finditer(line))
        if closer := next((c for c in closers if inside or _stands_alone(c)), None):
            kept = kept if inside else []
            line, inside = line[closer.end() :], False
        if inside:
            continue
        if marks := _FENCE.fullmatch(line):
            closes = fence and marks[1].startswith(fence) and not marks[2].strip()
            fence = "" if closes else fence or marks[1]
        kept.append(line)
    if inside:
        raise MalformedError("the <think> block is not closed")
    return "\n".join(kept)


def _stands_alone(tag: re.Match[str]) -> bool:
    before, after = tag.string[: tag.start()], tag.string[tag.end() :]
    if not after.strip() or not before.strip() or re.match(r"\W*(ACT|DONE|execute)\b", after):
        return True
    quoted = any(before.count(mark) % 2 and mark in after for mark in "`'\"")
    return not quoted and not before[-1].isspace()
