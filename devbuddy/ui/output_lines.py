"""A command's live output, behind a bar so that it cannot pass for devbuddy's own words."""

import re

from devbuddy.ui.formats import coloured
from devbuddy.ui.screen import Screen


class OutputLines:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._open = False
        self._returned = False

    def write(self, text: str) -> bool:
        """Returns whether the cursor is now at the start of a line."""
        screen, out = self._screen, []
        self._open = self._open and screen.mid_line
        if not self._open:
            screen.block("")
        for piece in filter(None, re.split(r"([\r\n])", text)):
            if piece == "\r":
                self._returned = self._open
                continue
            if self._returned and piece != "\n":
                out.append("\r\x1b[K" if screen.live else "\n")
                self._open = False
            out.append("" if self._open else screen.paint("dim", "  │ "))
            # A colour ends with its line.
            reset = "\x1b[0m" if screen.colour and piece == "\n" else ""
            out.append(reset + coloured(piece, screen.colour))
            self._open, self._returned = piece != "\n", False
        screen.write("".join(out))
        return not self._open

    def close(self) -> None:
        if self._open:
            self.write("\n")
