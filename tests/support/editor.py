"""An editor: the ACP SDK's own client, for tests that are not asynchronous."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from queue import Queue

import acp
from acp import schema
from acp.connection import StreamDirection

from devbuddy.acp.server import serve_on
from tests.support.window import PATIENCE, eventually

NEVER = object()


class Editor:
    """`wire` has every message from the agent. `answers` are option ids, and then it allows."""

    def __init__(self):
        self.wire, self.answers, self.unanswered = [], [], Queue()
        self.valid_updates = 0
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def start(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def wait(self, work):
        return self.start(work).result(PATIENCE)

    def observe(self, event):
        if event.direction is StreamDirection.INCOMING:
            self.wire.append(event.message)

    async def session_update(self, session_id, update, **_):
        self.valid_updates += 1

    async def request_permission(self, **_):
        answer = self.answers.pop(0) if self.answers else "allow"
        if answer is NEVER:
            self.unanswered.put(True)
            await asyncio.Future()
        if isinstance(answer, Exception):
            raise answer
        if answer is None:
            return schema.RequestPermissionResponse(outcome={"outcome": "cancelled"})
        outcome = {"outcome": "selected", "optionId": answer}
        return schema.RequestPermissionResponse(outcome=outcome)

    def open(self, folder, servers=()):
        opened = self.wait(self.agent.new_session(cwd=str(folder), mcp_servers=list(servers)))
        self.id, self.modes = opened.session_id, opened.modes
        eventually(lambda: self.updates("available_commands_update", self.id))
        return self.id

    def send(self, *blocks, to=None):
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        return self.start(self.agent.prompt(session_id=to or self.id, prompt=blocks))

    def prompt(self, *blocks, to=None):
        """The stop reason. `wire` then holds only this turn."""
        self.check_updates()
        self.wire.clear()
        self.valid_updates = 0
        return self.send(*blocks, to=to).result(PATIENCE).stop_reason

    def cancel(self):
        self.wait(self.agent.cancel(session_id=self.id))

    def set_mode(self, mode):
        self.wait(self.agent.set_session_mode(session_id=self.id, mode_id=mode))

    def check_updates(self):
        """The SDK passes on only those that fit the protocol's schema."""
        eventually(lambda: self.valid_updates == len(self._params("session/update")))

    def updates(self, kind, session=None):
        return [
            sent["update"]
            for sent in self._params("session/update")
            if sent["update"]["sessionUpdate"].startswith(kind)
            and session in (None, sent["sessionId"])
        ]

    @property
    def asked(self):
        return self._params("session/request_permission")

    @property
    def said(self):
        return "".join(chunk["content"]["text"] for chunk in self.updates("agent_message_chunk"))

    @property
    def calls(self):
        """Each tool call, as it stands after its updates."""
        calls = {}
        for update in self.updates("tool_call"):
            assert (update["toolCallId"] in calls) == (update["sessionUpdate"] != "tool_call")
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())

    def _params(self, method):
        return [message["params"] for message in self.wire if message.get("method") == method]


def texts(call):
    return "\n".join(
        item["content"].get("text", "") for item in call["content"] if "content" in item
    )


def diffs(call):
    found = (item for item in call["content"] if item["type"] == "diff")
    return [(item["path"], item.get("oldText"), item["newText"]) for item in found]


@contextmanager
def connected(**flags):
    """The real server, on a thread of this process: that spares each test a start."""
    editor, (ours, theirs) = Editor(), socket.socketpair()
    server = threading.Thread(target=asyncio.run, args=[serve_on(theirs, flags)], daemon=True)
    server.start()

    async def connect():
        reader, writer = await asyncio.open_connection(sock=ours)
        editor.agent = acp.connect_to_agent(editor, writer, reader, observers=[editor.observe])
        await editor.agent.initialize(protocol_version=1)

    editor.wait(connect())
    try:
        yield editor
        editor.check_updates()
    finally:
        ours.shutdown(socket.SHUT_WR)
        server.join(PATIENCE)
        editor.wait(editor.agent.close())
        editor.loop.call_soon_threadsafe(editor.loop.stop)
    assert not server.is_alive()
