"""Facts about the machine and the project, for the system instruction.

Gathering them runs no code from the repository, and is bounded in time.
"""

import os
import re
import shutil
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from devbuddy.base.text import counted, headline
from devbuddy.llm import prompts
from devbuddy.project.listing import listing
from devbuddy.project.surroundings import Surroundings
from devbuddy.shell import process

_SECONDS = 1.0
_MOST_CHANGES = 15
_MOST_NAMES = 60
_GIT_STATUS = "git status --short --branch"


def today() -> str:
    return time.strftime("%A %Y-%m-%d")


def system(where: Surroundings) -> str:
    """Which system this is, and so which options its programs take."""
    bash = re.search(r"version (\d+\.\d+)", _output(["bash", "--version"], where) or "")
    facts = [f"System: {prompts.system_name()} on {os.uname().machine}"]
    if bash:
        old = " (no associative arrays, mapfile or ${x,,})" if bash[1].startswith("3.") else ""
        facts.append(f"bash {bash[1]}{old}")
    return f"{', '.join([*facts, flavour(where)])}."


def flavour(where: Surroundings) -> str:
    version = _output(["sed", "--version"], where)
    if version and "(GNU sed)" in version:
        return "GNU tools"
    if version and "not GNU sed" in version:
        return "BusyBox tools"
    if version is None and os.uname().sysname == "Linux":
        return "probably GNU tools"
    return "BSD tools (`sed -i ''`, `stat -f`, `date -v`; no `grep -P`, no `timeout`)"


def environments(where: Surroundings) -> str:
    names = {"VIRTUAL_ENV": "virtual environment", "CONDA_DEFAULT_ENV": "conda environment"}
    active = [
        f"{kind} {value}" for name, kind in names.items() if (value := where.environment.get(name))
    ]
    if active:
        return f"Active: {', '.join(active)}."
    idle = [name for name in (".venv", "venv") if (where.root / name / "pyvenv.cfg").is_file()]
    return f"The project has a virtual environment, {idle[0]}, which is not active." if idle else ""


def git(where: Surroundings) -> str:
    if not any(
        os.path.lexists(folder / ".git") for folder in (where.folder, *where.folder.parents)
    ):
        return "This is not a git repository."
    from devbuddy.bash_analysis.reading import read_command

    # A repository's settings can make even `git status` run a program.
    harmless = read_command(_GIT_STATUS, where).read_only
    status = _output(_GIT_STATUS.split(), where) if harmless else None
    if not status:
        return f"Git: {_head(where.root)}; the status was not looked up."
    branch, *changes = status.splitlines()
    shown = [line[:120] for line in changes[:_MOST_CHANGES]]
    if len(changes) > len(shown):
        shown.append("... and more")
    state = "\n".join([", with these changes at the start:", *shown]) if changes else ", clean."
    return f"Git: branch {headline(branch.removeprefix('## '), 120)}{state}"


def top_of_tree(where: Surroundings) -> str:
    names: list[str] = []
    with suppress(OSError):
        names = list(islice(listing(where.folder.resolve(), where.root), 1000))
    if not names:
        return "The folder is empty, apart from any hidden or ignored files."
    shown = [
        headline(name) for name in sorted(names, key=lambda n: not n.endswith("/"))[:_MOST_NAMES]
    ]
    while len(" ".join(shown).encode(errors="replace")) > 1200:
        shown.pop()
    more = f", and {counted(len(names) - len(shown), 'other name')}" * (len(names) > len(shown))
    return f"In the folder, hidden and ignored files aside: {', '.join(shown)}{more}"


def _head(root: Path) -> str:
    with suppress(OSError):
        if (file := root / ".git" / "HEAD").is_file():
            with file.open(errors="replace") as text:
                if branch := text.readline(200).partition("refs/heads/")[2].strip():
                    return f"branch {branch}"
    return "a repository"


def _output(argv: list[str], where: Surroundings) -> str | None:
    """None if it could not be run in time, and "" if it failed."""
    path = where.environment.get("PATH", os.defpath).split(os.pathsep)
    root = where.root.resolve()
    outside = [
        p for p in path if os.path.isabs(p) and not Path(os.path.realpath(p)).is_relative_to(root)
    ]
    search = os.pathsep.join(outside) or os.defpath
    if not (program := shutil.which(argv[0], path=search)):
        return None
    variables = {**where.environment, "PATH": search, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
    try:
        done = process.run(
            [program, *argv[1:]], folder=where.folder, environment=variables, timeout=_SECONDS
        )
    except OSError:
        return None
    return None if done.timed_out else "" if done.status else done.stdout
