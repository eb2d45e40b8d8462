import subprocess

import pytest

from devbuddy.shell import process
from tests.support.window import alive


@pytest.mark.parametrize("late", ["Popen", "Thread"])
def test_ctrl_c_while_a_program_is_starting_still_ends_it(project, monkeypatch, late):
    started, real = [], subprocess.Popen

    def start(*arguments, **options):
        started.append(real(*arguments, **options))
        return interrupt() if late == "Popen" else started[0]

    def interrupt(**options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(subprocess, "Popen", start)
        patch.setattr(process.threading, "Thread", interrupt)
        process.run(
            ["sleep", "99"], folder=project, environment=process.child_environment(), timeout=99
        )
    assert not alive(started[0].pid)
