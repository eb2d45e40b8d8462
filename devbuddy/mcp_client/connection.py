"""One conversation with a server, through the SDK, on an event loop of its own."""

import asyncio
import base64
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from pydantic import ValidationError

from devbuddy import __version__
from devbuddy.base.text import headline
from devbuddy.mcp_client import transports
from devbuddy.mcp_client.launch import HttpServer
from devbuddy.mcp_client.process import ServerProcess
from devbuddy.mcp_client.replies import Definition, ExpiredError, Reply, ServerError

START_SECONDS = 60
_MOST_TOOLS = 2000

# With no handler of its own, the SDK's complaints about a server would land on the screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """A connection to one server.

    `run` blocks its thread until the connection ends. `call` and `stop` are for any other.
    `on_tools` gets the protocol's version and the tools, at the start and whenever they change.
    """

    def __init__(
        self, way: HttpServer | ServerProcess, on_tools: Callable[[str, list[Definition]], None]
    ) -> None:
        self._way = way
        self._on_tools = on_tools
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda loop, context: None)
        self._stopped, self._changed = asyncio.Event(), asyncio.Event()
        self._reason: ServerError | None = None
        self._status = 0
        self._client: Client | None = None

    def run(self) -> None:
        """Raises ServerError, unless it was stopped with no reason."""
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._run())
        if self._reason:
            raise self._reason

    def stop(self, reason: ServerError | None = None) -> None:
        with suppress(RuntimeError):  # It has ended already.
            self._loop.call_soon_threadsafe(self._end, reason)

    def call(self, name: str, arguments: Mapping[str, Any]) -> Future[Reply]:
        """The future raises ServerError, or is cancelled if the connection ends.

        Cancelling it tells the server.
        """
        call = self._call(name, dict(arguments))
        try:
            return asyncio.run_coroutine_threadsafe(call, self._loop)
        except RuntimeError:
            call.close()
            raise ServerError("has ended") from None

    def _end(self, reason: ServerError | None) -> None:
        if not self._stopped.is_set():
            self._reason = reason
            self._stopped.set()

    async def _run(self) -> None:
        scope = anyio.CancelScope()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._serve, scope)
            await self._stopped.wait()
            # An HTTP server that is up gets a moment to hear the goodbye.
            is_polite = self._client and not self._reason and isinstance(self._way, HttpServer)
            scope.deadline = anyio.current_time() + (1 if is_polite else 0)

    async def _serve(self, scope: anyio.CancelScope) -> None:
        late = ServerError(f"did not answer in {START_SECONDS} s")
        timer = self._loop.call_later(START_SECONDS, self._end, late)
        try:
            with scope:
                async with self._new_client() as client, anyio.create_task_group() as tasks:
                    tools = await self._list(client)
                    timer.cancel()
                    self._client = client
                    self._on_tools(client.protocol_version, tools)
                    tasks.start_soon(self._follow_changes, client)
                    tasks.start_soon(self._subscribe, client)
                    await self._stopped.wait()
                    tasks.cancel_scope.cancel()
        except Exception as error:
            self._end(self._explained(error))

    def _new_client(self) -> Client:
        guard = transports.FloodGuard(self._end)
        return Client(
            transports.http(self._way, guard, lambda status: setattr(self, "_status", status))
            if isinstance(self._way, HttpServer)
            else transports.stdio(self._way, guard),
            client_info=types.Implementation(name="devbuddy", version=__version__),
            message_handler=self._hear,
            # The call has had its effect by then, so the model should see whatever came of it.
            validate_tool_results=False,
            cache=None,
        )

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _subscribe(self, client: Client) -> None:
        """A server of the new generation tells of changes only when it is asked to."""
        offer = client.server_capabilities.tools
        if offer and offer.list_changed and client.session.discover_result:
            with suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._changed.set()

    async def _follow_changes(self, client: Client) -> None:
        while await self._changed.wait():
            self._changed.clear()
            with suppress(MCPError, ValidationError), anyio.move_on_after(START_SECONDS):
                self._on_tools(client.protocol_version, await self._list(client))
            await anyio.sleep(0.2)

    async def _list(self, client: Client) -> list[Definition]:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(_MOST_TOOLS if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > _MOST_TOOLS:
                raise ServerError(f"lists more than {_MOST_TOOLS:,} tools")
            if not (cursor := page.next_cursor):
                break
        return [Definition(t.name, t.description or t.title or "", t.input_schema) for t in tools]

    async def _call(self, name: str, arguments: dict[str, Any]) -> Reply:
        assert self._client
        try:
            return _reply(await self._client.call_tool(name, arguments))
        except Exception as error:
            if self._stopped.is_set():
                raise asyncio.CancelledError from error
            raise self._explained(error) from error

    def _explained(self, error: BaseException) -> ServerError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ServerError):
            return error
        if isinstance(error, SessionNotFoundError):
            return ExpiredError("had forgotten this connection")
        if isinstance(cause := error.__cause__ or error, httpx2.HTTPError):
            return ServerError(f"cannot be reached ({headline(str(cause) or 'no answer', 200)})")
        if self._status in (401, 403):
            return ServerError(f"refuses access (HTTP {self._status}; a token goes in `headers`)")
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            return ServerError(f"does not keep to the protocol ({headline(problem, 200)})")
        status = f"HTTP {self._status}: " if self._status >= 400 else ""
        return ServerError(f"gave an error ({status}{str(error) or type(error).__name__})")


def _reply(result: types.CallToolResult) -> Reply:
    parts = [part for block in result.content for part in _parts(block)]
    texts = [part for part in parts if isinstance(part, str)]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    images = [part for part in parts if isinstance(part, bytes)]
    return Reply("\n".join(texts), images, bool(result.is_error))


def _parts(block: object) -> Iterator[str | bytes]:
    match block:
        case types.TextContent():
            yield block.text
        case types.ImageContent():
            yield _decoded(block.data)
        case types.ResourceLink():
            yield f"[a link to {block.uri}: {block.description or block.name}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            yield f"[{resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            is_image = (resource.mime_type or "").startswith("image/")
            yield _decoded(resource.blob) if is_image else f"[binary data of {resource.uri}]"
        case _:
            yield f"[{getattr(block, 'type', 'other')} content, which is left out]"


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        return b""
