"""Telling from a project's files which formatters, linters and test runners it uses."""

import json
import re
import shlex
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from devbuddy.base.errors import UserError
from devbuddy.base.files import read_text

Role = Literal["format", "lint", "types", "test"]
_ORDER: tuple[Role, ...] = ("format", "lint", "types", "test")


@dataclass(frozen=True)
class Check:
    id: str
    role: Role
    command: str


_PYTHON = (
    Check("isort", "format", "isort ."),
    Check("black", "format", "black ."),
    Check("ruff", "lint", "ruff check ."),
    Check("flake8", "lint", "flake8 --extend-exclude VENV"),
    Check("pylint", "lint", "pylint --recursive y --ignore VENV ."),
    Check("mypy", "types", "mypy ."),
    Check("pyright", "types", "pyright"),
    Check("pytest", "test", "pytest -q"),
)
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTHON_LISTS = ("setup.py", "Pipfile", "*requirements*.txt", "requirements/*.txt")
_PYTHON_RUNNERS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
_PYTHON_TESTS = tuple(
    folder + name
    for folder in ("", "test*/**/", "*/test*/**/", "src/*/test*/**/")
    for name in ("test_*.py", "*_test.py")
)
_PYTEST_STYLE = r"(?m)^((async )?def test|class Test\w*:|(import|from) pytest)"
_NODE = {
    "prettier": Check("prettier", "format", "prettier --write --log-level warn ."),
    "@biomejs/biome": Check("biome", "lint", "biome check ."),
    "eslint": Check("eslint", "lint", "eslint ."),
    "jest": Check("jest", "test", "jest"),
    "vitest": Check("vitest", "test", "vitest run"),
}
_NODE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun"}
# The usual names of package.json scripts and Make targets.
_TASKS: dict[Role, tuple[str, ...]] = {
    "format": ("format", "fmt"),
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "check-types", "types", "mypy", "tsc"),
    "test": ("test", "tests", "check"),
}
# Scripts such as `lint:css` stand in for a missing `lint`.
_SUBTASKS: dict[Role, str] = {
    "format": r"format:(check|write)",
    "lint": r"lint:(?!.*(fix|watch|staged))[\w-]+",
    "types": r"(check|test):types|types?:check",
    "test": r"test:unit",
}
_MAKEFILES = ("GNUmakefile", "Makefile", "makefile")
_HOOKS = ".pre-commit-config.y*ml"


def detect(root: Path) -> list[Check]:
    """The project's checks: those that rewrite files first, and the slowest last."""
    checks = [*_python(root), *_node(root), *_rust(root), *_go(root)]
    checks += list(_make(root, checks))
    if _has(root, _HOOKS):
        checks.insert(0, _pre_commit(root))
    return sorted(checks, key=lambda check: _ORDER.index(check.role))


def _pre_commit(root: Path) -> Check:
    # `--all-files` would pass over new files. A hook that mends one fails, so it gets a second run.
    prefix = _python_prefix(root) if _uses(root, "pre-commit") else ""
    files = "git ls-files -z --cached --others --exclude-standard"
    hooks = f"hooks() {{ {files} | {prefix}xargs -0 pre-commit run --files; }}"
    return Check("pre_commit", "lint", f"{hooks}; hooks >/dev/null || hooks")


def _python(root: Path) -> Iterator[Check]:
    for check in _python_checks(root):
        command = check.command.replace("VENV", _venv(root) or ".venv")
        yield replace(check, command=_python_prefix(root) + command)


def _python_prefix(root: Path) -> str:
    """What goes before a command, so that it is the project's own copy of the tool that runs."""
    pyproject = _text(root, "pyproject.toml")
    manager = next((name for file, name in _PYTHON_RUNNERS.items() if _has(root, file)), "")
    extras = _section(pyproject, r"project\.optional-dependencies")
    if manager == "uv" and re.search(r"(?m)^dev *=", extras):
        return "uv run --extra dev "
    if manager:
        return f"{manager} run "
    if venv := _venv(root):
        return f'PATH="$PWD/{venv}/bin:$PATH" '
    return "poetry run " if "[tool.poetry" in pyproject else ""


def _venv(root: Path) -> str:
    names = sorted(path.parent.name for path in root.glob("*/pyvenv.cfg"))
    # The name goes into a script.
    return next((name for name in names if re.fullmatch(r"[\w.-]+", name)), "")


def _python_checks(root: Path) -> Iterator[Check]:
    settings, tests = _text(root, *_PYTHON_SETTINGS), _text(root, *_PYTHON_TESTS)
    used = {check.id: check for check in _PYTHON if _uses(root, check.id)}
    habits = _text(
        root, *_PYTHON_SETTINGS, *_MAKEFILES, _HOOKS, ".github/workflows/*", "*ruff.toml"
    )
    if "ruff" in used and re.search(r"ruff[ .-]format|^\[format\]", habits, re.MULTILINE):
        yield Check("ruff_format", "format", "ruff format .")
    mypy = _section(_text(root, "mypy.ini", ".mypy.ini") + settings, r"(?:tool\.)?mypy")
    if re.search(r"(?m)^(files|packages|modules) *=", mypy):
        used["mypy"] = Check("mypy", "types", "mypy")
    if "pytest" in used and not tests:
        # pytest exits with 5 while there are no tests.
        used["pytest"] = Check("pytest", "test", "pytest -q || [ $? = 5 ]")
    elif "pytest" not in used and re.search(_PYTEST_STYLE, tests):
        used["pytest"] = _PYTHON[-1]
    elif "pytest" not in used and "unittest" in tests:
        used["unittest"] = _unittest(root)
    yield from used.values()


