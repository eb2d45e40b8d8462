import io
from contextlib import ExitStack

import pytest

from devbuddy.commands.workflow_view import WorkflowView, watching
from devbuddy.fake_llm import ScriptedLLM
from devbuddy.session.wiring import open_session
from devbuddy.ui.frontend import TerminalFrontend
from devbuddy.ui.screen import Screen
from devbuddy.workflow.control import Control
from devbuddy.workflow.events import StateEnded


class NoTerminal(Screen):
    can_ask = False


class Bench:
    """A real session in the project, with a scripted model and no terminal."""

    def __init__(self, stack, replies, flags):
        self.screen = NoTerminal(io.StringIO())
        self.session = stack.enter_context(open_session(flags, TerminalFrontend(self.screen)))
        stack.enter_context(watching(self.session, WorkflowView(self.screen)))
        self.model = self.session.agent.requester.model = ScriptedLLM(replies)
        self.control = Control(self.session)
        self.events = []
        self.session.readers.append(self.events.append)

    def run(self, name="flow", recheck=False, external=False, **variables):
        return self.control.start(name, variables, recheck, external)

    @property
    def order(self):
        """The states so far, with each script's exit code."""
        ended = (event for event in self.events if isinstance(event, StateEnded))
        return " ".join(e.state if e.status is None else f"{e.state}={e.status}" for e in ended)

    @property
    def shown(self):
        return self.screen.stream.getvalue()


@pytest.fixture
def bench(project):
    with ExitStack() as stack:
        yield lambda *replies, **flags: Bench(stack, replies, {"yes": True, **flags})
