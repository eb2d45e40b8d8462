"""The one place that decides whether a request goes ahead, is refused, or is put to the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from devbuddy.consent.request import Allow, Deny, Mode, Request
from devbuddy.consent.rules import Rule, Rules, Scope
from devbuddy.masking.placeholders import has_placeholder

if TYPE_CHECKING:
    from devbuddy.consent.judgement import Judgement

_WRITES_PLACEHOLDER = (
    "It holds a masked placeholder, and a command never gets the real secret. "
    "Write it with write_file or edit_file, or refer to it by its variable."
)
_HELD_BACK = "A new message from the user comes first. Do this again only if it still fits."


@dataclass(frozen=True)
class Always:
    """A yes that also keeps the rules that were offered."""

    scope: Scope


# Gets the request, the rules to offer for "always", and why it is asked if that is not plain.
Ask = Callable[[Request, Sequence[Rule], str], Allow | Deny | Always]


class Gate:
    """The Approver of a session: it applies the mode and the rules, and asks about the rest.

    It raises UserError, and lets no command run, while a rules file is broken. While
    `user_is_waiting` with a message, nothing goes ahead without a question.
    """

    def __init__(
        self,
        mode: Mode,
        root: Path,
        ask: Ask,
        user_is_waiting: Callable[[], bool] = lambda: False,
    ) -> None:
        self.mode = mode
        self.rules = Rules(root)
        self._ask = ask
        self._user_is_waiting = user_is_waiting

    def __call__(self, request: Request) -> Allow | Deny:
        if request.kind == "command":
            return self._command(request)
        if request.doubt:
            return self._answer(request, (), request.doubt)
        doubt = ""
        if request.kind == "script":
            found = self._judge(request)
            if found.denial:
                return found.denial
            doubt = found.doubt
        if self.mode != "all" or doubt:
            return self._answer(request, (), doubt)
        return Allow() if request.kind == "script" else self._unasked()

    def forbids(self, request: Request) -> Deny | None:
        """What the deny rules say of a command or a script. It never asks."""
        return self._judge(request).denial

    def _command(self, request: Request) -> Allow | Deny:
        found = self._judge(request)
        if found.denial:
            return found.denial
        if has_placeholder(request.text) and not found.reading.read_only:
            return Deny(_WRITES_PLACEHOLDER)
        if found.runs_unasked(self.mode):
            return self._unasked()
        answer = self._answer(request, found.offer(self.mode), found.why_asked(self.mode))
        if isinstance(answer, Allow) and answer.edited is not None:
            edited = Request.for_command(answer.edited, request.where)
            return self.forbids(edited) or Allow(answer.edited, edited)
        return answer

    def _unasked(self) -> Allow | Deny:
        return Deny(_HELD_BACK) if self._user_is_waiting() else Allow()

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
