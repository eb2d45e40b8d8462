"""Where a script probably writes, when that cannot be established. Nothing is promised on it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from devbuddy.base.paths import resolved
from devbuddy.bash_analysis.call import Call, Effect
from devbuddy.bash_analysis.scope import UNKNOWN, Scope
from devbuddy.bash_analysis.syntax import Step
from devbuddy.bash_analysis.walk import Walk, opening_scope
from devbuddy.project.surroundings import Surroundings

_SETTING = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# `${NAME:?}` and `${NAME:-other}` are `$NAME` if that is set.
_GUARDED = re.compile(r"\$\{([A-Za-z_]\w*):?([?=-])[^{}`(]*\}")


def likely_calls(command: str, where: Surroundings) -> list[Call]:
    """The calls if every `cd` works, and nothing but plain assignments changes a variable."""
    calls = _trusted_calls(command, where, unrolls=False)
    if {"for", "rm"} <= {call.name for call in calls}:
        # Only a loop's single rounds show that it deletes the home folder.
        calls += (call for call in _trusted_calls(command, where, unrolls=True) if call.wiped)
    return calls


def _trusted_calls(command: str, where: Surroundings, *, unrolls: bool) -> list[Call]:
    scope = opening_scope(where)
    walk = _TrustingWalk(dict(scope.environment), scope.folder, unrolls)

    def plain(found: re.Match[str]) -> str:
        is_set = found[2] == "?" or scope.environment.get(found[1])
        return f"${{{found[1]}}}" if is_set else found[0]

    walk.script(_GUARDED.sub(plain, command), scope, 0)
    return walk.calls


def likely_places(calls: Sequence[Call]) -> list[Path]:
    places = [path for call in calls for path in (*call.written, *call.near)]
    if any(call.near for call in calls):
        # The paths that were not worked out probably come from a loop's list, or from `find`.
        places += (path for call in calls for path in call.visited)
    for call in calls:
        if call.name == "git" and call.effect & Effect.UNKNOWN and call.scope.folder:
            places.append(Path(resolved(call.scope.folder)))
    return [path for path in dict.fromkeys(places) if not _is_shared(path)]


def _is_shared(path: Path) -> bool:
    """Like /tmp, where what changes meanwhile is mostly other programs' work."""
    return os.path.isdir(path) and bool(path.stat().st_mode & 0o1000)


class _TrustingWalk(Walk):
    """A walk that takes variables and the folder at face value."""

    def __init__(self, variables: dict[str, str], folder: str | None, unrolls: bool) -> None:
        super().__init__(unrolls)
        self._variables = variables
        self._folder = folder

    def script(self, source: str, scope: Scope, depth: int, *, substituted: bool = False) -> None:
        outer, self._folder = self._folder, scope.folder or self._folder
        super().script(source, scope, depth, substituted=substituted)
        self._folder = outer

    def _step(self, step: Step, scope: Scope, depth: int) -> Call:
        scope.altered, scope.folder, scope.environment = False, self._folder, self._variables
        settings = step.words[1:] if _sets_variables(step) else step.assignments * (not step.words)
        for word in settings:
            if found := _SETTING.fullmatch("".join(scope.expand(word)[:1])):
                self._set(found[1], found[2], word.source)
        call = super()._step(step, scope, depth)
        if call.name in ("cd", "pushd"):
            scope.folder = self._folder
            path = scope.path(
                call.arguments[-1] if call.arguments else self._variables.get("HOME", "")
            )
            self._folder = os.path.normpath(path) if path else self._folder
        elif call.name == "rm" and any(re.match(r"-\w*[rR]|--rec", w) for w in call.arguments):
            # A `*` that cannot be expanded here still takes all that its folder holds.
            sweeps = (w for w in step.words if re.fullmatch(r"(?:[^*?[]*/)?\*", w.source))
            for word in sweeps:
                start, unknown, rest = scope.expand(word)[0].partition(UNKNOWN)
                sure = unknown and not rest and bool(start) == (word.source != "*")
                if sure and (folder := scope.path(start)):
                    call.wiped.append(Path(resolved(folder)))
        elif call.name == "for" and step.words:
            scope.folder = self._folder
            call.visits(call.arguments[2:], with_folders=True)
            self._variables.pop("".join(call.arguments[:1]), None)
        return call

    def _set(self, name: str, value: str, source: str) -> None:
        if re.match(r"\w+=~(?:/|$)", source):
            value = self._variables.get("HOME", UNKNOWN) + value[1:]
        self._variables[name] = value


def _sets_variables(step: Step) -> bool:
    return bool(step.words) and step.words[0].source in ("export", "local", "declare", "readonly")
