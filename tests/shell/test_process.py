import subprocess
import sys

import pytest

from devbuddy.shell import process
from tests.support.window import alive, eventually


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


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_daemon_ends_with_the_python_that_ran_its_script(project, ending):
    daemon = "import subprocess as s; print(s.Popen(['sleep', '999'], start_new_session=True, "
    daemon += "stdout=s.DEVNULL, stderr=s.DEVNULL).pid)"
    code = f"""
import os, sys
from devbuddy.shell.process import run
done = run([sys.executable, "-c", {daemon!r}], folder=".", environment=os.environ, timeout=99)
print(done.stdout, flush=True)
{ending}"""
    pid = int(subprocess.run([sys.executable, "-c", code], capture_output=True).stdout)
    eventually(lambda: not alive(pid))
