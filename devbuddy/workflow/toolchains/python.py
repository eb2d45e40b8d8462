"""The checks of a Python package, run with the package's own copy of each tool."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from devbuddy.workflow.parsing.toml import parse_toml
from devbuddy.workflow.toolchains.folder import (
    HOOKS,
    MAKEFILES,
    Check,
    Folder,
    Role,
    absent,
    joined,
)

_TOOLS: dict[str, tuple[Role, str]] = {
    "isort": ("format", "isort ."),
    "black": ("format", "black ."),
    "ruff": ("lint", "ruff check ."),
    "flake8": ("lint", "flake8 --extend-exclude VENV"),
    "pylint": ("lint", "pylint --recursive y --ignore VENV ."),
    "mypy": ("types", "mypy ."),
    "pyright": ("types", "pyright"),
}
_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_LISTS = ("setup.py", "Pipfile", "*requirements*.txt", "requirements/*.txt")
_MANAGERS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_PYTEST_STYLE = r"(?m)^((async )?def test|class Test\w*:|(import|from) pytest)"


def checks(folder: Folder) -> Iterator[Check]:
    hooks = "".join(above.text(HOOKS) for above in folder.upwards() if not above.parent)
    for tool, (role, command) in _TOOLS.items():
        needed = _is_dependency(folder, tool)
        # pre-commit keeps its hooks' tools to itself, and has a step of its own.
        only_a_hook = not needed and re.search(rf"(?m)^[ -]*id: *['\"]?{tool}\b", hooks)
        if only_a_hook or not (needed or _is_configured(folder, tool)):
            continue
        if tool == "ruff" and _formats_with_ruff(folder):
            yield _check(folder, "ruff_format", "format", "ruff format .")
        yield _check(folder, tool, role, _mypy(folder) if tool == "mypy" else command)
    yield from _tests(folder)


def pre_commit(root: Folder) -> Check:
    # `--all-files` would pass over new files. A hook that mends one fails, so it gets a second run.
    prefix, missing = "", absent("pre-commit")
    if _is_dependency(root, "pre-commit") or root.has("*/bin/pre-commit"):
        prefix, missing = _launcher(root, "pre-commit")
    files = "git ls-files -z --cached --others --exclude-standard"
    hooks = f"hooks() {{ {files} | {prefix}xargs -0 pre-commit run --files; }}"
    return Check("pre_commit", "lint", f"{hooks}; hooks >/dev/null || hooks", missing)


def _tests(folder: Folder) -> Iterator[Check]:
    """With no tests there is no step, as it could never fail."""
    files = [path for path in folder.files if _TEST_FILE.fullmatch(path.name)]
    tests, settings = joined(files), folder.text(*_SETTINGS, "pytest.ini")
    named = _is_dependency(folder, "pytest") or _is_configured(folder, "pytest")
    found = files or re.search(r"python_files|--doctest-", settings)
    if (named and found) or re.search(_PYTEST_STYLE, tests):
        # The packages further down have steps, and often environments, of their own.
        below = [folder.way_to(package.path) for package in folder.packages if any(_tests(package))]
        words = ["pytest", "-q", *(f"--ignore={path}" for path in below)]
        yield _check(folder, "pytest", "test", shlex.join(words))
    elif "unittest" in tests:
        yield _check(folder, "unittest", "test", _unittest(folder, files[0].parent))


def _unittest(folder: Folder, tests: Path) -> str:
    # Discovery enters only packages, and before Python 3.12 it passes when it finds no test.
    way = tests.relative_to(folder.path)
    found = all((folder.path / step / "__init__.py").exists() for step in [way, *way.parents][:-1])
    return "python3 -m unittest discover" + ("" if found else f" -s {shlex.quote(str(way))}")


def _check(folder: Folder, tool: str, role: Role, command: str) -> Check:
    prefix, missing = _launcher(folder, command.split()[0])
    venv = _venv(folder)
    return Check(tool, role, prefix + command.replace("VENV", Path(venv or ".venv").name), missing)


def _launcher(folder: Folder, program: str) -> tuple[str, str]:
    """What goes before a command so that the project's own copy runs, and what is not installed."""
    pyproject, venv = folder.text("pyproject.toml"), _venv(folder)
    locks = (name for up in folder.upwards() for file, name in _MANAGERS.items() if up.has(file))
    manager = next(locks, "poetry" if "[tool.poetry" in pyproject and not venv else "")
    if venv and (not manager or absent(manager)):
        there = os.access(folder.path / venv / "bin" / program, os.X_OK)
        return f'PATH="$PWD/{venv}/bin:$PATH" ', "" if there else absent(program)
    if not manager:
        return "", absent(program)
    options = _uv_options(pyproject, program) if manager == "uv" else ""
    declared = any(_is_dependency(up, program) for up in folder.upwards())
    return f"{manager} run {options}", absent(manager) or ("" if declared else absent(program))


