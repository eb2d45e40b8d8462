"""A client that others wrote. .ci/run installs it, and names it in ACPX."""

import os
import shlex
import subprocess

import pytest

from tests.support.replies import Calls
from tests.support.window import PATIENCE, PROGRAM, _environment

pytestmark = pytest.mark.skipif("ACPX" not in os.environ, reason="needs $ACPX")


def acpx(*arguments):
    command = [os.environ["ACPX"], "--agent", shlex.join([*PROGRAM, "acp"]), *arguments]
    return subprocess.run(
        command, input="", capture_output=True, text=True, env=_environment({}), timeout=PATIENCE
    )


def test_an_approved_task(gemini, project):
    write = "write_file", {"path": "a.txt", "content": "pears\n"}
    gemini.say(Calls(write, ("bash", {"command": "tr a-z A-Z < a.txt"})), "All is well.")
    done = acpx("--approve-all", "exec", "write it")
    assert done.returncode == 0, done.stderr
    assert (project / "a.txt").read_text() == "pears\n"
    assert "PEARS" in done.stdout and done.stdout.count("All is well.") == 1


def test_a_denied_task(gemini, project):
    gemini.say(Calls(("bash", {"command": "touch made"})))
    done = acpx("--deny-all", "exec", "make it")
    assert done.returncode == 5 and "touch made (failed)" in done.stdout
    assert not (project / "made").exists()


def test_a_missing_key(project):
    done = acpx("exec", "hi")
    assert done.returncode and "devbuddy setup" in done.stdout + done.stderr
