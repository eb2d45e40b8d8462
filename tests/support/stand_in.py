"""What the stand-ins for hosted models share. Each refuses what its service is known to refuse."""

import json
import re
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex

from tests.support.replies import Calls

KEY = "test-key-4f9a27c1d08e6b35"


@dataclass
class Raw:
    status: int
    body: str
    kind: str = "application/json"
    headers: dict = field(default_factory=dict)


@dataclass
class Events:
    """A stream of bytes, and of threading.Events to wait for. `drop` breaks it off at its end."""

    pieces: Iterable
    drop: bool = False


class RefusedError(Exception):
    """The service would refuse this request. `reply` is its answer, if that is not a 400."""

    def __init__(self, message, reply=None):
        super().__init__(message)
        self.reply = reply


def require(condition, message):
    if not condition:
        raise RefusedError(message)


def require_name(name, where):
    valid = isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
    require(valid, f"{where}: {name!r} does not match the pattern '^[a-zA-Z0-9_-]+$'")


def require_schema(schema, where):
    require(schema.get("type") == "object", f"{where}: the schema must have the type 'object'")
    combined = {"oneOf", "anyOf", "allOf"} & set(schema)
    require(not combined, f"{where}: oneOf, allOf and anyOf are not supported at the top level")


def new_id(prefix):
    return f"{prefix}_{token_hex(8)}"


def event(data, named=False):
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def fragments(arguments):
    """Arguments as a stream has them: JSON text, split with no regard to its tokens."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    step = max(len(text) // 3, 1)
    return [text[start : start + step] for start in range(0, len(text), step)]


class StandIn(ThreadingHTTPServer):
    """A hosted model on loopback, of which only the words are scripted.

    A reply is a text, `Calls`, `Raw`, `Events`, or a function of the request's body that gives
    one. A refused request takes no reply from the script, and its reason goes to `rejected`.
    `environment` and `model` lead devbuddy here. Clear `takes_tools` or `takes_images` to have
    the model refuse those.
    """

    daemon_threads = True
    takes_tools = True
    takes_images = True

    def __init__(self, *replies, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.replies = list(replies)
        self.requests = []
        self.seen = []
        self.rejected = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)

    def say(self, *replies):
        self.replies += replies

    def everything(self):
        return json.dumps(self.requests, ensure_ascii=False)

    def declared(self, request=-1):
        """The names of the tools that a request declared."""
        raise NotImplementedError

    def results(self, request=-1):
        """The texts of the tool results that follow a request's last model turn."""
        raise NotImplementedError

    def told(self, request=-1):
        """All the text that follows a request's last model turn, results included."""
        raise NotImplementedError

    def answer(self, path, headers, body):
        self.requests.append(body)
        try:
            self.validate(path, headers, body)
        except (RefusedError, LookupError, TypeError) as error:
            reason = str(error) if isinstance(error, RefusedError) else f"Bad request: {error!r}"
            self.rejected.append(reason)
            return getattr(error, "reply", None) or self.failure(400, reason)
        if not self.replies:
            return self.failure(400, "The script has no reply left")
        reply = self.replies.pop(0)
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, Raw | Events):
            return reply
        return self.render(Calls(text=reply) if isinstance(reply, str) else reply, path, body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        self._raw(self.server.look_up(self.path, self.headers))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, dict(self.headers)))
        reply = self.server.answer(self.path, self.headers, body)
        if isinstance(reply, Raw):
            self._raw(reply)
        else:
            self._stream(reply)

    def _raw(self, reply):
        data = reply.body.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": reply.kind, **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, reply):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in reply.pieces:
            if isinstance(piece, threading.Event):
                piece.wait(120)
            else:
                self._chunk(piece)
        if reply.drop:
            self.close_connection = True
        else:
            self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
