"""What a session needs of its front end: a window, `-p`, an editor or a test."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from devbuddy.base.errors import NoUserError
from devbuddy.consent.gate import Answer
from devbuddy.consent.request import Request
from devbuddy.consent.rules import Rule
from devbuddy.events import Event
from devbuddy.shell.tty import User


class Frontend:
    """A session's only way to its user. As it stands it has none: override what you can offer.

    Every method is called on the thread that runs the task, and may block it. One that waits
    for the user raises `Cancelled` if the session is cancelled meanwhile. All text that it is
    given is data, and may hold anything.
    """

    def attach(self, mask: Callable[[str], str]) -> None:
        """Called before any event. Whatever is sent on to another program goes through `mask`."""

    def emit(self, event: Event) -> None:
        """Show what happened. Kinds of event that it does not know are to be ignored."""

    def approve(self, request: Request, offer: Sequence[Rule], why: str) -> Answer:
        """Ask for consent to a request whose proposal has just been emitted.

        `offer` holds the rules for "always", and `why` says why it is asked if that is not plain.
        A request with a `review` has been tried: show its `seen` changes, and ask about those.
        """
        raise NoUserError("There is nobody to ask.")

    def choose(self, question: str, options: Sequence[str], default: str) -> str:
        """Offer a choice that the task can do without. With nobody watching, it is `default`."""
        return default

    def ask(self, question: str) -> str:
        """Get an answer in the user's own words, or raise NoUserError."""
        raise NoUserError(f"The agent has a question, and there is nobody to ask: {question}")

    def lend_keyboard(self) -> AbstractContextManager[User | None]:
        """Let a running command prompt the user, as for a password. None gives it no terminal."""
        return nullcontext()


def confirm(frontend: Frontend, question: str) -> bool:
    return frontend.choose(question, ("yes", "no"), "no") == "yes"
