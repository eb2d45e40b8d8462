"""One of an editor's sessions, and the thread that it works on."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar

from acp import Client, RequestError, schema

from devbuddy.acp import errors
from devbuddy.acp.channel import Channel
from devbuddy.acp.commands import Commands
from devbuddy.acp.frontend import EditorFrontend
from devbuddy.acp.prompt import Block, read_prompt
from devbuddy.base.cancellation import Cancelled
from devbuddy.base.errors import UserError, describe
from devbuddy.commands import setup
from devbuddy.commands.consent import MODES
from devbuddy.commands.conversation import resume
from devbuddy.events import Notice, Status
from devbuddy.mcp_client import McpServer
from devbuddy.session.session import Session
from devbuddy.session.wiring import open_session
from devbuddy.ui.screen import Screen

T = TypeVar("T")

_STOP_REASONS: dict[Status, schema.StopReason] = {
    "interrupted": "cancelled",
    "limit": "max_turn_requests",
    "budget": "max_tokens",
}


class EditorSession:
    """A session behind the protocol. Its public methods are for the event loop."""

    _session: Session
    _commands: Commands

    def __init__(self, client: Client, session_id: str, folder: Path) -> None:
        self.id = session_id
        self.is_open = False
        self._folder = folder
        self._channel = Channel(client, session_id)
        self._frontend = EditorFrontend(self._channel, folder)
        self._thread = ThreadPoolExecutor(1, f"session {session_id}")
        self._stack = ExitStack()
        self._one_turn = asyncio.Lock()
        self._cancels = 0
        self._prepared = False
        self._mode_shown = ""

    async def open(
        self, flags: Mapping[str, Any], servers: Sequence[McpServer], saved: Path | None
    ) -> schema.SessionModeState:
        """With `saved`, that conversation is replayed and goes on."""
        await self._work(lambda: self._open(flags, servers, saved))
        self.is_open, self._mode_shown = True, self._session.gate.mode
        modes = [
            schema.SessionMode(id=mode, name=mode.capitalize(), description=meaning)
            for mode, meaning in MODES.items()
        ]
        return schema.SessionModeState(current_mode_id=self._mode_shown, available_modes=modes)

    async def announce_commands(self) -> None:
        await self._work(lambda: self._channel.send(self._commands.listed()))

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        """One that comes while another runs waits for it. A cancel ends all that came before it."""
        cancels = self._cancels
        async with self._one_turn:
            if cancels != self._cancels:
                return "cancelled"
            # Opened here, so that a cancel counts even before the thread has begun.
            with self._session.cancellation.scope():
                turn = self._work(lambda: self._turn(blocks))
                try:
                    await asyncio.wait([turn])
                except asyncio.CancelledError:
                    self._session.cancel()
                    await asyncio.wait([turn])
            if cancels != self._cancels:
                # The protocol wants this answer, whatever error the cancel has caused.
                turn.exception()
                return "cancelled"
            return turn.result()

    def cancel(self) -> None:
        self._cancels += 1
        self._frontend.cancellation.cancel()

    def set_mode(self, wanted: str) -> None:
        mode = next((mode for mode in MODES if mode == wanted), None)
        if mode is None:
            raise errors.bad_request(f"There is no mode {wanted}. Use one of: {', '.join(MODES)}.")
        self._session.gate.mode = self._mode_shown = mode

    async def close(self) -> None:
        """End the task, the shell, its jobs and the MCP servers."""
        self.is_open = False
        self._channel.close()
        self.cancel()
        closing = self._work(self._stack.close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(closing)

    def _work(self, job: Callable[[], T]) -> asyncio.Future[T]:
        def guarded() -> T:
            try:
                return job()
            except (Exception, Cancelled) as error:
                raise errors.for_editor(error, self._channel.masked) from None

        return asyncio.wrap_future(self._thread.submit(guarded))

    def _open(
        self, flags: Mapping[str, Any], servers: Sequence[McpServer], saved: Path | None
    ) -> None:
        opening = open_session(flags, self._frontend, self._folder, mcp_servers=servers)
        self._session = session = self._stack.enter_context(opening)
        errors.require_model(session.agent.model)
        self._frontend.cancellation = session.cancellation
        # The turn ends there, as a client that approves everything would never let it.
        session.agent.on_step_limit = lambda reason: False
        self._commands = Commands(session, self._frontend)
        if saved:
            resume(session, Screen(StringIO()), saved)
            self._frontend.view.replay(session.conversation.events)
        else:
            session.conversation.next_id = self.id

    def _turn(self, blocks: Sequence[Block]) -> schema.StopReason:
        try:
            with self._frontend.turn():
                self._handle(blocks)
        except Cancelled:
            return "cancelled"
        finally:
            self._show_mode()
        end = self._frontend.end
        if end and end.status in ("failed", "unusable"):
            raise RequestError(errors.FAILED, end.reason)
        return _STOP_REASONS.get(end.status, "end_turn") if end else "end_turn"

    def _handle(self, blocks: Sequence[Block]) -> None:
        session = self._session
        session.cancellation.check()
        if not self._prepared:
            setup.prepare(session.agent.model, self._frontend.screen)
            self._prepared = True
        try:
            self._commands.handle(*read_prompt(blocks, session))
        except (UserError, OSError) as error:
            problem = describe(error) if isinstance(error, OSError) else str(error)
            self._frontend.emit(Notice(problem, "error"))

    def _show_mode(self) -> None:
        if (mode := self._session.gate.mode) != self._mode_shown:
            self._mode_shown = mode
            self._channel.send(
                schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=mode)
            )
