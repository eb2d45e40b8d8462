"""The checks of Node, Rust, Go and Make projects."""

import json
import re
from collections.abc import Container, Iterator
from dataclasses import replace

from devbuddy.base.errors import UserError
from devbuddy.workflow.toolchains.folder import MAKEFILES, Check, Folder, Role, absent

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
# Such as the test script that `npm init` writes.
_CHECKS_NOTHING = re.compile(
    r"""(\s*(echo( "[^"]*"| '[^']*'| [^&|;]*)?|exit \d|true)\s*(&&|;)?)*+"""
)


def is_workspace(folder: Folder) -> bool:
    manifests = folder.text("package.json", "Cargo.toml", "pyproject.toml")
    declared = re.search(r'(?m)"workspaces"\s*:|^\[(tool\.uv\.)?workspace\b', manifests)
    return bool(declared) or folder.has("pnpm-workspace.yaml")


def node(folder: Folder) -> Iterator[Check]:
    try:
        package = json.loads(folder.text("package.json") or "{}")
        scripts = dict(package.get("scripts") or {})
        needs = {**(package.get("dependencies") or {}), **(package.get("devDependencies") or {})}
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"{folder.path / 'package.json'} cannot be read: {error}. Mend it."
        ) from error
    locks = (
        name for up in folder.upwards() for file, name in _NODE_MANAGERS.items() if up.has(file)
    )
    manager = next(locks, "npm")
    installed = [up.path for up in folder.upwards() if up.has("node_modules") or up.has(".pnp.*")]
    missing = f"the packages of `{manager} install`" if needs and not installed else ""
    real = [name for name, code in scripts.items() if not _CHECKS_NOTHING.fullmatch(str(code))]
    for role, names in _TASKS.items():
        usual = [name for name in names if name in real]
        if chosen := usual[:1] or [name for name in real if re.fullmatch(_SUBTASKS[role], name)]:
            # With CI set, test runners do not wait for changes.
            commands = " && ".join(f"CI=true {manager} run {name}" for name in chosen)
            yield Check(f"{manager}_{role}", role, commands, absent(manager) or missing)
            continue
        for check in _node_tools(folder, needs):
            if check.role == role:
                # A workspace keeps its members' programs at its top.
                program = f"node_modules/.bin/{check.command.split()[0]}"
                top = next((path for path in installed if (path / program).exists()), folder.path)
                command = f"{folder.way_to(top / 'node_modules/.bin')}/{check.command}"
                yield replace(check, command=command, missing=missing)


def _node_tools(folder: Folder, needs: Container[str]) -> Iterator[Check]:
    yield from (check for name, check in _NODE.items() if name in needs)
    if "typescript" in needs and (settings := folder.text("tsconfig.json")):
        # Only a build follows references, and Vite's projects keep all their files behind those.
        mode = "--build" if '"references"' in settings else "--noEmit"
        yield Check("tsc", "types", f"{'vue-tsc' if 'vue-tsc' in needs else 'tsc'} {mode}")


def rust(folder: Folder) -> Iterator[Check]:
    if folder.has("Cargo.toml"):
        yield _plain("cargo_fmt", "format", "cargo fmt --all")
        yield _plain("clippy", "lint", "cargo clippy -q --workspace --all-targets -- -D warnings")
        yield _plain("cargo_test", "test", "cargo test -q --workspace")


def go(folder: Folder) -> Iterator[Check]:
    if folder.has("go.mod"):
        yield _plain("gofmt", "format", "go fmt ./...")
        yield _plain("go_vet", "lint", "go vet ./...")
        if folder.has(".golangci.*"):
            yield _plain("golangci_lint", "lint", "golangci-lint run")
        yield _plain("go_test", "test", "go test ./...")


def make(folder: Folder, found: list[Check]) -> Iterator[Check]:
    makefile = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", folder.text(*MAKEFILES))
    found_rules = re.findall(r"(?m)^([\w-][\w -]*):(?!:?=)(.*)\n((?:\t.*\n)*)", makefile)
    rules = {name: rest for targets, *rest in found_rules for name in targets.split()}
    covered = {check.tool.replace("_", " ") for check in found}
    for role, names in _TASKS.items():
        for name in [name for name in names if name in rules][:1]:
            needed, recipe = rules[name]
            lines = recipe.splitlines()
            # A target that only calls tools that were found would run them twice.
            repeats = lines and all(any(tool in line for tool in covered) for line in lines)
            if not repeats and (lines or needed.strip()):
                yield _plain(f"make_{role}", role, f"make {name}")


def _plain(tool: str, role: Role, command: str) -> Check:
    return Check(tool, role, command, absent(command.split()[0]))
