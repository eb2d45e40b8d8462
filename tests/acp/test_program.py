"""`devbuddy acp` as a process."""

import json
import subprocess
import sys
from pathlib import Path

import acp
import pytest

import devbuddy
from tests.support.editor import Editor
from tests.support.replies import Calls
from tests.support.window import PATIENCE, PROGRAM, _environment, alive, eventually, run


@pytest.mark.parametrize("ending", ["stdin closes", "SIGTERM"])
def test_all_ends_with_the_connection(gemini, project, home, ending):
    editor = Editor()
    spawned = acp.spawn_agent_process(
        editor, *PROGRAM, "acp", env=_environment({}), cwd=home, observers=[editor.observe]
    )
    editor.agent, process = editor.wait(spawned.__aenter__())
    assert editor.wait(editor.agent.initialize(protocol_version=7)).protocol_version == 1
    editor.open(project)
    gemini.say(Calls(("bash", {"command": "cat; sleep 999 & echo $! > pid; wait"})))
    editor.send("wait")
    pid = int(eventually(lambda: (project / "pid").exists() and (project / "pid").read_text()))
    end = process.terminate if ending == "SIGTERM" else process.stdin.close
    editor.loop.call_soon_threadsafe(end)
    assert editor.wait(process.wait()) == (143 if ending == "SIGTERM" else 0)
    assert not alive(pid)
    assert editor.wait(process.stderr.read()) == b""
    editor.wait(spawned.__aexit__(None, None, None))


def test_stdout_holds_only_protocol_whatever_comes_in(project):
    requests = [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": 1}},
        {"id": 2, "method": "no/such", "params": {}},
        {"id": 3, "method": "session/new", "params": {"cwd": 5}},
        {"id": 4, "method": "session/new", "params": {"cwd": str(project), "mcpServers": []}},
    ]
    lines = ["not json", "", *(json.dumps({"jsonrpc": "2.0", **r}) for r in requests)]
    done = run("acp", "--debug", stdin="\r\n".join(lines))
    replies = map(json.loads, done.stdout.splitlines())
    codes = {reply["id"]: reply.get("error", {}).get("code") for reply in replies}
    assert codes == {None: -32700, 1: None, 2: -32601, 3: -32602, 4: -32000}
    assert (done.returncode, done.stderr) == (0, "")


def test_with_its_own_folder_on_the_path_acp_is_still_the_sdk():
    code = "from loop import run_agent; from acp.schema import Plan; print(Plan.__module__)"
    folder = Path(devbuddy.__file__).parent
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.stdout, done.stderr) == ("acp.schema\n", "")
