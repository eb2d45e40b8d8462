"""SEARCH/REPLACE blocks: each must match exactly once, or the model is told how to do better."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from devbuddy.base.diffs import lines
from devbuddy.base.errors import UserError
from devbuddy.masking.placeholders import has_placeholder

FORM = "<<<<<<< SEARCH\nthe old lines\n=======\nthe new lines\n>>>>>>> REPLACE"
_OPENING = re.compile(r"\s*(<{5,}) *SEARCH\s*", re.IGNORECASE)
_CLOSING = re.compile(r"\s*(>{5,}) *REPLACE\s*", re.IGNORECASE)
_DIVIDER = re.compile(r"(={5,})\s*")
_HINT_LINES = 12


class Block(NamedTuple):
    search: str
    replace: str


def parse_blocks(body: str) -> list[Block]:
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


def apply_blocks(text: str, blocks: list[Block], *, may_quote: bool) -> str:
    """`may_quote` says whether an error may show lines of the file."""
    for number, block in enumerate(blocks, 1):
        try:
            text = _apply(text, block, may_quote)
        except UserError as error:
            where = f"Block {number} of {len(blocks)}: " if len(blocks) > 1 else ""
            raise UserError(f"Nothing was changed. {where}{error}") from error
    return text


def _malformed(problem: str) -> UserError:
    return UserError(f"{problem}. Put blocks of this form in one fence:\n{FORM}")


def _divide(inside: list[str], width: int) -> Block:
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
    return Block("".join(inside[: dividers[0]]), "".join(inside[dividers[0] + 1 :]))


def _apply(text: str, block: Block, may_quote: bool) -> str:
    search, replace = block
    if not search:
        if text:
            raise UserError("SEARCH is empty. Put in it the lines next to the new text.")
        return replace
    # Whole lines come first, so that `x = 1` is not confused with `max = 10`.
    ended = text if text.endswith("\n") else text + "\n"
    if places := _places("\n" + ended, "\n" + search):
        result = _replace_one(ended, places, search, replace)
        return result if text.endswith("\n") else result.removesuffix("\n")
    search, replace = search.removesuffix("\n"), replace.removesuffix("\n")
    if search and (places := _places(text, search)):
        return _replace_one(text, places, search, replace)
    raise UserError(f"The SEARCH text is not in the file. {_advice(text, block, may_quote)}")


def _places(text: str, part: str) -> list[int]:
    """The first few places of `part`, overlapping ones too."""
    places: list[int] = []
    while len(places) < 6 and (place := text.find(part, places[-1] + 1 if places else 0)) >= 0:
        places.append(place)
    return places


def _replace_one(text: str, places: list[int], search: str, replace: str) -> str:
    if len(places) > 1:
        numbers = ", ".join(str(text.count("\n", 0, place) + 1) for place in places[:5])
        raise UserError(
            f"The SEARCH text is in the file more than once (at lines {numbers}"
            f"{' and more' * (len(places) > 5)}). Add lines around it to make it unique."
        )
    return text[: places[0]] + replace + text[places[0] + len(search) :]


def _advice(text: str, block: Block, may_quote: bool) -> str:
    if has_placeholder(block.search):
        return "It holds a masked secret, which never matches. Pick text next to the secret."
    again = "Read the file, and copy the lines exactly."
    if not may_quote:
        return again
    have, want = lines(text), lines(block.search)
    start = _nearest([line.strip() for line in have], [line.strip() for line in want])
    if start is None:
        return again
    near = have[start : start + min(len(want), _HINT_LINES)]
    spaces_only = "".join(near).split() == "".join(want[: len(near)]).split()
    difference = "differ only in white space" if spaces_only else "are the nearest"
    return f"These lines, from line {start + 1}, {difference}. Copy them exactly:\n{''.join(near)}"


def _nearest(have: list[str], want: list[str]) -> int | None:
    """Where the wanted lines seem to start, going by the longest run or the likeliest line."""
    run = SequenceMatcher(lambda line: not line, have, want[:50]).find_longest_match()
    if any(want[run.b : run.b + run.size]):
        return max(run.a - run.b, 0)
    anchor = max(want, key=len)
    matcher = SequenceMatcher(None, b=anchor[:200])
    best, found = 0.6, None
    for number, line in enumerate(have[:5000]):
        matcher.set_seq1(line[:200])
        if matcher.quick_ratio() > best and (ratio := matcher.ratio()) > best:
            best, found = ratio, max(number - want.index(anchor), 0)
    return found if anchor else None
