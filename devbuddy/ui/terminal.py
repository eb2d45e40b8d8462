"""The user's keyboard, which is there even when stdin is a pipe."""

import os
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_INPUT, _LOCAL, _KEYS = 0, 3, 6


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


@contextmanager
def quiet() -> Iterator[None]:
    """Keys arrive one by one and are not echoed; Ctrl+C still interrupts."""
    descriptor = keyboard()
    if descriptor is None:
        yield
        return
    before = termios.tcgetattr(descriptor)
    during = termios.tcgetattr(descriptor)
    during[_INPUT] &= ~termios.ICRNL
    during[_LOCAL] &= ~(termios.ECHO | termios.ICANON)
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
