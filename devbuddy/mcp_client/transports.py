"""The two ways to a server, each with a limit on what the server can send.

The SDK's own stdio transport buffers a line of any length, and does not tell why a server ended.
"""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from devbuddy.base.text import size
from devbuddy.mcp_client.launch import HttpServer
from devbuddy.mcp_client.process import ServerProcess
from devbuddy.mcp_client.replies import EndedError, ServerError

MOST_BYTES = 32_000_000
_MOST_MESSAGES, _PERIOD = 10_000, 20
_TOO_LARGE = f"sent a message of more than {size(MOST_BYTES)}"
_CHATTER = ("notifications/message", "notifications/progress")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

Streams = tuple[Any, Any]


class FloodGuard:
    """A count of what a server sends. It calls `stop` with the reason when that is too much."""

    def __init__(self, stop: Callable[[ServerError], None]) -> None:
        self.stop = stop
        self._since, self._messages, self._bytes = time.monotonic(), 0, 0

    def count(self, messages: int, byte_count: int) -> bool:
        """Whether to go on reading."""
        if (now := time.monotonic()) - self._since > _PERIOD:
            self._since, self._messages, self._bytes = now, 0, 0
        self._messages += messages
        self._bytes += byte_count
        if floods := self._messages > _MOST_MESSAGES or self._bytes > 4 * MOST_BYTES:
            self.stop(ServerError("floods its output"))
        return not floods


@asynccontextmanager
async def stdio(process: ServerProcess, guard: FloodGuard) -> AsyncIterator[Streams]:
    loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(MOST_BYTES)
    protocol = asyncio.StreamReaderProtocol(lines)
    reading, _ = await loop.connect_read_pipe(lambda: protocol, process.stdout)
    writing, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, waiting = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        try:
            while (line := await lines.readline()) and guard.count(1, len(line)):
                if message := _message(line):
                    await deliver.send(message)
        except ValueError:
            guard.stop(ServerError(_TOO_LARGE))
        except (OSError, anyio.BrokenResourceError):
            pass
        guard.stop(EndedError("closed its output"))

    async def write() -> None:
        async for item in waiting:
            text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
            if not writing.is_closing():
                writing.write(f"{text}\n".encode())

    try:
        with deliver, incoming, outgoing, waiting:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(read)
                tasks.start_soon(write)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
    finally:
        reading.close()
        if not writing.is_closing():
            writing.abort()


def _message(line: bytes) -> SessionMessage | None:
    """None for a server's logging, within the protocol or beside it."""
    with suppress(ValueError, RecursionError):
        found = json.loads(line.decode("utf-8-sig", errors="replace"))
        if isinstance(found, dict) and found.get("method") not in _CHATTER:
            return SessionMessage(jsonrpc_message_adapter.validate_python(found, by_name=False))
    return None


@asynccontextmanager
async def http(
    launch: HttpServer, guard: FloodGuard, on_status: Callable[[int], None]
) -> AsyncIterator[Streams]:
    host = _host(launch)

    async def watch(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_status(response.status_code)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        has_many = response.headers.get("content-type", "").startswith("text/event-stream")
        response.stream = _Counted(response.stream, guard, math.inf if has_many else MOST_BYTES)

    client = httpx2.AsyncClient(
        # What is compressed could not be counted.
        headers={**launch.headers, "Accept-Encoding": "identity"},
        timeout=httpx2.Timeout(20, read=None),
        trust_env=host not in _LOOPBACK,
        event_hooks={"response": [watch]},
    )
    transport = streamable_http_client(
        launch.url,
        http_client=client,
        max_sse_event_size=MOST_BYTES,
        keep_open_on_network_error=True,
    )
    async with client, transport as streams:
        yield streams


def _host(launch: HttpServer) -> str:
    """A bad value would appear in the transport's exception, so it never gets there."""
    for name, value in launch.headers.items():
        if not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ServerError(f"has a header {name} that is not one line of ASCII, or ends blank")
    with suppress(ValueError):
        parts = urlsplit(launch.url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    raise ServerError("has a `url` that is not of the form https://HOST/PATH")


class _Counted(httpx2.AsyncByteStream):
    """A response's body, which ends when the guard says so."""

    def __init__(self, stream: httpx2.AsyncByteStream, guard: FloodGuard, room: float) -> None:
        self._stream = stream
        self._room = room
        self._guard = guard

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._stream:
            self._room -= len(data)
            if self._room < 0:
                self._guard.stop(ServerError(_TOO_LARGE))
            if self._room < 0 or not self._guard.count(data.count(b"\ndata:"), len(data)):
                return
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()
