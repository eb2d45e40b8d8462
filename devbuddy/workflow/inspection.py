"""A project's workflows with their problems, for `list` and `validate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from devbuddy.base.errors import UserError
from devbuddy.events import Event
from devbuddy.workflow import catalog
from devbuddy.workflow.model import Problem, outline
from devbuddy.workflow.reader import read
from devbuddy.workflow.validator import errors, validate


@dataclass(frozen=True)
class WorkflowFound(Event):
    """A workflow's file, as `list` and `validate` report it."""

    name: str
    id: str
    path: str
    title: str
    summary: str
    problems: Sequence[Problem]

    @property
    def errors(self) -> int:
        return len(errors(list(self.problems)))


def inspect(root: Path, names: Sequence[str] = ()) -> list[WorkflowFound]:
    """The named workflows, or all. One that cannot be read does not hide the others."""
    found = []
    for entry in [catalog.find(root, name) for name in names] or catalog.entries(root):
        title = summary = ""
        try:
            doubts: list[str] = []
            workflow = read(catalog.load(root, entry, doubts.append), doubts.append)
            problems = [*(Problem(1, doubt, "warning") for doubt in doubts), *validate(workflow)]
            if workflow.states:
                title = workflow.head.title
                summary = " ".join(outline(workflow.head.body).partition("\n\n")[0].split())
        except UserError as error:
            problems = [Problem(1, str(error))]
        found.append(WorkflowFound(entry.name, entry.id, str(entry.path), title, summary, problems))
    return found
