"""What comes with a task."""

from dataclasses import replace
from typing import Self

from devbuddy.base.records import frozen
from devbuddy.messages import Image


@frozen
class Attached:
    """The files that a message names, piped input, and the like."""

    text: str = ""
    images: tuple[Image, ...] = ()

    def between(self, before: str = "", after: str = "") -> Self:
        return replace(self, text="\n\n".join(filter(None, [before, self.text, after])))


NOTHING = Attached()