def _uv_options(pyproject: str, program: str) -> str:
    """uv installs the group `dev` by itself, and any other group or extra only if it is named."""
    try:
        settings = parse_toml(pyproject)
        groups = _as_texts(settings.get("dependency-groups", {}))
        extras = _as_texts(settings.get("project", {}).get("optional-dependencies", {}))
    except (ValueError, AttributeError):
        return ""
    options = ["--extra dev "] if "dev" in extras else []
    if not _names(groups.get("dev", "") + extras.get("dev", ""), program):
        holders = [f"--group {name} " for name, text in groups.items() if _names(text, program)]
        holders += [f"--extra {name} " for name, text in extras.items() if _names(text, program)]
        options += holders[:1]
    return "".join(options)


def _venv(folder: Folder) -> str:
    for above in folder.upwards():
        for mark in sorted(above.path.glob("*/pyvenv.cfg")):
            # The name goes into a script.
            if re.fullmatch(r"[\w.-]+", mark.parent.name):
                return folder.way_to(mark.parent)
    return ""


def _formats_with_ruff(folder: Folder) -> bool:
    habits = folder.text(*_SETTINGS, *MAKEFILES, HOOKS, ".github/workflows/*", "*ruff.toml")
    return bool(re.search(r"(?m)ruff[ .-]format|^\[format\]", habits))


def _mypy(folder: Folder) -> str:
    settings = _section(folder.text("mypy.ini", ".mypy.ini", *_SETTINGS), r"(?:tool\.)?mypy")
    if re.search(r"(?m)^(files|packages|modules) *=", settings):
        return "mypy"
    # Sphinx's settings are no part of the package, and import what it does not need.
    sphinx = folder.has("doc*/**/conf.py") and "exclude" not in settings
    return "mypy --exclude '^docs?/' ." if sphinx else "mypy ."


def _is_configured(folder: Folder, tool: str) -> bool:
    endings = ("", ".toml", ".ini", ".cfg", "rc", "config.json")
    names = (f"{dot}{tool}{end}" for dot in ("", ".") for end in endings)
    section = re.search(rf"(?mi)^\s*\[(tool[.:])?{tool}[].]", folder.text(*_SETTINGS))
    return bool(section) or any((folder.path / name).is_file() for name in names)


def _is_dependency(folder: Folder, tool: str) -> bool:
    text = folder.text(*_SETTINGS, *_LISTS)
    return _names(re.sub(r"(?m)#.*|^\s*(keywords|classifiers) *=.*", "", text), tool)


def _names(requirements: str, tool: str) -> bool:
    pattern = rf"""(?mi)(^\s*|[\[,]\s*["']|^\s*["']){tool}\s*($|["'\[<>=~!;@])"""
    return bool(re.search(pattern, requirements))


def _section(settings: str, name: str) -> str:
    found = re.search(rf"(?ms)^\[{name}\](.*?)(^\[|\Z)", settings)
    return found[1] if found else ""


def _as_texts(lists: dict[str, object]) -> dict[str, str]:
    # The names go into a script.
    return {name: str(items) for name, items in lists.items() if re.fullmatch(r"[\w.-]+", name)}
