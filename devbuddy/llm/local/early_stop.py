"""Stopping a small model early: each needless line costs seconds."""

from collections.abc import Iterable, Iterator

from devbuddy.llm import Chunk, CutOffError, protocol

_ECHO_SIZE, _ECHOES = 120, 4
# In characters. It was told to put one sentence first, and a script in a fenced block.
_LONGEST_PROSE, _LONGEST_ACT_LINE = 400, 500
_QUOTING = ("<<", "'", '"')


def stopped_early(
    chunks: Iterable[Chunk], native: bool = False, brief: bool = False
) -> Iterator[Chunk]:
    """End a reply once the rest cannot change its action, and refuse one that goes in circles.

    A reply that must be `brief` is also refused once it is slow to come to the point.
    """
    text = ""
    for chunk in chunks:
        yield chunk
        if isinstance(chunk, str):
            text += chunk
            if not native and action_is_settled(text):
                return
            if len(text) > _ECHO_SIZE and text.count(text[-_ECHO_SIZE:]) >= _ECHOES:
                raise CutOffError("The model kept repeating itself. Reword the task.")
            if brief and _rambles(text):
                raise CutOffError("The model's reply ran on. Reword the task.")


def _rambles(reply: str) -> bool:
    for line in reply.split("\n"):
        if word := protocol.marker_word(line):
            return word != "DONE" and len(line) > _LONGEST_ACT_LINE
    return len(reply) > _LONGEST_PROSE


def action_is_settled(reply: str) -> bool:
    # A leading fence may turn out to wrap the reply, or to hold a quotation.
    if reply.lstrip().startswith(("```", "~~~")):
        return False
    try:
        act = protocol.parse(reply)
    except protocol.MalformedError:
        return False
    if not isinstance(act, protocol.Act) or act.kept not in reply:
        return False
    after = reply.partition(act.kept)[2].strip()
    if not after or after[0] in "`~":
        return False
    # What looks like a block's end may be a fence inside a file's text: only the rest can tell.
    fenced = "```" in act.kept or "~~~" in act.kept
    return not fenced or (act.tool == "bash" and not any(mark in act.argument for mark in _QUOTING))
