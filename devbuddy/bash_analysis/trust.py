"""Whether a program's name means the usual program, behaving in the usual way."""

import os
import re
from pathlib import Path

from devbuddy.base.paths import resolved
from devbuddy.bash_analysis.scope import Scope

_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")
_BUILTINS = {"cd", "echo", "printf", "test", "[", "true", "false", ":", "pwd", "read", "for", "set"}
# These load code into any program, or change how it reads its arguments.
_FOR_ALL = r"LD_\w+|DYLD_\w+|GCONV_PATH|BASH_ENV|BASH_FUNC_.*|POSIXLY_CORRECT|SHELLOPTS"
_FOR_ONE = {
    "git": r"GIT_(?!(?:PAGER|\w*EDITOR|TERMINAL_PROMPT|OPTIONAL_LOCKS|MERGE_AUTOEDIT)$"
    r"|AUTHOR_|COMMITTER_|PS1_)\w+",
    "grep": "GREP_OPTIONS",
    "rg": "RIPGREP_CONFIG_PATH",
    "curl": "CURL_HOME|SSLKEYLOGFILE",
    "gzip": "GZIP",
}
# The user's own set-up, which is trusted as long as it is what it was at the start.
_HOMES = "HOME|XDG_CONFIG_HOME"
_SET_UP = r"LD_LIBRARY_PATH|GIT_(?:SS[HL]\w*|HTTP_\w+|ASKPASS|CONFIG_(?:GLOBAL|SYSTEM|NOSYSTEM))"


def locate(program: str, scope: Scope) -> str | None:
    """The file that bash would run, "" if there is none, or None if that is not known."""
    if "/" in program:
        return scope.path(program)
    if "PATH" not in scope.environment:
        return None
    for folder in scope.environment["PATH"].split(":"):
        path = None if folder.startswith("~") else scope.path(os.path.join(folder, program))
        if path is None or (os.access(path, os.X_OK) and not os.path.isdir(path)):
            return path
    return ""


def is_usual(program: str, scope: Scope, *, wrapped: bool) -> bool:
    """Whether the program is the system's, or one that the user's own PATH gave at the start."""
    if program in _BUILTINS and not wrapped:
        return True
    path = locate(program, scope)
    if not path:
        return path == "" and "command_not_found_handle" not in scope.where.defined
    folder, real = os.path.dirname(path), resolved(path)
    if folder in _SYSTEM_FOLDERS and os.path.dirname(real) in _SYSTEM_FOLDERS:
        return True
    return _was_on_path(folder, scope) and outside(real, scope)


def has_usual_path(scope: Scope) -> bool:
    """Whether any helper that a program looks for on the PATH is the usual one too."""
    folders = scope.environment.get("PATH", "").split(":")
    return all(folder in _SYSTEM_FOLDERS or _was_on_path(folder, scope) for folder in folders)


def _was_on_path(folder: str, scope: Scope) -> bool:
    at_start = (*_SYSTEM_FOLDERS, *os.environ.get("PATH", "").split(":"))
    return os.path.normpath(folder) in map(os.path.normpath, at_start) and outside(folder, scope)


def is_steered(name: str, scope: Scope) -> bool:
    """Whether a variable in the environment may make the program do something else."""
    risky = f"{_FOR_ALL}|{_FOR_ONE[name]}|{_HOMES}" if name in _FOR_ONE else _FOR_ALL
    for variable in filter(re.compile(risky).fullmatch, scope.environment):
        as_at_start = scope.environment[variable] == os.environ.get(variable)
        if not (as_at_start and re.fullmatch(f"{_HOMES}|{_SET_UP}", variable)):
            return True
    libraries = scope.environment.get("LD_LIBRARY_PATH", "")
    return bool(libraries) and not all(outside(path, scope) for path in libraries.split(":"))


def outside(path: str, scope: Scope) -> bool:
    root = resolved(scope.where.root)
    return path.startswith("/") and not Path(resolved(path)).is_relative_to(root)
