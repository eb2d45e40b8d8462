"""Telling a line of a settings file from a line of code, by its shape and its neighbours.

`password = swordfish` could be either.
"""

import re

# What grep, `cat -n`, a diff or a comment puts before a line.
_PREFIX = r"\ufeff?(?:[\w./-]*[./][\w.-]*:)?(?: *\d+[:\t-])?[+-]?(?:[#;] ?)?"
_SECTION = r'\[[\w .:/"@*-]{1,80}\]'
_IN_A_SECTION = r"[#;].*|[\w.-]*|(?!self\.)[\w .-]+=.*|[\w.-]+: .*"
_NEARBY = 3000
_MOST_LINES = 40


def indentation(lead: str) -> str | None:
    """The blanks before a name that starts its line, given all the text before the name."""
    found = re.fullmatch(_PREFIX + r"([ \t]*)", lead.rpartition("\n")[2])
    return found[1] if found else None


def is_in_section(text: str, position: int) -> bool:
    """Whether only settings stand between an INI file's `[section]` and this line."""
    for line in text[max(position - _NEARBY, 0) : position].split("\n")[-2:-_MOST_LINES:-1]:
        line = re.sub(_PREFIX, "", line[:200], count=1).strip() if line[:1] not in "#;" else ""
        if re.fullmatch(_SECTION, line):
            return True
        if not re.fullmatch(_IN_A_SECTION, line):
            break
    return False


def is_variable(word: str, text: str, position: int) -> bool:
    """Whether code near `position` sets, imports or passes on a variable of this name."""
    nearby = text[max(position - _NEARBY, 0) : position + _NEARBY]
    name = re.escape(word)
    used = rf"(?<![\w.]){name}(?: ?[=,)\[(]|: [A-Za-z]| in )|(?:import|as|class|,) {name}\b"
    return bool(re.search(used, nearby))
