"""The cheat sheet in `commands.txt`, and the search in it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from devbuddy.llm.hints.terms import data_lines, terms

Terms = frozenset[str]

_MOST = 3
_LEAST_LIKENESS, _LEAST_FOR_THE_REST = 0.35, 0.55
# A wrong entry does more harm than none: most of its wording must be in the task.
_LEAST_COVERED = 0.58
_SHARE_OF_BEST = 0.8
# An entry that is worded with one of these is only for a task that has it too.
_DECISIVE = """
add change copy count create delete extract move pack rename replace save sort linewise spelled
"""
_VAGUE = "print file folder text all not line 0"
_SAVING = re.compile(r"(?<=sed) -i(?: '')?| -o FILE| > (?:NEW|FILE.tmp && mv FILE.tmp FILE)$")


class Entry(NamedTuple):
    """A command, what it is for, and the terms of each way to ask for it."""

    title: str
    command: str
    phrasings: tuple[Terms, ...]
    writes: bool


class Sheet:
    """Entries, found by the cosine of their terms and a task's. A rare term weighs more."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        uses = Counter(term for entry in entries for term in Terms().union(*entry.phrasings))
        self._weights = {term: math.log(len(entries) / count) for term, count in uses.items()}
        self._decisive, self._vague = terms(_DECISIVE), terms(_VAGUE)

    def nearest(self, task: str) -> list[Entry]:
        """The likest, and one more for what the first of them leaves out."""
        asked = terms(task).intersection(self._weights)
        if not (found := self._likest(asked, asked, _LEAST_LIKENESS)):
            return []
        rest = asked.difference(self._vague, *found[0].phrasings)
        fitting = self._likest(rest, asked, _LEAST_FOR_THE_REST)
        more = [entry for entry in fitting if any(len(p & rest) > 1 for p in entry.phrasings)][:1]
        return list(dict.fromkeys(found[: _MOST - len(more)] + more))

    def _likest(self, wanted: Terms, asked: Terms, least: float) -> list[Entry]:
        scores = {
            entry: max(self._likeness(phrasing, wanted, asked) for phrasing in entry.phrasings)
            for entry in self.entries
        }
        least = max(least, _SHARE_OF_BEST * max(scores.values()))
        likest = (entry for entry, score in scores.items() if score >= least)
        return sorted(likest, key=scores.__getitem__, reverse=True)

    def _likeness(self, phrasing: Terms, wanted: Terms, asked: Terms) -> float:
        """`wanted` is the part of what is `asked` that an entry is sought for."""
        # A command that deletes must never be put beside a task that does not ask for that.
        if (phrasing & self._decisive) - asked or not (shared := self._weight(phrasing & wanted)):
            return 0
        if self._weight(phrasing & asked) < _LEAST_COVERED * self._weight(phrasing):
            return 0
        if phrasing & asked <= self._vague and not phrasing <= asked:
            return 0
        return shared / math.sqrt(self._weight(phrasing - (asked - wanted)) * self._weight(wanted))

    def _weight(self, group: Terms) -> float:
        return math.fsum(map(self._weights.__getitem__, group))


@cache
def cheat_sheet(gnu: bool, only_reading: bool = False) -> Sheet:
    """For GNU's tools or BSD's. With `only_reading`, a command prints what it would have saved."""
    entries = list(_entries(gnu))
    if only_reading:
        entries = [
            entry._replace(command=_SAVING.sub("", entry.command))
            for entry in entries
            if not entry.writes or _SAVING.search(entry.command)
        ]
    return Sheet(entries)


def _entries(gnu: bool) -> Iterator[Entry]:
    phrasings: list[str] = []
    writes = False
    for line in data_lines("commands.txt"):
        first, _, rest = line.partition(" ")
        if first in ("#", "#!"):
            phrasings, writes = rest.split(" | "), first == "#!"
        elif first != ("bsd" if gnu else "gnu"):
            command = rest if first in ("gnu", "bsd") else line
            command = command if gnu else command.replace("sed -i ", "sed -i '' ")
            yield Entry(phrasings[0], command, tuple(map(terms, phrasings)), writes)
