"""Reading a reply on a thread of its own, so that no stalled connection can hold up a cancel."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from queue import SimpleQueue
from typing import TypeVar

from devbuddy.base.cancellation import Cancellation, Cancelled

T = TypeVar("T")

_TIME_TO_STOP = 0.2
_stopped: ContextVar[threading.Event | None] = ContextVar("stopped", default=None)


def stop_if_abandoned() -> None:
    """For a source that has no socket to cut yet: it must not send what nobody waits for."""
    if (stopped := _stopped.get()) and stopped.is_set():
        raise Cancelled


def in_background(
    items: Iterator[T], cancellation: Cancellation, abort: Callable[[], None]
) -> Generator[T, None, None]:
    """Yield `items`. If the caller stops first, for any reason, `abort` cuts their source off."""
    # An item in a tuple, an error, or None at the end.
    queue: SimpleQueue[tuple[T] | BaseException | None] = SimpleQueue()
    stopped, ended = threading.Event(), threading.Event()

    def read() -> None:
        _stopped.set(stopped)
        end = None
        try:
            for item in items:
                if stopped.is_set():
                    break
                queue.put((item,))
            if isinstance(items, Generator):
                items.close()
        except BaseException as error:
            end = error
        ended.set()
        queue.put(end)

    with cancellation.calling(lambda: queue.put(Cancelled())):
        threading.Thread(target=read, daemon=True).start()
        try:
            while (next_one := queue.get()) is not None:
                if isinstance(next_one, BaseException):
                    raise next_one
                cancellation.check()
                yield next_one[0]
        finally:
            if not ended.is_set():
                stopped.set()
                abort()
                ended.wait(_TIME_TO_STOP)
