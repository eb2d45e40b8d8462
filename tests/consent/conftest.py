import os
import subprocess

import pytest

from devbuddy.consent.gate import Gate
from devbuddy.consent.request import Allow, Deny, Request, Surroundings


@pytest.fixture
def where(project):
    """The project's surroundings, with any extra variables."""

    def surroundings(*, defined=(), options=(), folder=project, **variables):
        environment = {"PATH": "/usr/bin:/bin", "HOME": os.environ["HOME"], **variables}
        return Surroundings(folder, project, environment, frozenset(defined), frozenset(options))

    return surroundings


@pytest.fixture
def repository(project):
    (project / "a.txt").write_text("one\n")
    subprocess.run("git init -q && git add . && git commit -qm one", shell=True, check=True)
    return project


class Trial:
    """A gate whose user gives `answer` to every question."""

    def __init__(self, root, where):
        self.where = where
        self.answer = Deny()
        self.offers = []
        self.gate = Gate("ask", root, self._ask)

    def _ask(self, request, offer, why):
        self.offers.append(list(offer))
        return self.answer

    def __call__(self, text, kind="command", preview="", **state):
        """One of "asks", "runs" and "denied"."""
        asked = len(self.offers)
        self.verdict = self.gate(Request(kind, text, self.where(**state), preview=preview))
        if len(self.offers) > asked:
            return "asks"
        return "runs" if isinstance(self.verdict, Allow) else "denied"


@pytest.fixture
def trial(project, where):
    return Trial(project, where)
