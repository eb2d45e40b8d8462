"""Doing a request with devbuddy's own agent: a fresh, short task that ends by naming an exit."""

import re
from collections.abc import Callable, Sequence

from devbuddy.agent.transcript import output_budget
from devbuddy.base.text import clip, headline
from devbuddy.events import Notice, TaskEnded
from devbuddy.session.session import Session
from devbuddy.tool import FunctionTool
from devbuddy.tools_ask import AskTool
from devbuddy.workflow import wording
from devbuddy.workflow.journal import Step
from devbuddy.workflow.model import Slot, State
from devbuddy.workflow.run import Run

REFUSALS = 2

_WORKFLOW_USAGE = (
    "workflow NAME [VARIABLE=VALUE ...]: runs another workflow to its end. No NAME lists them."
)


class AgentWorker:
    def __init__(self, session: Session, run_child: Callable[[str], str]) -> None:
        self._session = session
        self._tools = {
            "workflow": FunctionTool(run_child, _WORKFLOW_USAGE),
            "ask": AskTool(session.frontend),
        }

    def __call__(self, run: Run, request: State) -> Step | TaskEnded:
        # The paths in a script's output start at the root, wherever the user's shell is.
        shell, folder = self._session.shell, self._session.shell.folder
        shell.move_to(run.root)
        try:
            return self._work(run, request)
        finally:
            shell.move_to(folder)

    def _work(self, run: Run, request: State) -> Step | TaskEnded:
        agent = self._session.agent.fork(self._tools)
        exits = request.targets
        text = _task(run, request, min(wording.SHOWN_BYTES, output_budget(agent.model)))
        for _ in range(1 + REFUSALS):
            end = agent.run(text)
            if end.status != "done":
                return end
            if chosen := named_exit(end.answer, exits):
                return Step(
                    request.id, chosen, answer=clip(self._session.masker.mask(end.answer), 1500)
                )
            refusal = f"The answer names no exit of {request.id}"
            self._session.emit(Notice(f"{refusal}, so it is refused.", "warning"))
            text = (
                f"Refused: `{headline(end.answer, 40)}` is no exit of this step. {_ending(exits)}"
            )
        return TaskEnded("stuck", reason=f"The model would not name an exit of {request.id}.")


def named_exit(answer: str, exits: Sequence[str]) -> str | None:
    """The exit that the answer starts with. Any answer takes an only exit."""
    if len(exits) == 1:
        return exits[0]
    first = re.match(r"""[\s`*"'<\[(]*([\w.-]*)""", answer)
    word = first[1] if first else ""
    return next((name for name in (word, word.rstrip(".-")) if name in exits), None)


def _task(run: Run, request: State, limit: int) -> str:
    text = wording.request(run, request, lambda target: f"DONE: {target}", limit)
    parts = [f'Do this one step of the workflow "{run.workflow.head.title}": {request.title}']
    # A repair has all that it needs in the failure; other work may build on earlier requests.
    answers = [f"- {step.state}: {step.answer}" for step in run.journal.steps if step.answer]
    if answers and not run.failure:
        parts.append("Earlier steps ended with:\n" + clip("\n".join(answers), limit // 2))
    if given := _unused_settings(run):
        parts.append("The workflow was started with:\n" + clip("\n".join(given), limit // 2))
    parts.append(text)
    if "@/" in text:
        parts.append(f"`@/` stands for the project's root, {run.root}")
    return "\n\n".join([*parts, _ending(request.targets)])


def _unused_settings(run: Run) -> list[str]:
    """A Donna workflow takes no values: it expects the agent to know what it was started for."""
    if run.workflow.reads_values:
        return []
    parts = {part for state in run.workflow.states.values() for part in state.body + state.script}
    given = run.start.variables.items()
    return [f"- {name}: {value}" for name, value in given if Slot("variable", name) not in parts]


def _ending(exits: Sequence[str]) -> str:
    if len(exits) == 1:
        return (
            "When the step is done, reply `DONE: <what you did>`. The workflow goes on by itself."
        )
    choices = ", ".join(f"`DONE: {name}`" for name in exits)
    return f"When the step is done, start your reply with one of: {choices}. Then say why."
