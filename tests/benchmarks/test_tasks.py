import shutil
import subprocess

import pytest

from benchmarks.tasks.catalog import GROUPS, TASKS
from benchmarks.tasks.task import HELPERS, prepared

TRIAL = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
needs_sandbox = pytest.mark.skipif(
    not shutil.which("bwrap") or subprocess.run(TRIAL, capture_output=True).returncode != 0,
    reason="bubblewrap does not work here",
)


@needs_sandbox
@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_check_fails_when_nothing_is_done_and_passes_with_the_solution(task):
    with prepared(task) as sandbox:
        assert not sandbox.passes(task, f"Done, successfully: {task.text}")
        assert sandbox.passes(task, sandbox.bash(HELPERS + task.solution).stdout)
