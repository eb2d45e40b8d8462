"""python -m tests.support.installed PROGRAM: an installed devbuddy does a task, and undoes it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.gemini_server import GeminiServer

with (
    tempfile.TemporaryDirectory() as home,
    GeminiServer("ACT: bash echo made > file", "DONE: It is there.") as server,
):
    (project := Path(home, "project")).mkdir()

    def devbuddy(*arguments):
        return subprocess.run(
            [sys.argv[1], *arguments],
            cwd=project,
            env={"HOME": home, "PATH": os.environ["PATH"], **server.environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    assert devbuddy("--yes", "-p", "make a file") == "It is there.\n"
    assert (project / "file").read_text() == "made\n"
    devbuddy("undo", "--yes")
    assert not (project / "file").exists()
    (project / "Makefile").write_text("test:\n\ttrue\n")
    devbuddy("workflow", "init")
    devbuddy("workflow", "validate")
print("The installed program works.")
