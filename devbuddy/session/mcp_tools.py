"""Which MCP tools the model is told of: all if they are few, and else those that it loads."""

import json
import re
from collections.abc import Mapping, Sequence

from devbuddy.base.text import counted, size
from devbuddy.events import Notice
from devbuddy.llm import Model
from devbuddy.llm.adapter import Adapter
from devbuddy.mcp_client import names
from devbuddy.mcp_client.replies import Definition
from devbuddy.mcp_client.server import Server
from devbuddy.tool import Arguments, Observation, Tool, schema, text_field
from devbuddy.tools_mcp import Calling, McpTool

# What definitions, or else names, may add to every request.
_ROOM = 10_000
_LARGEST_SCHEMA = 50_000
_MOST_FOUND = 5
# OpenAI takes 128 tools at most, and a model chooses worse long before that.
_MOST_DECLARED = 60
_PURPOSE = (
    "Load the definitions of MCP tools, so that you can call them. "
    "A tool's whole name is its line's prefix, and then one of that line's words."
)


class McpTools:
    """A session's MCP tools.

    `current` holds the tools of the servers that were ready at the last `refresh`.
    """

    def __init__(self, calling: Calling) -> None:
        self.servers = calling.servers
        self._calling = calling
        self._made: dict[Server, tuple[Sequence[Definition], list[McpTool]]] = {}
        self._loaded: list[str] = []
        self.current: dict[str, Tool] = {}

    def wait(self, model: Model) -> None:
        """Give the servers a moment to start."""
        servers = self.servers
        if isinstance(model, Adapter) and any(s.state == "starting" for s in servers.all):
            # Its packages first: two threads that import one package can each get half of it.
            model.warm_up()
        servers.wait(self._calling.cancellation)
        servers.tell_of_trouble()

    def refresh(self) -> Mapping[str, Tool]:
        self._made = {server: self._tools_of(server) for server in self.servers.all}
        tools = {tool.name: tool for _, made in self._made.values() for tool in made}
        self.current = dict(tools)
        if tools:
            room = min(_ROOM, self._calling.limit() // 2)
            needed = sum(len(json.dumps(tool.usage)) for tool in tools.values())
            are_few = needed <= room and len(tools) <= _MOST_DECLARED
            for name, tool in tools.items():
                tool.declared = are_few or name in self._loaded
            if not are_few:
                self.current["load_tools"] = LoadTool(tools, self._loaded, room, self._calling)
        return self.current

    def _tools_of(self, server: Server) -> tuple[Sequence[Definition], list[McpTool]]:
        definitions = server.tools
        if (made := self._made.get(server)) and made[0] is definitions:
            return made
        named, tools = names.tool_names(server.name, (d.name for d in definitions)), []
        for definition in definitions:
            if problem := _schema_problem(definition):
                server.note_error(f"has a tool, {definition.name}, whose schema {problem}")
                notice = f"The MCP server {server.name} {server.error}. That tool is left out."
                self._calling.emit(Notice(notice, "warning"))
            else:
                tools.append(McpTool(named[definition.name], server, definition, self._calling))
        return definitions, tools


class LoadTool(Tool):
    """A tool that lists others by name, and adds those that the model wants to `loaded`."""

    parameters = schema({"query": text_field("Tools' names with spaces between, or keywords.")})

    def __init__(
        self, tools: Mapping[str, McpTool], loaded: list[str], room: int, calling: Calling
    ) -> None:
        self._tools, self._loaded, self._emit = tools, loaded, calling.emit
        self.description = f"{_PURPOSE}\n{_listing(tools, room)}"
        self.usage = f"load_tools NAMES or KEYWORDS: {self.description}"

    def run(self, arguments: Arguments) -> Observation:
        words = re.findall(r"[\w-]+", arguments["query"])
        found = self._named(words)[:_MOST_DECLARED] or self._about(words)[:_MOST_FOUND]
        if not found:
            return Observation("No tool fits that. Give a name from the list.", failed=True)
        self._loaded[:] = [*(n for n in self._loaded if n not in found), *found][-_MOST_DECLARED:]
        self._emit(Notice(f"Loaded {', '.join(found)}"))
        return Observation(f"You now have the definitions of: {', '.join(found)}")

    def _named(self, words: Sequence[str]) -> list[str]:
        """A plain word among keywords may happen to be a tool's short name."""
        short = {name: name.split("__", 2)[2] for name in self._tools}
        all_short = set(words) <= {*short, *short.values()}
        return [name for name in short if name in words or (all_short and short[name] in words)]

    def _about(self, words: Sequence[str]) -> list[str]:
        parts = {part for word in words for part in re.split("[_-]", word.lower())} - {"", "mcp"}
        scores = {
            name: sum(3 * (p in name.lower()) + (p in tool.description.lower()) for p in parts)
            for name, tool in self._tools.items()
        }
        return sorted(filter(scores.get, scores), key=lambda name: -scores[name])


def _listing(tools: Mapping[str, McpTool], room: int) -> str:
    """A line for each server. Small servers leave their room to large ones."""
    groups: dict[str, list[str]] = {}
    for name, tool in tools.items():
        prefix = names.prefix(tool.server.name)
        groups.setdefault(prefix, []).append(name.removeprefix(prefix))
    lines = {}
    for done, prefix in enumerate(sorted(groups, key=lambda prefix: len(groups[prefix]))):
        line, share = " ".join(groups[prefix]), max(room // (len(groups) - done), 0)
        if len(line) > share:
            kept = line[:share].split(" ")[:-1]
            more = counted(len(groups[prefix]) - len(kept), "more tool")
            line = f"{' '.join(kept)} (and {more}: find them by keywords)"
        lines[prefix] = f"  {prefix}: {line}"
        room -= len(lines[prefix])
    return "\n".join(lines[prefix] for prefix in groups)


def _schema_problem(definition: Definition) -> str:
    """Only what no request could be made of. A provider may still refuse more."""
    found = definition.schema
    if len(json.dumps(found)) > _LARGEST_SCHEMA:
        return f"is larger than {size(_LARGEST_SCHEMA)}"
    branches = [found.get(keyword) or [] for keyword in ("allOf", "anyOf", "oneOf")]
    if not all(isinstance(listed, list) for listed in branches):
        return "has alternatives that are not a list"
    parts = [found, *(part for listed in branches for part in listed if isinstance(part, dict))]
    if not all(isinstance(part.get("properties") or {}, dict) for part in parts):
        return "has properties that are not an object"
    return "is nested too deeply" if _is_deeper(found, 60) else ""


def _is_deeper(value: object, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(not levels or _is_deeper(item, levels - 1) for item in inner)
