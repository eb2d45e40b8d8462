"""An answer that streams in: plain text at first, and Markdown once a block has settled.

Each block is rendered once, so the cost grows only with the answer's length.
"""

import re

from devbuddy.text import visible
from devbuddy.ui.screen import Screen, columns

_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")


class AnswerStream:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._block: list[str] = []
        self._line: list[str] = []
        self._fence = ""
        self._first = True
        self._rows = 0
        self._column = 0

    def feed(self, text: str) -> None:
        text = visible(text.replace("\r", ""))
        if not self._screen.live:
            self._screen.write(text)
            return
        unsettled: list[str] = []
        for piece in text.splitlines(keepends=True):
            if self._starts_block(piece):
                self._settle()
                unsettled.clear()
            self._take(piece)
            unsettled.append(piece)
        self._preview("".join(unsettled))

    def close(self) -> None:
        self._block.append("".join(self._line))
        self._settle()
        self._screen.block("")

    def _starts_block(self, piece: str) -> bool:
        after_gap = not self._line and self._block and not self._block[-1].strip()
        return bool(after_gap) and not self._fence and not piece[0].isspace()

    def _take(self, piece: str) -> None:
        self._line.append(piece)
        if not piece.endswith("\n"):
            return
        self._block.append("".join(self._line))
        self._line = []
        if fence := _FENCE.fullmatch(self._block[-1]):
            if not self._fence:
                self._fence = fence[1]
            elif fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""

    def _settle(self) -> None:
        text, self._block = "".join(self._block), []
        if erase := self._erase():
            self._screen.write(erase)
        self._screen.mid_line = self._screen.mid_line and not self._screen.live
        if text.strip():
            self._screen.block("" if self._first else "\n")
            self._screen.markdown(text)
            self._first = False

    def _preview(self, text: str) -> None:
        """Rows are broken here, not by the terminal, so that their number is known."""
        width, height = self._screen.width - 1, max(self._screen.height - 3, 1)
        out = []
        for character in text.replace("\t", "    "):
            needed = columns(character)
            if character == "\n" or self._column + needed > width:
                out.append("\n")
                self._rows, self._column = self._rows + 1, 0
                # What scrolls off the top could not be erased.
                if self._rows >= height:
                    out.append(self._erase())
            if character != "\n":
                out.append(character)
                self._column += needed
        self._screen.write("".join(out))

    def _erase(self) -> str:
        rows, column = self._rows, self._column
        self._rows = self._column = 0
        return "\r\x1b[K" + "\x1b[A\x1b[K" * rows if rows or column else ""
