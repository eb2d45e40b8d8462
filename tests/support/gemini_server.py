"""A loopback stand-in for Gemini that speaks its wire format. Only the words are scripted.

For a trial by hand: python -m tests.support.gemini_server PORT 'ACT: bash ls' 'DONE: there'
"""

import json
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "test-key-4f9a27c1d08e6b35"
USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 10}


@dataclass
class Stream:
    """`pieces` are texts, raw parts (dicts), raw bytes, or threading.Events to wait for."""

    pieces: list
    finish: str | None = "STOP"
    usage: dict | None = field(default_factory=USAGE.copy)
    drop: bool = False


@dataclass
class Raw:
    status: int
    body: str
    kind: str = "application/json"


def failure(code, message="no", status="ERROR", details=()):
    error = {"code": code, "message": message, "status": status, "details": list(details)}
    return Raw(code, json.dumps({"error": error}))


class GeminiServer(ThreadingHTTPServer):
    """Each reply is a text, a Stream, a Raw, or a function of the request's body that gives one."""

    daemon_threads = True

    def __init__(self, *replies, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.replies = list(replies)
        self.requests = []
        self.seen = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.url}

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

    def told(self, request=-1):
        """The last message of a request."""
        return self.requests[request]["contents"][-1]["parts"][0]["text"]

    def everything(self):
        return json.dumps(self.requests, ensure_ascii=False)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        if self.headers.get("x-goog-api-key") != KEY:
            self._raw(failure(400, "API key not valid", details=[{"reason": "API_KEY_INVALID"}]))
        else:
            self._raw(Raw(200, json.dumps({"name": self.path.partition("v1beta/")[2]})))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, dict(self.headers)))
        self.server.requests.append(body)
        replies = self.server.replies
        reply = replies.pop(0) if replies else failure(400, "The script has no reply left")
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, Raw):
            self._raw(reply)
        else:
            self._stream(Stream([reply]) if isinstance(reply, str) else reply)

    def _raw(self, reply):
        data = reply.body.encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.kind)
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
            elif isinstance(piece, bytes):
                self._chunk(piece)
            else:
                part = piece if isinstance(piece, dict) else {"text": piece}
                self._event({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
        if reply.drop:
            self.close_connection = True
            return
        if reply.finish:
            end = {"candidates": [{"finishReason": reply.finish}], "usageMetadata": reply.usage}
            self._event(end)
        self._chunk(b"")

    def _event(self, event):
        self._chunk(f"data: {json.dumps(event)}\r\n\r\n".encode())

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


if __name__ == "__main__":
    server = GeminiServer(*sys.argv[2:], port=int(sys.argv[1]))
    print("export", *(f"{name}={value}" for name, value in server.environment.items()), flush=True)
    server.serve_forever()
