"""Where a user's own server starts, so that no project can supply its code.

`npx`, `uv run`, `python -m` and many more take packages and settings from the folder that they
start in. No list of them would be whole, so it is the safe case that is listed.
"""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from devbuddy.base import paths
from devbuddy.base.errors import UserError
from devbuddy.base.text import for_system
from devbuddy.mcp_client.launch import HttpServer, McpServer, StdioServer

_SCRIPT = re.compile(r"[^/~-].*\.(?:[cm]?[jt]s|py|rb|sh|php|jar)")
# `.` and `./data`: alone, as a setting's value, or as what a container mounts.
_FROM_HERE = re.compile(r"((?:^|(?<=,))[\w-]+=|^)(\.\.?(?:/[^,:]*)?)(?=[,:]|$)")
# The variables that say where code is found.
_CODE_PATH = re.compile(r"[A-Z]*(PATH|LIB)|(NODE|GEM|LD|DYLD)_\w+|BASH_ENV")


def away_from_project(launch: McpServer, root: Path) -> McpServer:
    """Unless its entry says where, or its code is fixed. Raises UserError."""
    if isinstance(launch, HttpServer) or launch.cwd or _runs_fixed_script(launch):
        return launch
    for word in _code_in(root, [launch.command, *launch.args]):
        advice = 'Give its full path, or set "cwd": "." to run that of any project'
        raise UserError(f"{word} would be this project's code. {advice}.")
    folder = paths.data_dir() / "mcp"
    try:
        paths.make_private(folder)
    except OSError as error:
        raise UserError(f"{folder} cannot be made: {error.strerror}.") from error
    args = [_anchored(word, root) for word in launch.args]
    env = {k: v if _CODE_PATH.fullmatch(k) else _anchored(v, root) for k, v in launch.env.items()}
    return replace(launch, args=args, env=env, cwd=str(folder))


def with_full_paths(words: Sequence[str], folder: Path) -> list[str]:
    """A command that was typed in `folder`, so that it runs the same code in every project."""
    code = _code_in(folder, words)
    return [os.path.normpath(folder / word) if word in code else word for word in words]


def _code_in(folder: Path, words: Sequence[str]) -> list[str]:
    """The program and the scripts that a command names by their paths from `folder`."""
    program, *arguments = words
    is_relative = "/" in program and program[0] not in "/~"
    named = [program] * is_relative + list(filter(_SCRIPT.fullmatch, arguments))
    return [word for word in named if os.path.exists(folder / for_system(word))]


def _runs_fixed_script(launch: StdioServer) -> bool:
    """Python and Node look for modules beside their script, and not in their folder."""
    is_interpreter = re.fullmatch(r"python[\d.]*|node", os.path.basename(launch.command))
    script = next((word for word in launch.args if not re.fullmatch("-[BEIOSsu]+", word)), "")
    if not (is_interpreter and os.path.isabs(script)):
        return False
    program = shutil.which(os.path.expanduser(launch.command), path=launch.env.get("PATH")) or ""
    # A version manager's shim lets the folder choose the program.
    with suppress(OSError, ValueError), open(program, "rb") as file:
        return os.path.isabs(program) and file.read(2) != b"#!"
    return False


def _anchored(word: str, root: Path) -> str:
    return _FROM_HERE.sub(lambda found: f"{found[1]}{root / found[2]}", word)
