"""An answer that streams in: plain text at first, and Markdown once a block has settled.

Each block is rendered once, so the cost grows only with the answer's length.
"""

import re

from devbuddy.base.fences import fence_after
from devbuddy.base.text import visible
from devbuddy.ui.screen import Screen, columns

_PREVIEW_ROWS = 12


class AnswerStream:
    """An answer on the screen, while it arrives."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._block: list[str] = []
        self._line: list[str] = []
        self._fence = ""
        self._rows = [""]

    def feed(self, text: str) -> None:
        text = visible(text.replace("\r", ""))
        if not self._screen.live:
            self._screen.write(text)
            return
        unsettled: list[str] = []
        for piece in text.splitlines(keepends=True):
            if self._starts_block(piece):
                self._settle(gap="\n")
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
        self._fence = fence_after(self._block[-1].strip(), self._fence)

    def _settle(self, gap: str = "") -> None:
        text, self._block, self._rows = "".join(self._block), [], [""]
        if text.strip():
            self._screen.markdown(text)
            self._screen.write(gap)

    def _preview(self, text: str) -> None:
        """Show the block's last few rows: what scrolls off the top could not be erased."""
        screen, rows = self._screen, self._rows
        room, used = screen.width - 1, columns(rows[-1])
        for piece in re.findall(r"\n|[!-~]{1,16}|.", text.replace("\t", "    ")):
            if piece == "\n" or used + columns(piece) > room:
                rows.append("")
                used, piece = 0, piece.strip(" ")
            rows[-1] += piece.strip("\n")
            used += columns(piece.strip("\n"))
        # When a window narrows, tmux scrolls by as many rows as rewrapping adds.
        above = max(screen.rows_printed // 2, 2)
        del rows[: -max(min(screen.height // 4, above, _PREVIEW_ROWS), 1)]
        screen.preview([screen.fit(row) for row in rows])
