"""One scripted model for every agent: `steps` commands, then an answer, in each one's protocol."""

import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ANSWER = "All finished."
_PIECE = 40


class Server(ThreadingHTTPServer):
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
        self.last_request = ""

    def handle_error(self, request: Any, address: Any) -> None:
        """An agent that is ended in mid-request is no fault."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments: Any) -> None:
        pass

    def do_POST(self) -> None:
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if "generatecontent" in self.path.lower() or "completions" in self.path:
            server.arrivals.append(time.perf_counter())
            server.sizes.append(len(body.encode()))
            server.last_request = body
        step = len(server.arrivals)
        # The shell works out the number, so finding it in a request proves that the command ran.
        command = f"{server.command}; echo $((7000 + {step}))" if step <= server.steps else None
        if "completions" in self.path:
            events = list(_openai(json.loads(body), command, server.answer))
        else:
            events = list(_gemini("run_shell_command" in body, command, server.answer))
        streams = "alt=sse" in self.path or json.loads(body).get("stream")
        text = "".join(f"data: {event}\n\n" for event in events) if streams else events[0]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


def _gemini(has_tools: bool, command: str | None, answer: str) -> Iterator[str]:
    parts: list[dict[str, Any]]
    if command and has_tools:
        parts = [{"functionCall": {"name": "run_shell_command", "args": {"command": command}}}]
    else:
        text = f"ACT: bash {command}" if command else answer if has_tools else f"DONE: {answer}"
        parts = [{"text": text[at : at + _PIECE]} for at in range(0, len(text), _PIECE)]
    for part in parts:
        candidate: dict[str, Any] = {"content": {"role": "model", "parts": [part]}}
        event: dict[str, Any] = {"candidates": [candidate]}
        if part is parts[-1]:
            candidate["finishReason"] = "STOP"
            event["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 10}
        yield json.dumps(event)


def _openai(request: dict[str, Any], command: str | None, answer: str) -> Iterator[str]:
    name = request["tools"][0]["function"]["name"] if request.get("tools") else ""
    if name == "bash":  # mini-swe-agent ends with a command too
        command = command or "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    message: dict[str, Any] = {"role": "assistant", "content": None if command else answer}
    if command:
        arguments = json.dumps({"command" if name == "bash" else "shell_command": command})
        function = {"name": name, "arguments": arguments}
        call = {"index": 0, "id": f"call{time.monotonic_ns()}", "type": "function"}
        message["tool_calls"] = [call | {"function": function}]
    finish = {"index": 0, "finish_reason": "tool_calls" if command else "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    head = {"id": "1", "created": 0, "model": request["model"]}
    if request.get("stream"):
        yield json.dumps(head | {"choices": [{"index": 0, "delta": message}]})
        yield json.dumps(head | {"choices": [finish | {"delta": {}}]})
        yield "[DONE]"
    else:
        yield json.dumps(head | {"choices": [finish | {"message": message}], "usage": usage})
