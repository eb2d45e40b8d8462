"""A command's live output, behind a bar so that it cannot pass for devbuddy's own words."""

import re
import sys

from devbuddy.base.text import plain
from devbuddy.ui.formats import coloured
from devbuddy.ui.screen import Screen, columns

_BAR = "  │ "
_COLOUR_OR_CHARACTER = re.compile(r"\x1b\[[0-9;:]*m|.")
_FILLER = re.compile(r"(?<=\S) {4,}|([-=_.*#~─])\1{4,}")
# What a program lays its lines out for, when it writes to a pipe.
_USUAL_WIDTH = 80


class OutputLines:
    """A command's output on the screen, while it arrives."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._column = 0
        # The line so far, while it is on one row and may still be squeezed.
        self._row: str | None = ""
        self._returned = False
        self._redrawing = False

    def write(self, text: str) -> bool:
        """Returns whether the cursor is now at the start of a line."""
        screen, out = self._screen, []
        if not (self._column and screen.mid_line):
            screen.block("")
            self._column = 0
        for piece in filter(None, re.split(r"([\r\n])", text)):
            if piece == "\r":
                self._returned = self._redrawing = True
                continue
            if self._returned and self._column and piece != "\n":
                out.append("\r\x1b[K" if screen.live else "\n")
                self._column = 0
            self._returned = False
            out.append("" if self._column else self._bar())
            out.append(self._end_line() if piece == "\n" else self._text(piece))
        screen.output("".join(out))
        return not self._column

    def close(self) -> None:
        if self._column:
            self.write("\n")

    def _bar(self) -> str:
        self._column, self._row = len(_BAR), ""
        return self._screen.paint("dim", _BAR)

    def _end_line(self) -> str:
        self._column, self._redrawing = 0, False
        return "\x1b[0m\n" if self._screen.colour else "\n"

    def _text(self, piece: str) -> str:
        if self._row is not None and self._screen.live:
            row = self._row + piece
            if squeezed := _squeezed(row, self._screen.width - len(_BAR)):
                drawn = "\r\x1b[K" + self._bar() + self._fitted(squeezed)
                self._row = row
                return drawn
            self._row = row if len(row) < 10 * _USUAL_WIDTH else None
        return self._fitted(piece)

    def _fitted(self, piece: str) -> str:
        """A long line goes on behind another bar. A progress bar is cut, to stay on one row."""
        width, out = self._screen.width if self._screen.live else sys.maxsize, []
        for part in _COLOUR_OR_CHARACTER.findall(coloured(piece, self._screen.colour)):
            part = " " * (8 - (self._column - len(_BAR)) % 8) if part == "\t" else part
            needed = 0 if part.startswith("\x1b") else columns(part)
            if self._column + needed > width:
                if self._redrawing:
                    continue
                out.append("\n" + self._bar())
                self._row = None
            out.append(part)
            self._column += needed
        return "".join(out)


def _squeezed(line: str, room: int) -> str:
    """The line with shorter rules and padding, if it needs that and then fits. Else nothing."""
    if "\t" in line or not _FILLER.search(line):
        return ""
    used = columns(plain(line))
    if not room < used <= _USUAL_WIDTH:
        return ""
    for _ in range(used - room):
        runs = list(_FILLER.finditer(line))
        if not runs:
            return ""
        start = max(runs, key=lambda run: len(run[0])).start()
        line = line[:start] + line[start + 1 :]
    return line
