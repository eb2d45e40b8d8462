"""The one place that decides whether a request goes ahead, is refused, or is put to the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from devbuddy.consent.request import Allow, Deny, Mode, Request
from devbuddy.consent.rules import Rule, Rules, Scope
from devbuddy.events import Acted, Event


@dataclass(frozen=True)
class Always:
    """A yes that also keeps the rules that were offered."""

    scope: Scope


# Gets the request, the rules to offer for "always", and why it is asked if that is not plain.
Ask = Callable[[Request, Sequence[Rule], str], Allow | Deny | Always]


class Gate:
    def __init__(self, mode: Mode, root: Path, ask: Ask) -> None:
        self.mode = mode
        self.rules = Rules(root)
        self._ask = ask
        self._wished = False

    def observe(self, event: Event) -> None:
        if isinstance(event, Acted):
            self._wished = event.unasked

    def __call__(self, request: Request) -> Allow | Deny:
        if self.mode == "all":
            return Allow()
        answer = self._ask(request, (), "")
        return Allow() if isinstance(answer, Always) else answer
