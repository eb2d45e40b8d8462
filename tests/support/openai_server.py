"""A scripted Chat Completions server on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    """A `length` larger than the body's makes a dropped connection."""

    body: bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    length: int | None = None


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: dict | None


def as_json(value, status=200, **headers):
    return Response(json.dumps(value).encode(), status, headers)


def stream(*events, end=b"data: [DONE]\n\n"):
    lines = (f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode() for event in events)
    return Response(b"".join(lines) + end, headers={"Content-Type": "text/event-stream"})


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def says(*pieces, finish="stop"):
    usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": len(pieces)}}
    return stream(*(delta(content=piece) for piece in pieces), delta(finish), usage)


@contextmanager
def serving(respond):
    """Yield a server that has `.url` and `.seen`, and answers with `respond(seen)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            server.seen.append(Seen(self.command, self.path, headers, json.loads(sent or "null")))
            response = respond(server.seen[-1])
            with suppress(ConnectionError):
                self.send_response(response.status)
                self.send_header("Content-Length", response.length or len(response.body))
                for name, value in response.headers.items():
                    self.send_header(name.replace("_", "-"), value)
                self.end_headers()
                self.wfile.write(response.body)

        def do_GET(self):
            self.do_POST()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def scripted(*responses):
    left = list(responses)
    return serving(lambda seen: left.pop(0))
