"""One task through the product's own loop, prompt and tools, with its commands in a sandbox."""

import io
import os
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.tasks.results import Result
from benchmarks.tasks.task import TIMEOUT, Task, prepared
from devbuddy.agent.transcript import output_budget
from devbuddy.consent.request import Allow, Deny, Request
from devbuddy.events import Emit, Event, Malformed, Noted, Observed, Replied, TaskEnded
from devbuddy.llm import Model, ModelError
from devbuddy.loop import Agent
from devbuddy.session.folder_listing import folder_listing
from devbuddy.shell.bash import Shell
from devbuddy.tool import Tool
from devbuddy.tools_bash import BashTool, surroundings
from devbuddy.tools_files import file_tools
from devbuddy.tools_jobs import JobTool
from devbuddy.ui.screen import Screen
from devbuddy.undo.undo import Undo

MAX_STEPS = 10


def attempt(model: Model, task: Task) -> Result:
    events: list[Event] = []
    with prepared(task) as sandbox:
        with ExitStack() as stack:
            root = sandbox.project.resolve()
            shell = stack.enter_context(closing(Shell(root, wrapper=sandbox.wrapper)))
            tools = _tools(model, shell, events.append, stack)
            agent = Agent(
                model,
                tools,
                emit=events.append,
                max_steps=MAX_STEPS,
                folder=lambda: root,
                task_context=lambda text: folder_listing(text, surroundings(shell, root)),
            )
            end = agent.run(task.text)
        _stop_unless_it_was_a_fair_try(end)
        solved = end.status == "done" and sandbox.passes(task, end.answer)
    results = [event for event in events if isinstance(event, Observed)]
    usage = agent.requester.usage
    return Result(
        task.name,
        solved,
        claimed=end.status == "done",
        flagged=end.status == "done" and bool(end.reason),
        after_failure=bool(results and results[-1].failed),
        requests=usage.requests,
        tokens_in=usage.input,
        tokens_out=usage.output + usage.thinking,
        repairs=sum(isinstance(event, Malformed) for event in events),
        transcript=[e.text for e in events if isinstance(e, Replied | Observed | Noted)],
    )


def _stop_unless_it_was_a_fair_try(end: TaskEnded) -> None:
    """A wrong key or a spent quota says nothing about the model."""
    if end.status == "interrupted":
        raise KeyboardInterrupt
    if end.status in ("failed", "unusable"):
        raise ModelError(end.reason)


def _tools(model: Model, shell: Shell, emit: Emit, stack: ExitStack) -> dict[str, Tool]:
    root = shell.folder
    # The undo data must stay out of the user's own.
    data = stack.enter_context(tempfile.TemporaryDirectory())
    stack.enter_context(mock.patch.dict(os.environ, XDG_DATA_HOME=data))
    undo = stack.enter_context(closing(Undo(root, emit)))
    limit = partial(output_budget, model)

    def approve(request: Request) -> Allow | Deny:
        # The file tools run in this process, outside the sandbox.
        inside = request.kind == "command" or Path(request.text).is_relative_to(root)
        return Allow() if inside else Deny("Stay inside the project.")

    bash = BashTool(
        approve,
        shell=shell,
        emit=emit,
        screen=Screen(io.StringIO()),
        undo=undo,
        root=root,
        timeout=TIMEOUT,
        limit=limit,
    )
    files = file_tools(partial(surroundings, shell, root), approve, emit, undo, limit=limit)
    return {"bash": bash, **files, "job": JobTool(shell, emit, str, TIMEOUT, limit)}
