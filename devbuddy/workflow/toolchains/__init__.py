"""Telling from a project's files which formatters, linters and test runners it uses."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import get_args

from devbuddy.base.paths import holds_home
from devbuddy.project.ignore import IgnoreRules
from devbuddy.project.scan import MAX_PATHS, Scanner
from devbuddy.workflow.toolchains import others, python
from devbuddy.workflow.toolchains.folder import HOOKS, Check, Folder, Role

_MANIFESTS = {"pyproject.toml", "setup.py", "Pipfile", "package.json", "Cargo.toml", "go.mod"}
# A manifest under one of these belongs to no package that the project ships.
_NOT_PACKAGES = re.compile(
    r"(^|/)(\.[^/]*|_*(tests?|fixtures?)_*|testdata|examples?|samples?|templates?|docs?"
    r"|bench(marks?)?|vendor|third.party|build|dist)/",
    re.IGNORECASE,
)
# The folder's name goes into a script and a template.
_PLAIN_PATH = re.compile(r"[\w@][\w@ ./+-]*")
_DEEPEST = 3


def detect(root: Path) -> list[Check]:
    """The project's checks: those that rewrite files first, and the slowest last."""
    top = _survey(root)
    hooks = [python.pre_commit(top)] if top.has(HOOKS) else []
    checks = {check.id: check for check in [*hooks, *_checks(top, root)]}
    return sorted(checks.values(), key=lambda check: get_args(Role).index(check.role))


def _checks(folder: Folder, root: Path) -> Iterator[Check]:
    found = [*python.checks(folder), *others.node(folder), *others.rust(folder), *others.go(folder)]
    found += list(others.make(folder, found))
    place = str(folder.path.relative_to(root))
    for check in found:
        command = f"cd {shlex.quote(place)} && {check.command}"
        yield replace(check, command=command, folder=place) if folder.parent else check
    # The tools of a workspace see to all its members.
    shared = {check.tool for check in found} if others.is_workspace(folder) else set()
    for package in folder.packages:
        yield from (check for check in _checks(package, root) if check.tool not in shared)


def _survey(root: Path) -> Folder:
    rules = IgnoreRules(root)
    walk = islice(Scanner(root).walk(".", rules.ignores), MAX_PATHS)
    paths = [] if holds_home(root) else [Path(path) for path, skipped in walk if not skipped]
    folders = {Path(): Folder(root)}

    def owner(path: Path) -> Folder:
        return next(folders[above] for above in path.parents if above in folders)

    for path in paths:
        if path.parent not in folders and _is_manifest(path):
            parent = owner(path)
            folders[path.parent] = Folder(root / path.parent, parent)
            parent.packages.append(folders[path.parent])
    for path in paths:
        owner(path).files.append(root / path)
    return folders[Path()]


def _is_manifest(path: Path) -> bool:
    return (
        (path.name in _MANIFESTS or path.match("requirements*.txt"))
        and len(path.parent.parts) <= _DEEPEST
        and bool(_PLAIN_PATH.fullmatch(str(path.parent)))
        and not _NOT_PACKAGES.search(str(path))
    )
