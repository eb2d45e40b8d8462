"""What is known of the shell at one point of a script, and what a word comes to there."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice

from devbuddy.base.paths import resolved
from devbuddy.base.text import for_system
from devbuddy.bash_analysis.traces import Traces
from devbuddy.bash_analysis.words import Piece, Word
from devbuddy.project.surroundings import Surroundings

# In an argument, this stands for text that is not known before the command runs.
UNKNOWN = "\0"
# Any number of unknown arguments: more than an option could take for its values.
ANYTHING = [UNKNOWN] * 3
# A file that, matched by a pattern, would pass for an option or for an operator of `find`.
ODD_NAME = re.compile(r"^[-+;(){!,]|[\0-\x08]")

# While a word is expanded, its unquoted special characters are held as control characters.
_SPECIAL, _HELD = "*?[{,}~", "\x01\x02\x03\x04\x05\x06\x07"
_HOLD, _RELEASE = str.maketrans(_SPECIAL, _HELD), str.maketrans(_HELD, _SPECIAL)
_SPLITS = "\x08"
_CONTROL = re.compile(r"[\0-\x08]")
_GLOB = re.compile("[\x01\x02\x03]")
_BRACES = re.compile("\x04([^\x04\x06]*\x05[^\x04\x06]*)\x06")
SET_BY_BASH = re.compile(r"_|OLDPWD|SHLVL|BASH\w*|S?RANDOM|SECONDS|LINENO|IFS|REPLY|OPTIND|OPTARG")
_MOST_WORDS = 2000


@dataclass
class Scope:
    """The shell's folder and variables at one point of a script, as far as they are known."""

    where: Surroundings
    environment: Mapping[str, str]
    # None once it is not known which folder the shell is in.
    folder: str | None
    # Set once the script has changed a variable or a definition that programs may depend on.
    altered: bool = False
    made_folders: set[str] = field(default_factory=set)
    traces: Traces = field(default_factory=Traces)
    # The variables of the `for` loops around here, with their values on this round.
    bound: Mapping[str, str] = field(default_factory=dict)

    def path(self, argument: str) -> str | None:
        """The absolute path that an argument names, if that is known."""
        if UNKNOWN in argument or not (self.folder or argument.startswith("/")):
            return None
        path = os.path.join(self.folder or "", for_system(argument))
        # To the command, this is its own folder and not devbuddy's.
        return None if "self/cwd" in path else path

    def expand(self, word: Word) -> list[str]:
        """The arguments that bash makes of a word."""
        held = "".join(map(self._hold, word.pieces))
        choices = [held]
        if _may_have_braces(held):
            choices = list(islice(_braces(held), _MOST_WORDS)) if len(held) < 1000 else []
            # Braces come first in bash, and so can make new names of variables and users.
            renames = re.search("[$]|.~", word.source)
            nested = re.search("\x04[^\x06]*\x04", held[:1000])
            if renames or nested or "" in choices or not 1 < len(choices) < _MOST_WORDS:
                return ANYTHING
        return [argument for choice in choices for argument in self._finish(choice, word)]

    def _hold(self, piece: Piece) -> str:
        if piece.kind == "text" and not _CONTROL.search(piece.text):
            return piece.text if piece.quoted else piece.text.translate(_HOLD)
        if piece.kind == "pipe":
            return "/dev/fd/63"
        value = self._variable(piece.text) if piece.kind == "variable" else None
        if piece.quoted:
            return UNKNOWN if value is None else value
        whole = value and re.fullmatch(r"[\w./:@%+=,-]+", value) and not self.where.options
        return value if value and whole else _SPLITS

    def _variable(self, name: str) -> str | None:
        if self.altered or SET_BY_BASH.fullmatch(name):
            return None
        value = self.folder if name == "PWD" else self.bound.get(name, self.environment.get(name))
        return None if value is None or _CONTROL.search(value) else value

    def _finish(self, held: str, word: Word) -> list[str]:
        if re.match(r"~(?:/|$)", word.source):
            held = (self._variable("HOME") or UNKNOWN) + held[1:]
        elif held.startswith("\x07"):
            held = UNKNOWN + held[1:]
        elif re.match(r"\w+\+?=", word.source):
            held = re.sub("(?<=[=:])\x07", UNKNOWN, held)
        if _SPLITS in held or _may_have_braces(held):
            return ANYTHING
        if not _GLOB.search(held) or word.source == "[":
            return [held.translate(_RELEASE)]
        matches = self._glob(held)
        if matches is None or any(ODD_NAME.search(name) for name in matches):
            start = _GLOB.split(held)[0].translate(_RELEASE)
            return [start + UNKNOWN] * len(ANYTHING)
        return sorted(matches) or [held.translate(_RELEASE)]

    def _glob(self, held: str) -> list[str] | None:
        # Brackets follow the locale, and older versions of bash let `.*` match `..`.
        unsure = re.search(
            "[\0\x03]|(?:^|/)\\.(?:\x01|\x01*\x02|\x01+\\.)\x01*(?:/|$)", held[:1000]
        )
        if (
            unsure
            or len(held) > 1000
            or self.where.options
            or self.altered
            or self.path(held) is None
        ):
            return None
        found = [""]
        for part in re.split("(?<=/)", held):
            if not _GLOB.search(part):
                found = [start + part.translate(_RELEASE) for start in found]
                continue
            names = (start + name for start in found for name in self._names(start, part))
            found = list(islice(names, _MOST_WORDS))
            if len(found) == _MOST_WORDS:
                return None
        if not _GLOB.search(held.rpartition("/")[2]):
            # `*/name` matches more once the script has made such a file.
            self.traces.stale |= any(
                self.traces.has_written(resolved(self.path(n) or "/")) for n in found
            )
        return [name for name in found if os.path.lexists(self.path(name) or "")]

    def _names(self, folder: str, part: str) -> Iterator[str]:
        held = part.removesuffix("/")
        pattern = re.sub(r"[*?[]", r"[\g<0>]", for_system(held)).translate(_RELEASE)
        self.traces.lists(self.path(folder) or "/", pattern)
        try:
            names = os.listdir(self.path(folder) or "")
        except OSError:
            return
        for name in names:
            if fnmatchcase(name, pattern) and (held[0] == "." or name[0] != "."):
                yield name + part[len(held) :]


def _may_have_braces(held: str) -> bool:
    inside = held.partition("\x04")[2].rpartition("\x06")[0]
    return "\x05" in inside or ".." in inside


def _braces(held: str) -> Iterator[str]:
    pending = [held]
    while pending:
        text = pending.pop()
        if found := _BRACES.search(text):
            choices = reversed(found[1].split("\x05"))
            pending += (text[: found.start()] + choice + text[found.end() :] for choice in choices)
        else:
            yield text
