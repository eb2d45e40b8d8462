"""A model's reply -> Act | Done."""

import re
from dataclasses import dataclass

from devbuddy.tool import MalformedError as MalformedError

_MARKER = re.compile(
    r"\s*(?:#+ )?(?P<open>[*_`]{0,2})(?P<word>ACT|DONE|@@@execute)"
    r"(?:(?P<closed>(?P=open)\s?[:：]|[:：](?P=open))|[:：])(?P<rest>.*)"
)
_FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}|~{3,})(?P<info>[^`]*)")
_FENCE_AFTER_TEXT = re.compile(r"(?P<text>[^`]*)\s(?P<fence>`{3,}\w*)")
_INVENTED_RESULT = re.compile(r"\W*(observation|output|result)\b.{0,20}[:：]", re.IGNORECASE)
# Sentences and made-up results seldom start as a line of a script does.
_MORE_SCRIPT = re.compile(r"(?!exit( code| status)?:? \d)(\s+\S|[a-z|&$./~-]|[A-Z_]+=)")
_SHELLS = ("", "bash", "sh", "shell", "zsh", "text")


@dataclass(frozen=True)
class Act:
    """`kept` is the reply up to the action's end: what follows it was made up."""

    tool: str
    argument: str
    prose: str = ""
    unasked: bool = False
    kept: str = ""


@dataclass(frozen=True)
class Done:
    answer: str
    prose: str = ""
    kept: str = ""


def parse_strict(reply: str) -> Act | Done:
    """The one-line protocol of `run_agent`."""
    text = reply.strip()
    if text.startswith("DONE:"):
        return Done(text.removeprefix("DONE:").strip(), kept=text)
    if text.startswith("ACT:"):
        line = text.removeprefix("ACT:").strip().partition("\n")[0]
        return Act(*_split_word(line), kept=text)
    raise ValueError(f"The reply starts with neither ACT: nor DONE: {reply}")


def parse(reply: str) -> Act | Done:
    """The chat's protocol: optional prose, then one action or the answer."""
    lines = _without_thinking(reply.replace("\r\n", "\n")).strip().split("\n")
    found = _first_marker(lines)
    if not found and len(lines) > 2 and _FENCE.fullmatch(lines[0]) and _FENCE.fullmatch(lines[-1]):
        lines = lines[1:-1]
        found = _first_marker(lines)
    if not found:
        raise MalformedError("it has neither an ACT: line nor a DONE: line")
    at, marker = found
    prose = "\n".join(lines[:at]).strip()
    unclosed = "" if marker["closed"] else marker["open"]
    rest = marker["rest"].strip()
    if marker["word"] == "DONE":
        answer = "\n".join([unclosed + marker["rest"].lstrip(), *lines[at + 1 :]]).strip()
        if not answer:
            raise MalformedError("DONE: has no answer after it")
        return Done(answer, prose, "\n".join(lines))
    rest = rest.removesuffix(unclosed)
    if joined := _FENCE_AFTER_TEXT.fullmatch(rest):
        rest = joined["text"].strip()
        lines[at : at + 1] = [f"{marker['word']}: {rest}", joined["fence"]]
    block = _block(lines, at + 1)
    kept = "\n".join(lines[: block.end if block else at + 1])
    if marker["word"] != "ACT":
        if not block:
            raise MalformedError("@@@execute must be followed by a fenced bash block")
        return Act(*_action("bash", block), prose, rest.lower() == "yes", kept)
    tool, argument = _action(rest, block)
    following = "".join(lines[at + 1 : at + 2])
    if tool == "bash" and not block and _MORE_SCRIPT.match(following) and not _is_new(following):
        raise MalformedError("the command seems to go on; several lines need a fenced block")
    return Act(tool, argument, prose, kept=kept)


class AnswerWatcher:
    """Picks the answer out of a reply that is still arriving."""

    def __init__(self) -> None:
        self.prose = ""
        self.started = False
        self._pieces: list[str] = []
        self._recent = ""

    def feed(self, piece: str) -> str:
        """Take the next piece of the reply, and return the answer's new text."""
        if self.started:
            return piece
        self._pieces.append(piece)
        self._recent = self._recent[-32:] + piece
        if "DONE" not in self._recent:
            return ""
        reply = "".join(self._pieces)
        done = _as_done(reply)
        # A lone `*` may yet close the marker's bold, and a leading fence may yet wrap the reply.
        if not done or not done.answer.strip("*_`") or not reply.rstrip().endswith(done.answer):
            return ""
        self.started, self.prose = True, done.prose
        return done.answer + reply[len(reply.rstrip()) :]

    def finish(self) -> str:
        """The answer, if it showed only once the reply was whole."""
        done = None if self.started else _as_done("".join(self._pieces))
        return done.answer if done else ""


def _as_done(reply: str) -> Done | None:
    try:
        step = parse(reply)
    except MalformedError:
        return None
    return step if isinstance(step, Done) else None


@dataclass(frozen=True)
class _Block:
    language: str
    body: str
    end: int


def _split_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    return word, rest.strip()


def _without_thinking(reply: str) -> str:
    if not reply.lstrip().startswith("<think>"):
        return reply
    _, closed, rest = reply.partition("</think>")
    if not closed:
        raise MalformedError("the <think> block is not closed")
    return rest


def _first_marker(lines: list[str]) -> tuple[int, re.Match[str]] | None:
    """A marker inside a fence is a quotation."""
    inside = ""
    for number, line in enumerate(lines):
        if fence := _FENCE.fullmatch(line):
            if not inside:
                inside = fence["marks"]
            elif fence["marks"].startswith(inside) and not fence["info"].strip():
                inside = ""
        elif not inside and (marker := _MARKER.fullmatch(line)):
            return number, marker
    return None


def _is_new(line: str) -> bool:
    """The line begins another step, or a made-up result."""
    return bool(_MARKER.fullmatch(line) or _INVENTED_RESULT.match(line))


def _action(line: str, block: _Block | None) -> tuple[str, str]:
    tool, argument = _split_word(line)
    tool = tool.strip("`*:")
    if not tool:
        raise MalformedError("ACT: names no tool")
    if quoted := re.fullmatch("`([^`]+)`", argument):
        argument = quoted[1]
    if not block:
        return tool, argument
    if tool != "bash":
        return tool, f"{argument}\n{block.body}"
    if block.language not in _SHELLS:
        raise MalformedError("the fenced block is not bash; use a heredoc for other languages")
    if argument not in ("", block.body.strip()):
        raise MalformedError("a command goes on the ACT line or in a fenced block, not in both")
    return tool, block.body.strip("\n")


def _block(lines: list[str], start: int) -> _Block | None:
    """The fenced block that comes next, if one does: all of it, or an error."""
    while start < len(lines) and not lines[start].strip():
        start += 1
    opening = _FENCE.fullmatch(lines[start]) if start < len(lines) else None
    if not opening:
        return None
    end = _closing_line(lines, start, opening)
    for line in lines[end + 1 :]:
        if _is_new(line):
            break
        if _rival(line, opening):
            raise MalformedError(
                "it is unclear where the fenced block ends; "
                "send one block, with an outer fence longer than any inside it"
            )
    body = "".join(line.removeprefix(opening["indent"]) + "\n" for line in lines[start + 1 : end])
    return _Block(opening["info"].strip().lower(), body, end + 1)


def _closing_line(lines: list[str], start: int, opening: re.Match[str]) -> int:
    depth = 1
    for number in range(start + 1, len(lines)):
        if fence := _rival(lines[number], opening):
            # A fence that names a language can only open a block.
            depth += 1 if fence["info"].strip() else -1
            if depth == 0:
                return number
    raise MalformedError("the fenced block is not closed")


def _rival(line: str, opening: re.Match[str]) -> re.Match[str] | None:
    """A fence that could be taken for the end of the block that `opening` began."""
    fence = _FENCE.fullmatch(line)
    if not fence or len(fence["indent"]) > len(opening["indent"]) + 3:
        return None
    return fence if fence["marks"].startswith(opening["marks"]) else None
