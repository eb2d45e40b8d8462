"""A command's private terminal, and the user's keys on their way to it."""

import fcntl
import os
import re
import termios
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from devbuddy.shell.process import read

_LOCAL_FLAGS = 3
_SCREEN_SWITCH = re.compile(rb"\x1b\[\?(?:1049|1047|47)([hl])")


@dataclass(frozen=True)
class User:
    """`keys` is a descriptor that delivers keys one by one; `show` writes to their terminal."""

    keys: int
    show: Callable[[bytes], None]


class PrivateTerminal:
    """Whatever a command does to its terminal, the user's stays as it was."""

    def __init__(self, user: User, on_password: Callable[[str], None]) -> None:
        self.master, self.slave = os.openpty()
        self.path = os.ttyname(self.slave)
        self.user = user
        self._on_password = on_password
        self._hidden = bytearray()
        self._open_line = False
        self._wrote_last = False
        self._keys_ended = False
        self._full_screen = False
        os.set_blocking(self.master, False)
        self.follow_size()

    @property
    def prompting(self) -> bool:
        """It looks as if the command is waiting for the user."""
        return self._open_line and (self._wrote_last or self._hides_input())

    def key_source(self) -> dict[int, Callable[[], None]]:
        return {} if self._keys_ended else {self.user.keys: self._forward_keys}

    def saw_output(self, data: bytes) -> None:
        """`read -s -p` writes its prompt to stderr, not to the terminal."""
        self._open_line, self._wrote_last = not data.endswith(b"\n"), False

    def relay(self) -> None:
        if data := read(self.master):
            self._open_line, self._wrote_last = not data.endswith(b"\n"), True
            self.user.show(data)

    def outside_full_screen(self, data: bytes) -> bytes:
        """What an editor or a pager draws is gone when it quits, and is no use as context."""
        pieces = _SCREEN_SWITCH.split(data)
        kept = b"" if self._full_screen else pieces[0]
        for switch, piece in zip(pieces[1::2], pieces[2::2], strict=True):
            self._full_screen = switch == b"h"
            kept += b"" if self._full_screen else piece
        return kept

    def follow_size(self) -> None:
        with suppress(OSError):
            size = fcntl.ioctl(self.user.keys, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self.slave, termios.TIOCSWINSZ, size)

    def _hides_input(self) -> bool:
        # Editors turn echo off too, but do not read whole lines.
        with suppress(termios.error):
            flags: int = termios.tcgetattr(self.slave)[_LOCAL_FLAGS]
            return flags & (termios.ECHO | termios.ICANON) == termios.ICANON
        return False

    def _forward_keys(self) -> None:
        keys = read(self.user.keys)
        self._keys_ended = not keys
        if self._hides_input():
            self._note_hidden(keys)
        if keys.endswith((b"\r", b"\n")):
            self._open_line = False
        with suppress(OSError):
            os.write(self.master, keys)

    def _note_hidden(self, keys: bytes) -> None:
        for key in keys:
            if key in b"\r\n":
                self._on_password(self._hidden.decode(errors="replace"))
            if key in b"\r\n\x15":
                self._hidden.clear()
            elif key in b"\x7f\b":
                del self._hidden[-1:]
            else:
                self._hidden.append(key)
