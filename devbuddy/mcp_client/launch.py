"""How a server is reached. Every value is final: no variable is expanded in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class StdioServer:
    """A program that speaks MCP on stdin and stdout. `cwd` starts from the project's root."""

    name: str
    command: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""


@dataclass(frozen=True)
class HttpServer:
    """An address that speaks MCP over streamable HTTP."""

    name: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)


McpServer = StdioServer | HttpServer