def _unittest(root: Path) -> Check:
    # Discovery enters only packages, and before Python 3.12 it passes when it finds no test.
    folder = _files(root, *_PYTHON_TESTS)[0].parent.relative_to(root)
    steps = [folder, *folder.parents][:-1]
    found = all((root / step / "__init__.py").exists() for step in steps)
    start = "" if found else f" -s {shlex.quote(str(folder))}"
    return Check("unittest", "test", f"python3 -m unittest discover{start}")


def _uses(root: Path, tool: str) -> bool:
    """Whether a Python tool has a settings file or section, or is a dependency."""
    endings = ("", ".toml", ".ini", ".cfg", "rc", "config.json")
    if any((root / f"{dot}{tool}{end}").is_file() for dot in ("", ".") for end in endings):
        return True
    section = rf"^\s*\[(tool[.:])?{tool}[].]"
    dependency = rf"""(^\s*|[\[,]\s*["']|^\s*["']){tool}\s*($|["'\[<>=~!;@])"""
    text = re.sub(
        r"(?m)#.*|^\s*(keywords|classifiers) *=.*",
        "",
        _text(root, *_PYTHON_SETTINGS, *_PYTHON_LISTS),
    )
    return bool(re.search(f"{section}|{dependency}", text, re.MULTILINE | re.IGNORECASE))


def _section(settings: str, name: str) -> str:
    found = re.search(rf"(?ms)^\[{name}\](.*?)(^\[|\Z)", settings)
    return found[1] if found else ""


def _node(root: Path) -> Iterator[Check]:
    try:
        package = json.loads(_text(root, "package.json") or "{}")
        scripts = dict(package.get("scripts") or {})
        needs = {**(package.get("dependencies") or {}), **(package.get("devDependencies") or {})}
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{root / 'package.json'} cannot be read: {error}. Mend it.") from error
    manager = next((name for file, name in _NODE_MANAGERS.items() if _has(root, file)), "npm")
    for role, names in _TASKS.items():
        # `npm init` writes a test script that only fails.
        real = [n for n in names if n in scripts and "no test specified" not in str(scripts[n])]
        if chosen := real[:1] or [n for n in scripts if re.fullmatch(_SUBTASKS[role], n)]:
            # With CI set, test runners do not wait for changes.
            commands = (f"CI=true {manager} run {name}" for name in chosen)
            yield Check(f"{manager}_{role}", role, " && ".join(commands))
            continue
        for check in _node_tools(root, needs):
            if check.role == role:
                yield replace(check, command=f"node_modules/.bin/{check.command}")


def _node_tools(root: Path, needs: Container[str]) -> Iterator[Check]:
    yield from (check for name, check in _NODE.items() if name in needs)
    if "typescript" in needs and (settings := _text(root, "tsconfig.json")):
        # Only a build follows references, and Vite's projects keep all their files behind those.
        mode = "--build" if '"references"' in settings else "--noEmit"
        yield Check("tsc", "types", f"{'vue-tsc' if 'vue-tsc' in needs else 'tsc'} {mode}")


def _rust(root: Path) -> Iterator[Check]:
    if _has(root, "Cargo.toml"):
        yield Check("cargo_fmt", "format", "cargo fmt --all")
        yield Check("clippy", "lint", "cargo clippy -q --workspace --all-targets -- -D warnings")
        yield Check("cargo_test", "test", "cargo test -q --workspace")


def _go(root: Path) -> Iterator[Check]:
    if _has(root, "go.mod"):
        yield Check("gofmt", "format", "go fmt ./...")
        yield Check("go_vet", "lint", "go vet ./...")
        if _has(root, ".golangci.*"):
            yield Check("golangci_lint", "lint", "golangci-lint run")
        yield Check("go_test", "test", "go test ./...")


def _make(root: Path, found: list[Check]) -> Iterator[Check]:
    makefile = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", _text(root, *_MAKEFILES))
    found_rules = re.findall(r"(?m)^([\w-][\w -]*):(?!:?=)(.*)\n((?:\t.*\n)*)", makefile)
    rules = {name: rest for targets, *rest in found_rules for name in targets.split()}
    covered = {check.id.replace("_", " ") for check in found}
    for role, names in _TASKS.items():
        for name in [name for name in names if name in rules][:1]:
            needed, recipe = rules[name]
            lines = recipe.splitlines()
            # A target that only calls tools that were found would run them twice.
            repeats = lines and all(any(tool in line for tool in covered) for line in lines)
            if not repeats and (lines or needed.strip()):
                yield Check(f"make_{role}", role, f"make {name}")


def _has(root: Path, pattern: str) -> bool:
    return any(root.glob(pattern))


def _files(root: Path, *patterns: str) -> list[Path]:
    return [path for pattern in patterns for path in sorted(root.glob(pattern))[:50]]


def _text(root: Path, *patterns: str) -> str:
    texts = []
    for path in _files(root, *patterns):
        with suppress(UserError):
            texts.append(read_text(path) + "\n")
    return "".join(texts)
