"""Asking the user for consent."""

import re
from collections.abc import Sequence

from devbuddy.base.text import exact
from devbuddy.consent.gate import Always
from devbuddy.consent.request import Allow, Deny, Request
from devbuddy.consent.rules import Rule
from devbuddy.ui.screen import Screen

_QUESTIONS = {
    "command": "Run this command?",
    "read": "Read this file?",
    "write": "Make this change?",
    "script": "Run these scripts?",
}
_NO = re.compile(r"(?:no?(?:[\s,.:;!]+(?:-\s+)?(.*))?)?", re.IGNORECASE | re.DOTALL)
# Room for "yes" and the cursor.
_ANSWER_WIDTH = 4


class Question:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def __call__(self, request: Request, offer: Sequence[Rule], why: str) -> Allow | Deny | Always:
        if why:
            self._screen.line(("warning", why), indent=2)
        try:
            while (answer := self._ask_once(request, offer)) is None:
                pass
        except EOFError:
            return Deny()
        return answer

    def _ask_once(self, request: Request, offer: Sequence[Rule]) -> Allow | Deny | Always | None:
        command = request.kind == "command"
        choices = "[y]es [N]o [e]dit [a]lways" if command else "[y]es [N]o"
        typed = self._read(_QUESTIONS[request.kind], choices)
        if typed.lower() in ("y", "yes"):
            return Allow()
        if no := _NO.fullmatch(typed):
            return Deny(no[1] or "")
        if command and typed.lower() in ("e", "edit"):
            return self._edit(request.text)
        if command and typed.lower() in ("a", "always"):
            return self._always(offer)
        hint = "Type y, n, e or a." if command else "Type y or n."
        self._hint(f"{hint} After n you can give a reason, which goes to the model.")
        return None

    def _edit(self, command: str) -> Allow | Deny:
        if "\n" in command:
            self._hint("Enter runs it, and Ctrl+J adds a line. An empty command is a no.")
        # Hidden characters are spelled out here too, so what is in the editor is what runs.
        edited = self._screen.ask("  $ ", default=exact(command))
        if not edited.strip():
            return Deny()
        return Allow() if edited == command else Allow(edited)

    def _always(self, offer: Sequence[Rule]) -> Always | None:
        if not offer:
            self._hint("No rule can cover this command safely, so it needs an answer each time.")
            return None
        for rule in offer:
            self._screen.line("Always allow ", ("bold", str(rule)), indent=2)
        while True:
            typed = self._read("Keep it for this", "[r]un, [p]roject, or [N]ot").lower()
            if typed in ("r", "run", "this run"):
                return Always("run")
            if typed in ("p", "project", "this project"):
                return Always("project")
            if typed in ("", "n", "no", "not"):
                return None
            self._hint("Type r or p, or press Enter to go back.")

    def _read(self, question: str, choices: str) -> str:
        prompt = f"  {question} {choices}: "
        if self._screen.can_ask and len(prompt) + _ANSWER_WIDTH > self._screen.width:
            prompt = f"  {question}\n  {choices}: "
        return self._screen.ask(prompt).strip()

    def _hint(self, text: str) -> None:
        self._screen.line(("dim", text), indent=2)
