"""Servers that others wrote. .ci/run installs them, and names their folder in MCP_SERVERS."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from devbuddy.events import Notice, Observed
from tests.support.replies import Calls
from tests.support.window import eventually

FOLDER = Path(os.environ.get("MCP_SERVERS", ""))
pytestmark = pytest.mark.skipif("MCP_SERVERS" not in os.environ, reason="needs $MCP_SERVERS")


def node(name):
    return str(FOLDER / "node_modules/.bin" / f"mcp-server-{name}")


def python(name):
    return str(FOLDER / "py/bin" / f"mcp-server-{name}")


def test_four_servers_of_both_generations(gemini, open_session, configure, repository):
    (repository / ".env").write_text("SHOP_DB=kq0sb3mxzq81hd72\n")
    configure(
        files={"command": node("filesystem"), "args": ["."]},
        everything={"command": node("everything")},
        git={"command": python("git")},
        time={"command": python("time")},
    )
    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    calls = [
        ("mcp__files__write_file", {"path": str(repository / "a.txt"), "content": "two\n"}),
        ("mcp__git__git_diff_unstaged", {"repo_path": str(repository)}),
        ("mcp__time__convert_time", zones),
        ("mcp__everything__get-tiny-image", {}),
        ("mcp__everything__get-env", {}),
        ("mcp__files__read_text_file", {"path": str(repository / ".env")}),
        ("mcp__time__convert_time", {}),
    ]
    load = "load_tools", {"query": " ".join(name for name, _ in calls)}
    gemini.say(Calls(load), Calls(*calls), "ok")
    session = open_session()
    assert session.run_task("go").status == "done"
    _, _, diff, time, image, environment, secret, wrong = session.frontend.seen(Observed)
    assert "-one\n+two" in diff.text and "T21:00:00+09:00" in time.text and len(image.images) == 1
    assert "PATH" in environment.text and "API_KEY" not in environment.text
    assert secret.text.startswith("SHOP_DB=[masked-secret") and wrong.failed
    assert [server.protocol[:4] for server in session.mcp.servers.all] == [
        "2025",
        "2025",
        "2026",
        "2026",
    ]
    assert {name for name, _ in calls} <= set(gemini.declared()) and gemini.rejected == []
    assert [notice for notice in session.frontend.seen(Notice) if notice.level != "info"] == []


def test_an_old_server_over_http(open_session, configure):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    environment = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen([node("everything"), "streamableHttp"], env=environment) as server:
        try:
            eventually(is_up)
            configure(web={"type": "http", "url": f"http://127.0.0.1:{port}/mcp"})
            add = 'ACT: mcp__web__get-sum {"a": 2, "b": 3}'
            session = open_session(add, "DONE: ok", add, "DONE: I could not")
            session.run_task("add")
        finally:
            server.kill()
    session.run_task("add")
    up, down = session.frontend.seen(Observed)
    assert "is 5" in up.text and "cannot be reached" in down.text
