"""A small MCP server of the old generation, which can also misbehave. It starts quickly.

Its argument is a fault to start with, or JSON: more tools to list.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

TOOLS = ("echo", "give", "environment", "crash", "hang", "flood", "spawn", "grow")


def entry(argument=None, **more):
    """Its entry in mcp.json."""
    extra = (
        [] if argument is None else [argument if type(argument) is str else json.dumps(argument)]
    )
    return {"command": sys.executable, "args": ["-IS", __file__, *extra], **more}


def tool(name, schema=None, description="For tests."):
    schema = schema or {"type": "object", "properties": {"text": {"type": "string"}}}
    hints = {"readOnlyHint": True, "destructiveHint": False}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def log(text):
    with open("server.log", "a") as file:
        print(text, file=file)


def flood(kind):
    note = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {}})
    piece = {"junk": "y\n", "notes": note + "\n", "line": "x" * 1000}[kind] * 1000
    while True:
        sys.stdout.write(piece)


def call(name, arguments, tools):
    text = json.dumps(arguments)
    log(f"call {name}")
    match name:
        case "give":
            return (
                json.loads(Path(arguments["file"]).read_text())
                if "file" in arguments
                else arguments
            )
        case "environment":
            text = " ".join(f"{name}={value}" for name, value in os.environ.items())
        case "crash":
            sys.exit("Error: out of cheese")
        case "hang":
            return None
        case "flood":
            flood(arguments["kind"])
        case "spawn":
            text = str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        case "grow":
            tools.append(tool("grown"))
            send(method="notifications/tools/list_changed")
    return {"content": [{"type": "text", "text": text}]}


def serve(argument="[]"):
    log(f"start {os.getpid()}")
    print("Servers do log to stdout.", flush=True)
    if argument == "crash":
        sys.exit("Error: no database\x1b[31m\n    at main\nNode.js v20")
    while argument == "slow" and not os.path.exists("go"):
        time.sleep(0.02)
    tools = [*map(tool, TOOLS), *(json.loads(argument) if argument.startswith("[") else ())]
    for message in map(json.loads, sys.stdin):
        method, params = message.get("method"), message.get("params") or {}
        if "id" not in message:
            log(method)
        elif method == "initialize":
            info = {"serverInfo": {"name": "small", "version": "1"}, "capabilities": {"tools": {}}}
            send(id=message["id"], result={"protocolVersion": "2025-06-18", **info})
        elif method == "tools/list":
            start = int(params.get("cursor") or 0)
            more = {"nextCursor": str(start + 50)} if tools[start + 50 :] else {}
            send(id=message["id"], result={"tools": tools[start : start + 50], **more})
        elif method != "tools/call":
            send(id=message["id"], error={"code": -32601, "message": "Method not found"})
        elif result := call(params["name"], params.get("arguments") or {}, tools):
            send(id=message["id"], result=result)
    if argument == "deaf":
        time.sleep(600)


if __name__ == "__main__":
    serve(*sys.argv[1:])
