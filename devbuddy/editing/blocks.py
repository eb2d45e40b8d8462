"""SEARCH/REPLACE blocks: edits as the text protocol writes them."""

import re
from collections.abc import Sequence

from devbuddy.base.diffs import lines
from devbuddy.base.errors import UserError
from devbuddy.editing.edits import Edit

FORM = "<<<<<<< SEARCH\nthe old lines\n=======\nthe new lines\n>>>>>>> REPLACE"
_OPENING = re.compile(r"\s*(<{5,}) *SEARCH\s*", re.IGNORECASE)
_CLOSING = re.compile(r"\s*(>{5,}) *REPLACE\s*", re.IGNORECASE)
_DIVIDER = re.compile(r"(={5,})\s*")


def parse_blocks(body: str) -> list[Edit]:
    """Marks longer than seven characters let a block hold lines that look like marks."""
    blocks = []
    inside: list[str] = []
    width = 0
    for line in lines(body):
        opening, closing = _OPENING.fullmatch(line), _CLOSING.fullmatch(line)
        if not width:
            if closing or _DIVIDER.fullmatch(line):
                raise _malformed("A block has no `<<<<<<< SEARCH` line")
            width, inside = len(opening[1]) if opening else 0, []
        elif closing and (width <= 7 or len(closing[1]) > 7):
            blocks.append(_divide(inside, width))
            width = 0
        elif opening and len(opening[1]) == width:
            break
        else:
            inside.append(line)
    if width:
        raise _malformed("A block has no `>>>>>>> REPLACE` line")
    if not blocks:
        raise _malformed("There is no block")
    return blocks


def format_blocks(edits: Sequence[Edit]) -> str:
    """Edits as blocks, with marks that are longer than any in their text."""
    blocks = []
    for old, new, *_ in edits:
        marks = re.findall(r"^\s*(<{5,}|={5,}|>{5,})", f"{old}\n{new}", re.MULTILINE)
        width = max(map(len, marks), default=3) + 4
        old, new = (text + "\n" * (text[-1:] not in ("", "\n")) for text in (old, new))
        blocks.append(f"{'<' * width} SEARCH\n{old}{'=' * width}\n{new}{'>' * width} REPLACE\n")
    return "".join(blocks)


def _malformed(problem: str) -> UserError:
    return UserError(f"{problem}. Put blocks of this form in one fence:\n{FORM}")


def _divide(inside: list[str], width: int) -> Edit:
    marks = {
        n: len(found[1]) for n, line in enumerate(inside) if (found := _DIVIDER.fullmatch(line))
    }
    dividers = [n for n in marks if marks[n] == width] or list(marks)
    if not dividers:
        raise _malformed("A block has no `=======` line")
    if len(dividers) > 1:
        raise UserError(
            f"A block has more than one line of `=`. Make its own three marks {width + 4} "
            "characters long, so that they differ from the text."
        )
    place = dividers[0]
    return Edit("".join(inside[:place]), "".join(inside[place + 1 :]), divider=inside[place])
