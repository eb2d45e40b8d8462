"""The last frame of output that moves the cursor up to draw its lines again."""

import re

from devbuddy.base.text import plain

# Up, back to a saved place, or to the top of the screen.
MOVES_UP = re.compile(rb"\x1b(?:\[\d{0,6}[AF]|[M8c]|\[u|\[(?:[01];[01])?H)")
_STEP = re.compile(r"([\r\n])|\x1b\[(\d{0,6})([A-GJKsu])|\x1b(?:\[(?:[01];[01])?(H)|([M78c]))")


def last_frame(text: str) -> str:
    page = _Page()
    position = 0
    for step in _STEP.finditer(text):
        if step.start() > position:
            page.write(plain(text[position : step.start()]))
        page.obey(step[1] or step[3] or step[4] or step[5], int(step[2] or 0))
        position = step.end()
    page.write(plain(text[position:]))
    return page.text()


class _Page:
    """A terminal without edges, so that nothing scrolls away or wraps."""

    def __init__(self) -> None:
        self._lines = [""]
        self._row = self._column = 0
        self._saved = (0, 0)
        # The screen starts where it was first cleared, so what came before that is kept.
        self._top: int | None = None

    def write(self, text: str) -> None:
        if text:
            # A frame that starts its line replaces it, as after a carriage return.
            line, end = self._lines[self._row] if self._column else "", self._column + len(text)
            self._lines[self._row] = line[: self._column].ljust(self._column) + text + line[end:]
            self._column = end

    def obey(self, code: str, number: int) -> None:
        count, line = max(number, 1), self._lines[self._row]
        if code in "\r\nEF":
            self._column = 0
        if code in "AFM":
            self._row = max(self._row - count, 0)
        elif code in "\nBE":
            self._row = min(self._row + count, len(self._lines))
            self._lines += [""] * (self._row == len(self._lines))
        elif code in "CDG":
            column = {"C": self._column + count, "D": self._column - count, "G": count - 1}[code]
            self._column = max(min(column, len(line) + 200), 0)
        elif code == "K":
            self._lines[self._row] = "" if number else line[: self._column]
        elif code in "Hc" or (code, number) == ("J", 2):
            self._to_top(clear=code != "H")
        elif code == "J" and not number:
            self._lines[self._row :] = [line[: self._column]]
        elif code in "s7":
            self._saved = self._row, self._column
        elif code in "u8":
            self._row, self._column = min(self._saved[0], len(self._lines) - 1), self._saved[1]

    def _to_top(self, *, clear: bool) -> None:
        if self._top is None:
            self._lines += [""] * bool(self._lines[-1])
            self._top = len(self._lines) - 1
        self._row, self._column = min(self._top, len(self._lines) - 1), 0
        if clear:
            self._lines[self._row :] = [""]

    def text(self) -> str:
        text = "\n".join(self._lines)
        return text.rstrip("\n") + "\n" * text.endswith("\n")
