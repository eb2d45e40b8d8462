"""Questions that come up while a tool works."""

from collections.abc import Sequence

from devbuddy.consent.gate import Always, Ask
from devbuddy.consent.request import Allow, Deny, Request
from devbuddy.consent.rules import Rule
from devbuddy.shell.command import Choice
from devbuddy.ui import terminal
from devbuddy.ui.screen import Screen


def ask_on_terminal(screen: Screen, *, shown: bool) -> Ask:
    """Ask for consent, and never about something that went to a file instead of the terminal."""

    def ask(request: Request, offer: Sequence[Rule], why: str) -> Allow | Deny | Always:
        from devbuddy.ui.question import Question
        from devbuddy.ui.view import View

        if not screen.can_ask or (shown and screen.stream.isatty()):
            return Question(screen)(request, offer, why)
        with terminal.open_for_writing() as stream:
            direct = Screen(stream)
            View(direct)(request.proposal())
            return Question(direct)(request, offer, why)

    return ask


def after_timeout(screen: Screen, seconds: float) -> Choice:
    choices: dict[str, Choice] = {"w": "wait", "b": "background", "s": "stop", "": "stop"}
    screen.line(("warning", f"Still running after {seconds:.0f} s."), indent=2)
    while True:
        try:
            answer = screen.ask("  [w]ait, [b]ackground or [S]top? ").strip().lower()
        except EOFError:
            return "stop"
        if answer in choices or answer in choices.values():
            return choices[answer[:1]]
        screen.line(("dim", "Type w, b or s."), indent=2)
