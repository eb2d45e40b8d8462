"""The marks that carry slots and line numbers through rendering and Markdown parsing.

They are Unicode noncharacters, which exist for such inner use, and are removed from outside text.
"""

import re

SLOT = re.compile("\ufdd0([0-9]{1,7})\ufdd1")
LINE = re.compile("\ufdd2([0-9]{1,7})\ufdd1")
# Follows the backticks or tildes of a fence that has a slot inside.
FENCE = "\ufdd3"
_ANY = re.compile("[\ufdd0-\ufdd3]")


def slot(number: int) -> str:
    return f"\ufdd0{number}\ufdd1"


def line(number: int) -> str:
    return f"\ufdd2{number}\ufdd1"


def without(text: str) -> str:
    return _ANY.sub("\ufffd", text)
