"""The one place that decides whether a request goes ahead, is refused, or is put to the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from devbuddy.consent.request import Allow, Deny, Mode, Request
from devbuddy.consent.rules import Rule, Rules, Scope
from devbuddy.events import Acted, Event, Observed, TaskStarted
from devbuddy.masking.masker import PLACEHOLDER, has_placeholder

if TYPE_CHECKING:
    from devbuddy.consent.judgement import Judgement

_WRITES_PLACEHOLDER = (
    f"It holds {PLACEHOLDER}, which would take a real secret's place. "
    "Leave that value as it is, or refer to it by its variable."
)


@dataclass(frozen=True)
class Always:
    """A yes that also keeps the rules that were offered."""

    scope: Scope


# Gets the request, the rules to offer for "always", and why it is asked if that is not plain.
Ask = Callable[[Request, Sequence[Rule], str], Allow | Deny | Always]


class Gate:
    """An Approver. Raises UserError, and lets no command run, while a rules file is broken."""

    def __init__(self, mode: Mode, root: Path, ask: Ask) -> None:
        self.mode = mode
        self.rules = Rules(root)
        self._ask = ask
        self._unasked = False

    def observe(self, event: Event) -> None:
        if isinstance(event, Acted | Observed | TaskStarted):
            self._unasked = isinstance(event, Acted) and event.unasked

    def __call__(self, request: Request) -> Allow | Deny:
        unasked, self._unasked = self._unasked, False
        if request.kind == "command":
            return self._command(request, unasked)
        doubt = ""
        if request.kind == "script":
            found = self._judge(request)
            if found.denial:
                return found.denial
            doubt = found.doubt
        return Allow() if self.mode == "all" and not doubt else self._answer(request, (), doubt)

    def forbids(self, request: Request) -> Deny | None:
        """What the deny rules say of a command or a script. It never asks."""
        return self._judge(request).denial

    def _command(self, request: Request, unasked: bool) -> Allow | Deny:
        if self.mode == "all" and not self.rules.listed() and not has_placeholder(request.text):
            return Allow()
        found = self._judge(request)
        if found.denial:
            return found.denial
        if has_placeholder(request.text) and not found.reading.read_only:
            return Deny(_WRITES_PLACEHOLDER)
        if found.runs_unasked(self.mode, unasked):
            return Allow()
        answer = self._answer(request, found.offer(self.mode), found.why_asked(self.mode, unasked))
        if isinstance(answer, Allow) and answer.edited is not None:
            return self.forbids(replace(request, text=answer.edited)) or answer
        return answer

    def _answer(self, request: Request, offer: Sequence[Rule], why: str) -> Allow | Deny:
        answer = self._ask(request, offer, why)
        if not isinstance(answer, Always):
            return answer
        for rule in offer:
            self.rules.add(rule, answer.scope)
        return Allow()

    def _judge(self, request: Request) -> "Judgement":
        # Not needed for the first prompt.
        from devbuddy.consent.judgement import judge

        if request.kind == "script":
            request = replace(request, text=request.preview)
        return judge(request, [rule for _, rule in self.rules.listed()])
