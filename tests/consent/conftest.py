import pytest

from devbuddy.consent.gate import Gate
from devbuddy.consent.request import Allow, Deny, Request


class Trial:
    """A gate whose user gives `answer` to every question."""

    def __init__(self, root, where):
        self.where = where
        self.answer = Deny()
        self.offers = []
        self.unasked = False
        self.gate = Gate("ask", root, self._ask)

    def _ask(self, request, offer, why):
        self.offers.append(list(offer))
        return self.answer

    def __call__(self, text, kind="command", preview="", **state):
        """One of "asks", "runs" and "denied"."""
        asked = len(self.offers)
        where, unasked, self.unasked = self.where(**state), self.unasked, False
        request = Request(kind, text, where, preview=preview)
        if kind == "command":
            request = Request.for_command(text, where, unasked)
        elif kind == "script":
            request = Request.for_scripts(text, preview, where, "", [preview])
        self.verdict = self.gate(request)
        if len(self.offers) > asked:
            return "asks"
        return "runs" if isinstance(self.verdict, Allow) else "denied"


@pytest.fixture
def trial(project, where):
    return Trial(project, where)
