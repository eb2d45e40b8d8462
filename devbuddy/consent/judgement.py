"""What the user's rules and each mode make of one command."""

from collections.abc import Sequence
from dataclasses import dataclass

from devbuddy.bash_analysis.call import Call, Effect
from devbuddy.bash_analysis.reading import Reading
from devbuddy.bash_analysis.scope import UNKNOWN
from devbuddy.consent import matching
from devbuddy.consent.request import Deny, Mode, Request
from devbuddy.consent.rules import Rule

_TOO_MUCH_FOR_A_WISH = Effect.DELETES | Effect.ROOT | Effect.DRASTIC | Effect.FOREIGN


@dataclass(frozen=True)
class Judgement:
    request: Request
    reading: Reading
    uncovered: list[Call]
    denial: Deny | None
    # Says which deny rule could not be ruled out, if any.
    doubt: str

    def runs_unasked(self, mode: Mode) -> bool:
        if self.doubt:
            return False
        pending = self._pending(mode)
        if mode == "intent" and self.request.unasked:
            return not any(map(_may_delete, pending))
        return mode == "all" or not pending

    def offer(self, mode: Mode) -> list[Rule]:
        return [] if self.doubt else matching.offer(self.request, self.reading, self._pending(mode))

    def why_asked(self, mode: Mode) -> str:
        """Only where the label beside the command does not explain the question."""
        if self.doubt:
            return self.doubt
        if self.reading.effect & Effect.FOREIGN:
            return "A name here is a function, an alias, or not the usual program."
        if mode == "intent" and self.request.unasked:
            return "This still asks: it may delete something or need root."
        if self.reading.effect & Effect.SECRET and self.reading.read_only and mode != "ask":
            return "It may show a secret file or variable."
        return ""

    def _pending(self, mode: Mode) -> list[Call]:
        return [call for call in self.uncovered if mode == "ask" or not matching.is_safe(call)]


def _may_delete(call: Call) -> bool:
    """A script in a file is taken on trust, but not a command line that cannot be read."""
    unreadable = not call.words or any(UNKNOWN in word for word in call.words)
    return bool(call.effect & _TOO_MUCH_FOR_A_WISH or (call.effect & Effect.UNSEEN and unreadable))


def judge(request: Request, rules: Sequence[Rule]) -> Judgement:
    reading = request.reading
    assert reading, "only commands and scripts are judged"
    pairs = [(rule, call) for rule in rules if rule.verdict == "deny" for call in reading.calls]
    denying = next((rule for rule, call in pairs if matching.denies(rule, call)), None)
    doubted = next((rule for rule, call in pairs if matching.may_deny(rule, call)), None)
    return Judgement(
        request,
        reading,
        matching.uncovered(request, reading, [rule for rule in rules if rule.verdict == "allow"]),
        Deny(f"The user's rule `deny {denying.text}` forbids this.") if denying else None,
        f"Your rule `deny {doubted.text}` may apply: that cannot be ruled out." if doubted else "",
    )
