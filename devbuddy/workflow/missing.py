"""Telling a tool that is not installed from a fault in the project."""

import re

NOT_FOUND = 127

_BY_A_SHELL = re.compile(
    r"command not found: (\S+)"
    r"|([^\s:'‘’]+)['’]?: (?:command not found|not found|No such file or directory)"
)
# These report a missing program with an exit code of their own.
_BY_A_LAUNCHER = re.compile(
    r"^error: Failed to spawn: `(\S+)`"  # uv
    r"|^Command not found: (\S+)$"  # poetry
    r"|^\S*python[\d.]*: No module named (pytest|ruff|mypy|black|isort|flake8|pylint|tox)$"
    r"|^error: no such command: `(\S+)`"  # cargo
    r"|\A\S+: line \d+: (\S+): command not found\Z"  # with `|| exit 1` behind it
    r"|([^\s:]+): (?:[Cc]ommand not found|not found|No such file or directory)\n"
    r"g?make\S*: \*\*\* .* Error 127$",
    re.MULTILINE,
)
_LAUNCHER_LINES = 8


def missing_tool(status: int, output: str) -> str:
    """What a failed script could not start, or "" if it failed for another reason."""
    lines = [line[:500] for line in output.strip().split("\n")]
    if status == NOT_FOUND:
        found = list(_BY_A_SHELL.finditer("\n".join(lines)))
    else:
        # Further up, such a line is more likely a part of a test's report.
        found = list(_BY_A_LAUNCHER.finditer("\n".join(lines[-_LAUNCHER_LINES:])))
    if not found:
        return "a program that it calls" if status == NOT_FOUND else ""
    name = next(filter(None, found[-1].groups()))
    # A file of the project may be just what the repair has to write.
    return "" if name.startswith("./") and "bin/" not in name else f"`{name}`"


def skipped_tool(name: str, code: str, stderr: str) -> str:
    """What the script `name` could not start and went on without, unless it has a fallback."""
    found = re.search(rf"(?m)^{re.escape(name)}: line \d+: (\S+): command not found$", stderr)
    return f"`{found[1]}`" if found and not re.search(r"\|\||\bif |\$\?", code) else ""
