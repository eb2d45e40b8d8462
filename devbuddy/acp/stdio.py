"""Keeping stdin and stdout for the protocol alone."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PIECE = 1 << 16
_LAST_WORDS_SECONDS = 2


@contextmanager
def protocol_socket() -> Iterator[socket.socket]:
    """A socket that stands for stdin and stdout, which asyncio cannot watch if they are files.

    From here on, a stray print goes to stderr, and no child process can read a message.
    """
    source, sink = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    inner, outer = socket.socketpair()
    threading.Thread(target=_read, args=(source, outer), daemon=True).start()
    writing = threading.Thread(target=_write, args=(outer, sink), daemon=True)
    writing.start()
    try:
        with inner:
            yield inner
    finally:
        writing.join(_LAST_WORDS_SECONDS)


def _read(source: int, outer: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(source, _PIECE):
            outer.sendall(data)
    with suppress(OSError):
        outer.shutdown(socket.SHUT_WR)


def _write(outer: socket.socket, sink: int) -> None:
    with suppress(OSError), open(sink, "wb") as stream:
        while data := outer.recv(_PIECE):
            stream.write(data)
            stream.flush()
    # An editor that no longer listens has left.
    with suppress(OSError):
        outer.shutdown(socket.SHUT_RDWR)
