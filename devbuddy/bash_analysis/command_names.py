"""Where in a script bash would look a name up."""

import re
from typing import TYPE_CHECKING

from devbuddy.bash_analysis.tokens import syntax_tree

if TYPE_CHECKING:
    from tree_sitter import Node

_PLAIN = re.compile(r"[^\s/$`'\"\\=()<>|&;]+")


def command_names(source: str) -> list[tuple[int, int]]:
    """The span of each unquoted command name, in order, but for the script's own functions."""
    root = syntax_tree(source)
    pending: list[Node] = [root] if root else []
    spans, own = [], set()
    while pending:
        node = pending.pop()
        pending += node.children
        name = node.child_by_field_name("name")
        if name and node.type == "function_definition":
            own.add(source[name.start_byte : name.end_byte])
        elif name and node.type == "command":
            if name.text == b"time":
                name = name.next_sibling or name
            spans.append((name.start_byte, name.end_byte))
    words = {span: source[span[0] : span[1]] for span in spans}
    return sorted(
        span for span, word in words.items() if _PLAIN.fullmatch(word) and word not in own
    )
