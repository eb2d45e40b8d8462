"""One scripted model for every agent: `steps` commands, then an answer, in each one's protocol."""

import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ANSWER = "All finished."
_PIECE = 40

Json = dict[str, Any]


class Server(ThreadingHTTPServer):
    """A model with no latency. `{step}` in its `command` stands for the step's number."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.command = "ls"
        self.script(0)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, steps: int, answer: str = ANSWER) -> None:
        self.steps, self.answer = steps, answer
        self.arrivals: list[float] = []
        self.sizes: list[int] = []
        self.last_request = b""

    def handle_error(self, request: Any, address: Any) -> None:
        """An agent that is ended in mid-request is no fault."""


def proof(step: int) -> str:
    """What a step prints last. No command holds it, so in a request it shows that the step ran."""
    return f"step-{step}-ran"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments: Any) -> None:
        pass

    def do_POST(self) -> None:
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        # A request with no tools asks for a summary, and is no step.
        if is_step := body.rfind(b'"tools"') >= 0:
            server.arrivals.append(time.perf_counter())
            server.sizes.append(len(body))
            server.last_request = body
        step, command = len(server.arrivals), None
        if is_step and step <= server.steps:
            command = f"{server.command.replace('{step}', str(step))}; echo step-$(({step}))-ran"
        if self.path.endswith("/responses"):
            is_codex = "codex" in self.headers.get("User-Agent", "")
            tool = ("exec_command", "cmd") if is_codex else ("bash", "command")
            events = _responses(step, *tool, command, server.answer)
        else:
            events = _gemini(command, server.answer)
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


def _pieces(text: str) -> list[str]:
    return [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)]


def _gemini(command: str | None, answer: str) -> Iterator[Json]:
    parts: list[Json] = [{"text": piece} for piece in _pieces(answer)]
    if command:
        parts = [{"functionCall": {"name": "bash", "args": {"command": command}}}]
    for part in parts:
        candidate: Json = {"content": {"role": "model", "parts": [part]}}
        event: Json = {"candidates": [candidate]}
        if part is parts[-1]:
            candidate["finishReason"] = "STOP"
            event["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 10}
        yield event


def _responses(
    step: int, tool: str, argument: str, command: str | None, answer: str
) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": f"resp_{step}"}}
    item: Json
    if command:
        item = {"type": "function_call", "id": f"fc_{step}", "call_id": f"call_{step}"}
        item |= {"name": tool, "arguments": json.dumps({argument: command})}
    else:
        item = {"type": "message", "id": f"msg_{step}", "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "item": item}
        for piece in _pieces(answer):
            yield {"type": "response.output_text.delta", "delta": piece}
        item = item | {"content": [{"type": "output_text", "text": answer}]}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    yield {"type": "response.completed", "response": {"id": f"resp_{step}", "usage": usage}}
