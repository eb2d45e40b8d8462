"""Shift+Tab, and /accept: the quick ways from one mode to another."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from devbuddy.base.errors import UserError
from devbuddy.commands.registry import Chat, Command
from devbuddy.events import TaskEnded

if TYPE_CHECKING:
    from devbuddy.consent.gate import Gate
    from devbuddy.consent.request import Mode

_CYCLE: tuple[Mode, ...] = ("ask", "preview", "auto", "plan")
_STRICTEST_FIRST: tuple[Mode, ...] = ("plan", "ask", "safe", "preview", "auto", "intent", "all")
_REST = 1.0
_GO_AHEAD = "The plan is accepted. Carry it out."


class ModeSwitch:
    """The mode key. A looser mode starts only after a rest, so passing over one runs nothing."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._coming: Mode | None = None
        self._leaving = gate.mode
        self._due = 0.0

    def next(self) -> None:
        shown = self._coming or self._gate.mode
        mode = _CYCLE[(_CYCLE.index(shown) + 1) % len(_CYCLE)] if shown in _CYCLE else _CYCLE[0]
        if _STRICTEST_FIRST.index(mode) <= _STRICTEST_FIRST.index(self._gate.mode):
            self._gate.mode, self._coming = mode, None
        else:
            self._leaving, self._coming = self._gate.mode, mode
            self._due = time.monotonic() + _REST

    def update(self) -> str:
        """Start the coming mode if it is due. Until then, returns what to tell the user."""
        # A mode that was set in another way meanwhile stands.
        if self._gate.mode != self._leaving:
            self._coming = None
        if self._coming and time.monotonic() >= self._due:
            self._gate.mode, self._coming = self._coming, None
        return f"{self._gate.mode} → {self._coming} in a second" if self._coming else ""


def offer_to_accept(chat: Chat) -> None:
    if chat.session.gate.mode == "plan":
        hint = "/accept carries this out, asking first; or /accept preview, /accept auto."
        chat.screen.line(("dim", hint))


def _accept(chat: Chat, argument: str) -> None:
    session, wanted = chat.session, argument.strip().lower()
    ends = [e for e in session.conversation.events if isinstance(e, TaskEnded) and not e.aside]
    if not ends or ends[-1].status != "done":
        raise UserError("There is no plan yet. Choose the mode plan with Shift+Tab, and ask.")
    wanted = wanted or ("ask" if session.gate.mode == "plan" else session.gate.mode)
    mode = next((mode for mode in _STRICTEST_FIRST[1:] if mode == wanted), None)
    if mode is None:
        raise UserError(f"Name the mode to do it in: {', '.join(_STRICTEST_FIRST[1:])}.")
    session.gate.mode = mode
    chat.screen.line("Mode: ", ("accent", mode))
    chat.submit(_GO_AHEAD)


COMMANDS = [
    Command("accept", "Carry out the plan, in MODE", _accept, "[MODE]", lambda _: _CYCLE[:-1])
]
