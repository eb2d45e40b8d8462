"""The user's keyboard, which is there even when stdin is a pipe."""

import os
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TextIO

_INPUT, _OUTPUT, _LOCAL, _KEYS = 0, 1, 3, 6


@cache
def _open() -> int | None:
    if os.isatty(0):
        return 0
    try:
        return os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return None


def keyboard() -> int | None:
    """The terminal's descriptor, unless there is none or reading it would stop this process."""
    descriptor = _open()
    with suppress(OSError):
        if descriptor is not None and os.tcgetpgrp(descriptor) != os.getpgrp():
            return None
    return descriptor


def open_for_writing() -> TextIO:
    """The terminal itself, for when stdout and stderr lead elsewhere."""
    return open(os.ttyname(0) if os.isatty(0) else "/dev/tty", "w", errors="replace")


@contextmanager
def quiet(*, raw: bool = False) -> Iterator[None]:
    """Keys arrive one by one and are not echoed. Unless `raw`, Ctrl+C still interrupts."""
    descriptor = keyboard()
    if descriptor is None:
        yield
        return
    before = termios.tcgetattr(descriptor)
    during = termios.tcgetattr(descriptor)
    during[_INPUT] &= ~termios.ICRNL
    during[_LOCAL] &= ~(termios.ECHO | termios.ICANON)
    if raw:
        during[_INPUT] &= ~termios.IXON
        during[_OUTPUT] &= ~termios.OPOST
        during[_LOCAL] &= ~(termios.ISIG | termios.IEXTEN)
    during[_KEYS][termios.VMIN], during[_KEYS][termios.VTIME] = 1, 0
    try:
        termios.tcsetattr(descriptor, termios.TCSANOW, during)
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(descriptor, termios.TCSANOW, before)


def read_key() -> str:
    descriptor = keyboard()
    with quiet():
        return "" if descriptor is None else os.read(descriptor, 16).decode(errors="ignore")
