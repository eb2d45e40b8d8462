"""Every request repeats the conversation, so each turn is put into wire format only once."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from operator import is_
from typing import Generic, TypeVar

from devbuddy.messages import Message

T = TypeVar("T")


class TurnCache(Generic[T]):
    """What `convert` made of the last request's turns. It must depend on the turn alone."""

    def __init__(self, convert: Callable[[Message], T]) -> None:
        self._convert = convert
        # One value, as an abandoned request's thread may still be here.
        self._last: tuple[list[Message], list[T]] = [], []

    def __call__(self, messages: Sequence[Message]) -> list[T]:
        before, converted = self._last
        same = sum(takewhile(bool, map(is_, before, messages)))
        converted = [*converted[:same], *map(self._convert, messages[same:])]
        self._last = list(messages), converted
        return converted
