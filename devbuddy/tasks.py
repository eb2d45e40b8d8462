"""Running a task that the user gave, in the window or with `-p`."""

from devbuddy.agent.transcript import input_budget
from devbuddy.base.errors import UserError
from devbuddy.base.text import size
from devbuddy.events import TaskEnded
from devbuddy.session.session import Session
from devbuddy.ui.screen import Screen


def attachments(session: Session, typed: str) -> str:
    """The files that the user named with @."""
    if "@" not in typed:
        return ""
    from devbuddy.session.attachments import attach

    room = input_budget(session.agent.model) * 9 // 10
    return attach(typed, session.surroundings(), session.emit, limit=room)


def run_task(session: Session, screen: Screen, task: str, attached: str = "") -> TaskEnded:
    limit = input_budget(session.agent.model)
    if (length := len(task.encode(errors="replace"))) > limit:
        raise UserError(
            f"The task has {size(length)}, and the limit for this model is {size(limit)}. "
            "Save the text in a file, and name the file."
        )
    if not session.settings.check:
        return session.run_task(task, attached)
    from devbuddy.workflow.check import run_checked

    return run_checked(session, screen, task, attached, session.settings.check)
