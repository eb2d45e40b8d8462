"""What `list`, `validate`, `status` and `init` print, on the command line and in the chat."""

import os
from collections.abc import Sequence
from pathlib import Path

from devbuddy.base.text import counted, headline
from devbuddy.commands.workflow_view import WorkflowView
from devbuddy.events import Event
from devbuddy.ui.screen import Screen
from devbuddy.workflow.graph import mermaid
from devbuddy.workflow.inspection import WorkflowFound
from devbuddy.workflow.validator import describe, load_valid

_NONE = "This project has no workflows. Make one: devbuddy workflow init"


def show_list(found: Sequence[WorkflowFound], screen: Screen) -> None:
    if not found:
        screen.line(_NONE)
    for workflow in found:
        screen.line(("bold", workflow.name), workflow.title and f" · {workflow.title}")
        if workflow.summary:
            screen.line(headline(workflow.summary, 160), indent=2)
        screen.line(("dim", workflow.id.removeprefix("@/")), indent=2)
        if workflow.errors:
            advice = f"See: devbuddy workflow validate {workflow.name}"
            screen.line(("error", f"{counted(workflow.errors, 'error')}. "), advice, indent=2)


def show_problems(found: Sequence[WorkflowFound], screen: Screen) -> None:
    if not found:
        screen.line(_NONE)
    for workflow in found:
        for problem in workflow.problems:
            screen.line((problem.level, describe(workflow.path, problem)))
        counts = {"error": workflow.errors, "warning": len(workflow.problems) - workflow.errors}
        verdict = [counted(number, noun) for noun, number in counts.items() if number]
        if workflow.errors:
            screen.line(("error", "✗ "), f"{workflow.name}: {', '.join(verdict)}")
        else:
            screen.line(("success", "✓ "), f"{workflow.name}: {', '.join(['valid', *verdict])}")


def show_graph(root: Path, name: str, screen: Screen) -> None:
    screen.line(mermaid(load_valid(root, name)), wrap=False)


def show_runs(runs: Sequence[Event], screen: Screen, in_chat: bool = False) -> None:
    if not runs:
        screen.line("No workflow is under way.")
    for run in runs:
        WorkflowView(screen, in_chat)(run)


def create_polish(root: Path, screen: Screen, force: bool = False) -> None:
    from devbuddy.workflow.starter import cautions, write_polish

    path, checks = write_polish(root, force)
    screen.line(("success", "✓ "), f"Wrote {os.path.relpath(path)}")
    for check in checks:
        screen.line(check.id, ("dim", f" · {check.command}"), indent=2)
    for caution in cautions(root, path, checks):
        screen.line(("warning", f"! {caution}"))
