"""Telling from a project's files which formatters, linters and test runners it uses."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from devbuddy.errors import UserError
from devbuddy.files import read_text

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
    Check("flake8", "lint", "flake8 --extend-exclude .venv,venv"),
    Check("pylint", "lint", "pylint --recursive y --ignore .venv,venv ."),
    Check("mypy", "types", "mypy ."),
    Check("pyright", "types", "pyright"),
    Check("pytest", "test", "pytest -q"),
)
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTHON_LISTS = ("setup.py", "Pipfile", "*requirements*.txt", "requirements/*.txt")
_PYTHON_RUNNERS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
_PYTHON_TESTS = ("test_*.py", "*_test.py", "test*/**/test_*.py", "test*/**/*_test.py")
_NODE = {
    "prettier": Check("prettier", "format", "prettier --write --log-level warn ."),
    "@biomejs/biome": Check("biome", "lint", "biome check ."),
    "eslint": Check("eslint", "lint", "eslint ."),
    "typescript": Check("tsc", "types", "tsc --noEmit"),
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
_MAKEFILES = ("GNUmakefile", "Makefile", "makefile")
_HOOKS = ".pre-commit-config.y*ml"


def detect(root: Path) -> list[Check]:
    """The project's checks: those that rewrite files first, and the slowest last."""
    checks = [*_python(root), *_node(root), *_rust(root), *_go(root)]
    checks += list(_make(root, checks))
    if _has(root, _HOOKS):
        # A hook that mends a file reports a failure, so only the second run counts.
        hooks = "pre-commit run --all-files"
        checks.insert(0, Check("pre_commit", "lint", f"{hooks} >/dev/null || {hooks}"))
    return sorted(checks, key=lambda check: _ORDER.index(check.role))


def _python(root: Path) -> Iterator[Check]:
    runner = next(
        (f"{name} run " for file, name in _PYTHON_RUNNERS.items() if _has(root, file)), ""
    )
    folder = next((name for name in (".venv", "venv") if _has(root, f"{name}/pyvenv.cfg")), "")
    prefix = runner or (folder and f'PATH="$PWD/{folder}/bin:$PATH" ')
    for check in _python_checks(root):
        yield replace(check, command=prefix + check.command)


def _python_checks(root: Path) -> Iterator[Check]:
    settings, tests = _text(root, *_PYTHON_SETTINGS), _text(root, *_PYTHON_TESTS)
    used = {check.id: check for check in _PYTHON if _uses(root, check.id)}
    habits = _text(
        root, *_PYTHON_SETTINGS, *_MAKEFILES, _HOOKS, ".github/workflows/*", "*ruff.toml"
    )
    if "ruff" in used and re.search(r"ruff[ .-]format|^\[format\]", habits, re.MULTILINE):
        yield Check("ruff_format", "format", "ruff format .")
    if re.search(r"(?m)^(files|packages|modules) *=", _mypy_settings(root, settings)):
        used["mypy"] = Check("mypy", "types", "mypy")
    if "pytest" in used and not tests:
        # pytest exits with 5 while there are no tests.
        used["pytest"] = Check("pytest", "test", "pytest -q || [ $? = 5 ]")
    elif "pytest" not in used and re.search(r"(?m)^(def test|(import|from) pytest)", tests):
        used["pytest"] = _PYTHON[-1]
    elif "pytest" not in used and "unittest" in tests:
        start = " -s tests" if _has(root, "tests") and not _has(root, "tests/__init__.py") else ""
        used["unittest"] = Check("unittest", "test", f"python3 -m unittest discover{start}")
    yield from used.values()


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


def _mypy_settings(root: Path, settings: str) -> str:
    text = _text(root, "mypy.ini", ".mypy.ini") + settings
    found = re.search(r"(?ms)^\[(?:tool\.)?mypy\](.*?)(^\[|\Z)", text)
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
        if real:
            # With CI set, test runners do not wait for changes.
            yield Check(f"{manager}_{role}", role, f"CI=true {manager} run {real[0]}")
            continue
        for name, check in _NODE.items():
            wanted = name != "typescript" or _has(root, "tsconfig.json")
            if check.role == role and name in needs and wanted:
                yield replace(check, command=f"node_modules/.bin/{check.command}")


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
    rule = r"(?m)^([\w-]+) *:(?!:?=)(.*)\n((?:\t.*\n)*)"
    rules = {name: rest for name, *rest in re.findall(rule, _text(root, *_MAKEFILES))}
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


def _text(root: Path, *patterns: str) -> str:
    texts = []
    for pattern in patterns:
        for path in sorted(root.glob(pattern))[:50]:
            with suppress(UserError):
                texts.append(read_text(path) + "\n")
    return "".join(texts)
