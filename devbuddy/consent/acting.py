"""The one way from a request to its action: show, ask, snapshot, act."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from devbuddy.consent.request import Approver, Deny, Request
from devbuddy.events import Emit, Notice
from devbuddy.tool import Observation
from devbuddy.undo.undo import SnapshotError, Step, Undo
from devbuddy.undo.undoable import Coverage, Undoable

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """An action that was carried out. `request` is the one that ran: the user may edit it."""

    request: Request
    value: T
    step: Step


@dataclass(frozen=True)
class Actor:
    """Carries out requests for a tool, under consent and undo."""

    approve: Approver
    emit: Emit
    undo: Undo | None = None

    def act(self, request: Request, action: Callable[[Request], T]) -> Outcome[T] | Observation:
        """Call `action` once, and only after a yes. After a no, give what the model should hear."""
        return self._ask_and_act(self._covered(request), action)

    def _ask_and_act(
        self, request: Request, action: Callable[[Request], T]
    ) -> Outcome[T] | Observation:
        self.emit(request.proposal())
        verdict = self.approve(request)
        if isinstance(verdict, Deny):
            return self._refusal(verdict)
        if verdict.edited:
            edited = verdict.request or Request.for_command(verdict.edited, request.where)
            request = self._covered(edited)
        with ExitStack() as stack:
            step = Step()
            try:
                if self.undo:
                    step = stack.enter_context(self.undo.step(request.effects))
            except SnapshotError as error:
                # The yes was to something that could be undone, so it is asked for again.
                if request.coverage.level not in (Undoable.NOT_NEEDED, Undoable.NO):
                    lost = Coverage(Undoable.NO, str(error))
                    return self._ask_and_act(replace(request, coverage=lost, unasked=False), action)
            value = action(request)
        return Outcome(request, value, step)

    def _covered(self, request: Request) -> Request:
        if not self.undo:
            return request
        return replace(request, coverage=self.undo.coverage(request.effects))

    def _refusal(self, denial: Deny) -> Observation:
        if not denial.reason:
            return Observation("The user refused, so nothing was done.", stop="declined")
        self.emit(Notice(f"Not run: {denial.reason}"))
        return Observation(f"Refused, so nothing was done. The reason: {denial.reason}")
