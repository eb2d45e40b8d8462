"""What a script's variables probably hold, and above all which of them are empty."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from devbuddy.bash_analysis.scope import SET_BY_BASH, UNKNOWN, Scope
from devbuddy.bash_analysis.words import Piece, Word

_NAME = r"[A-Za-z_]\w*"
_WITH_FALLBACK = re.compile(rf"\$\{{({_NAME})(:?[?=-]|%(?=/\}}))((?:[^{{}}`(]|\$\{{\w+\}})*)\}}")
_GETS_ARGUMENTS = re.compile(r"\(\s*\)|\bfunction\b|\bset (?![-+]\w)")
_ALWAYS_SET = re.compile(r"E?UID|PPID|PWD|HOST(?:NAME|TYPE)|(?:OS|MACH)TYPE|EPOCH\w+|MAPFILE")
_DECLARES = ("export", "local", "declare", "typeset", "readonly")
_FILLS = ("read", "mapfile", "readarray", "getopts", "printf", "let")
_LARGEST_SOURCED = 200_000


@dataclass
class Variables:
    """A shell's variables, taken at face value. One that is not in `values` is unset."""

    values: dict[str, str]
    unexported: set[str] = field(default_factory=set)
    # The script stops, or puts something else, where one of these is empty.
    guarded: set[str] = field(default_factory=set)
    has_arguments: bool = False
    stops_if_unset: bool = False
    exports_all: bool = False

    def simplified(self, command: str) -> str:
        """The command with `${NAME:?}`, `${NAME:-other}` and the like as what they come to."""

        def plain(found: re.Match[str]) -> str:
            name, sign, other = found.groups()
            is_kept = self.values.get(name) or (name in self.values and sign[0] != ":")
            if is_kept or sign == "%" or not (other or "?" in sign):
                return f"${{{name}}}"
            if "-" in sign and not re.search(rf"(?<![\w${{]){name}\b", command):
                return other
            self.guarded.add(name)
            return f"${{{name}}}"

        self.has_arguments = bool(_GETS_ARGUMENTS.search(command))
        return _WITH_FALLBACK.sub(plain, command)

    def for_subshell(self) -> "Variables":
        return replace(self, values=dict(self.values), unexported=set(self.unexported))

    def for_new_shell(self, settings: Iterable[str]) -> "Variables":
        """What `bash -c` starts with, if `settings` such as `NAME=value` stand before it."""
        values = {name: v for name, v in self.values.items() if name not in self.unexported}
        values |= {found[1]: UNKNOWN for s in settings if (found := re.match(rf"({_NAME})=", s))}
        return Variables(values, guarded=self.guarded, has_arguments=True)

    def without_empty(self, word: Word) -> Word:
        """The word, less the variables in it that come to nothing."""
        pieces = tuple(piece for piece in word.pieces if not self._is_empty(piece))
        # `""` names no file, and would be taken for the folder itself.
        is_blank = pieces and all(piece.kind == "text" and not piece.text for piece in pieces)
        return word if is_blank else replace(word, pieces=pieces)

    def assign(self, word: Word, scope: Scope, *, exported: bool = False) -> None:
        if not (found := re.match(rf"({_NAME})(\+?=|$)", word.source)):
            return
        name, sign = found.groups()
        if exported or self.exports_all:
            self.unexported.discard(name)
        elif name not in self.values:
            self.unexported.add(name)
        if not sign:
            return
        start, _, value = "".join(scope.expand(word)[:1]).partition("=")
        if re.match(r"\w+=~(?:/|$)", word.source):
            value = self.values.get("HOME", UNKNOWN) + value[1:]
        # `NAME=(a b)` and `NAME+=a` have no value that could be used.
        self.values[name] = value if start == name and word.understood else UNKNOWN

    def follow(self, words: Sequence[Word], scope: Scope) -> None:
        """Take in what a builtin does to them."""
        name, *arguments = (word.source for word in words)
        if name in _DECLARES:
            for word in words[1:]:
                self.assign(word, scope, exported=name == "export" or "-x" in arguments)
        elif name == "unset":
            for argument in arguments:
                self.values.pop(argument, None)
        elif name == "set":
            options = " ".join(arguments)
            self.stops_if_unset |= bool(re.search(r"(?<!\S)-\w*u|o nounset", options))
            self.exports_all |= bool(re.search(r"(?<!\S)-\w*a|o allexport", options))
        elif name in ("for", "select"):
            self._lose(arguments[:1])
        elif name in _FILLS and (name != "printf" or "-v" in arguments):
            self._lose(re.findall(rf"(?<![\w${{]){_NAME}", " ".join(arguments)))
        elif name in ("source", ".") and arguments:
            path = scope.path("".join(scope.expand(words[1])[:1]))
            self._lose(name for name in _assigned_in(path or "") if not self.values.get(name))

    def _lose(self, names: Iterable[str]) -> None:
        self.values.update(dict.fromkeys(list(names), UNKNOWN))

    def _is_empty(self, piece: Piece) -> bool:
        name = piece.text
        if piece.kind == "argument":
            return not (self.has_arguments or self.stops_if_unset)
        if piece.kind not in ("variable", "altered") or name in self.guarded:
            return False
        if name in self.values:
            return not self.values[name]
        return not (
            self.stops_if_unset or SET_BY_BASH.fullmatch(name) or _ALWAYS_SET.fullmatch(name)
        )


def _assigned_in(path: str) -> list[str]:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, encoding="latin-1") as file:
                return re.findall(rf"\b({_NAME})=(?!(?:''|\"\")?\s)", file.read(_LARGEST_SOURCED))
    return []
