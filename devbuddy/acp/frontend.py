"""The front end for an editor: it shows events as updates, and asks with permission requests."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import TypeVar

from acp import schema

from devbuddy.acp import content, permissions
from devbuddy.acp.channel import Channel
from devbuddy.acp.permissions import Option
from devbuddy.acp.tool_call import ToolCall
from devbuddy.acp.view import EditorView
from devbuddy.base.cancellation import Cancellation
from devbuddy.base.errors import NoUserError
from devbuddy.base.text import fenced
from devbuddy.consent.gate import Answer
from devbuddy.consent.request import Deny, Request
from devbuddy.consent.rules import Rule
from devbuddy.events import Event, Notice, TaskEnded
from devbuddy.frontend import Frontend, confirm
from devbuddy.ui.screen import Screen

T = TypeVar("T")

_PARTLY_MASKED = "Part of this looks like a secret, and is masked here. A yes is to all of it."


class EditorFrontend(Frontend):
    """An editor, as a session sees it. It speaks only within a `turn`."""

    def __init__(self, channel: Channel, folder: Path) -> None:
        self.view = EditorView(channel, folder)
        self.screen = _CommandScreen(self, printed := StringIO())
        self.cancellation = Cancellation()
        # How the turn's last task ended.
        self.end: TaskEnded | None = None
        self._channel = channel
        self._printed = printed
        self._in_turn = False
        self._early: list[Notice] = []

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._in_turn, self.end = True, None
        try:
            while self._early:
                self.view(self._early.pop(0))
            yield
        finally:
            self._show_printed()
            self.view.finish()
            self._in_turn = False

    def attach(self, mask: Callable[[str], str]) -> None:
        self._channel.mask = mask

    def emit(self, event: Event) -> None:
        if isinstance(event, TaskEnded) and not event.aside:
            self.end = event
        if self._in_turn:
            self._show_printed()
            self.view(event)
        elif isinstance(event, Notice):
            self._early.append(event)

    def approve(self, request: Request, offer: Sequence[Rule], why: str) -> Answer:
        if not self.view.call:
            self.emit(request.proposal())
        call = self.view.call
        assert call
        seen = permissions.trial_changes(request)
        call.details = [*seen, content.words(why)] if why else [*seen]
        proposed = request.text if request.kind == "command" else request.preview
        if self._channel.mask(proposed) != proposed:
            call.details.append(content.words(_PARTLY_MASKED))
        if request.seen:
            call.locations = permissions.locations(request)
        call.status, expected, call.carried_out = "pending", call.carried_out, False
        answer = self._pick(call, permissions.options(request, offer), Deny())
        if not isinstance(answer, Deny):
            call.details = [d for d in seen if isinstance(d, schema.FileEditToolCallContent)]
            call.status, call.carried_out = "in_progress", expected
            self._channel.send(call.progress())
        return answer

    def choose(self, question: str, options: Sequence[str], default: str) -> str:
        self._show_printed()
        choices = [
            Option(o, o.capitalize(), "reject_once" if o == default else "allow_once", o)
            for o in options
        ]
        running = self.view.call
        call = running or self.view.start(ToolCall(question))
        call.details.append(content.words(question))
        try:
            return self._pick(call, choices, default)
        except NoUserError:
            return default
        finally:
            call.details.pop()
            if not running:
                self.view.end_call()

    def ask(self, question: str) -> str:
        """The view has shown the question. The protocol has no way to answer within a turn."""
        raise NoUserError("The user has been asked. Their next message is the answer.")

    def _pick(self, call: ToolCall, options: Sequence[Option[T]], otherwise: T) -> T:
        offered = [
            schema.PermissionOption(option_id=o.id, name=o.name, kind=o.kind) for o in options
        ]
        chosen = self._channel.ask(call.question(), offered, self.cancellation)
        return next((option.value for option in options if option.id == chosen), otherwise)

    def _show_printed(self) -> None:
        if text := self._printed.getvalue().strip("\n"):
            self.view.paragraph(fenced(text))
        self._printed.seek(0)
        self._printed.truncate()


class _CommandScreen(Screen):
    """The screen of slash commands. It never touches a terminal that the editor may have."""

    def __init__(self, frontend: Frontend, printed: StringIO) -> None:
        super().__init__(printed)
        self._frontend = frontend

    @property
    def can_ask(self) -> bool:
        return True

    def confirm(self, question: str) -> bool:
        return confirm(self._frontend, question)

    def ask(self, question: str, *, default: str = "", hidden: bool = False) -> str:
        raise NoUserError("That needs a typed answer, so do it in devbuddy's own window.")
