"""A mark for tests that run commands under bubblewrap."""

import shutil
import subprocess

import pytest

_TRIAL = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
needs_sandbox = pytest.mark.skipif(
    not shutil.which("bwrap") or subprocess.run(_TRIAL, capture_output=True).returncode != 0,
    reason="bubblewrap does not work here",
)
