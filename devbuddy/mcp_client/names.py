"""The names that a model and the user's rules know tools by: `mcp__SERVER__TOOL`."""

import re
import zlib
from collections.abc import Iterable

_LONGEST = 64
_LONGEST_SERVER = 28


def prefix(server: str) -> str:
    """It has no second `__`, so that a rule for one server never covers another's tools."""
    safe = re.sub(r"[^A-Za-z0-9-]+", "_", server).strip("_")
    if not 0 < len(safe) <= _LONGEST_SERVER:
        safe = _shortened(safe, server, _LONGEST_SERVER)
    return f"mcp__{safe}__"


def tool_names(server: str, tools: Iterable[str]) -> dict[str, str]:
    """For each tool, a name of its own that every provider takes."""
    start = prefix(server)
    room, names = _LONGEST - len(start), dict[str, str]()
    spelt = {tool: re.sub(r"[^A-Za-z0-9_-]", "_", tool) for tool in tools}
    taken = {safe for tool, safe in spelt.items() if safe == tool}
    for tool, safe in spelt.items():
        if len(safe) > room or (safe != tool and safe in taken):
            safe = _shortened(safe, tool, room)
        taken.add(safe)
        names[tool] = start + safe
    return names


def _shortened(safe: str, whole: str, room: int) -> str:
    return f"{safe[: room - 9]}-{zlib.crc32(whole.encode(errors='replace')):08x}"
