"""A folder of the project that has tools of its own, and a check that runs in it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from devbuddy.base.errors import UserError
from devbuddy.base.files import read_text

Role = Literal["format", "lint", "types", "test"]

MAKEFILES = ("GNUmakefile", "Makefile", "makefile")
HOOKS = ".pre-commit-config.y*ml"


@dataclass(frozen=True)
class Check:
    """A step of `polish`. `missing` is what has to be installed before it can run."""

    tool: str
    role: Role
    command: str
    missing: str = ""
    folder: str = ""

    @property
    def id(self) -> str:
        return re.sub(r"\W+", "_", f"{self.folder}/{self.tool}").strip("_")


@dataclass
class Folder:
    """The root, or a package under it. `files` are those that no package further down has."""

    path: Path
    parent: "Folder | None" = None
    files: list[Path] = field(default_factory=list)
    packages: list["Folder"] = field(default_factory=list)

    def upwards(self) -> Iterator["Folder"]:
        yield self
        if self.parent:
            yield from self.parent.upwards()

    def way_to(self, path: Path) -> str:
        return os.path.relpath(path, self.path)

    def has(self, pattern: str) -> bool:
        return any(self.path.glob(pattern))

    def text(self, *patterns: str) -> str:
        return joined([path for pattern in patterns for path in sorted(self.path.glob(pattern))])


def joined(paths: list[Path]) -> str:
    texts = []
    for path in paths[:100]:
        with suppress(UserError):
            texts.append(read_text(path) + "\n")
    return "".join(texts)


def absent(program: str) -> str:
    return "" if shutil.which(program) else program
