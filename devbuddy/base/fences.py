"""Markdown's code fences. A marker or a tag inside one is a quotation."""

import re

FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}|~{3,})(?P<info>[^`]*)")


def fence_after(line: str, inside: str) -> str:
    """The marks of the fence that is open after `line`, given those of the one open before."""
    if not (fence := FENCE.fullmatch(line)):
        return inside
    closes = inside and fence["marks"].startswith(inside) and not fence["info"].strip()
    return "" if closes else inside or fence["marks"]
