"""Which paths of a project git would ignore, whether or not git is there."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from devbuddy.errors import UserError
from devbuddy.files import read_text
from devbuddy.store.entries import ancestors

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class IgnoreRules:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._rules: dict[str, GitIgnoreSpec | None] = {}

    def ignores(self, path: str, is_folder: bool) -> bool:
        # The nearest .gitignore that has an opinion decides.
        for folder in reversed(ancestors(path)):
            if folder not in self._rules:
                self._rules[folder] = self._read(folder)
            if rules := self._rules[folder]:
                inner = path if folder == "." else path[len(folder) + 1 :]
                verdict = rules.check_file(inner + "/" * is_folder).include
                if verdict is not None:
                    return verdict
        return False

    def _read(self, folder: str) -> GitIgnoreSpec | None:
        lines: list[str] = []
        for name in (".git/info/exclude", ".gitignore"):
            with suppress(UserError):
                lines += read_text(self._root / folder / name).split("\n")
        patterns = tuple(line for line in lines if line.strip() and not line.startswith("#"))
        return _compile(patterns) if patterns else None


@lru_cache(maxsize=256)
def _compile(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    valid: list[Any] = []
    for pattern in patterns:
        # Like git, pass over a line that makes no sense.
        with suppress(ValueError, re.error):
            valid += GitIgnoreSpec.from_lines([pattern]).patterns
    return GitIgnoreSpec(valid)
