"""Consent to a workflow's scripts: asked once for each content, and kept outside the project."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from devbuddy import paths
from devbuddy.consent.request import Deny, Request, Surroundings
from devbuddy.errors import ExitCode, NoUserError, UserError
from devbuddy.session import Session
from devbuddy.workflow.model import State, Workflow, outline


class DeclinedError(UserError):
    exit_code = ExitCode.NEEDS_USER


def approve_workflow(session: Session, workflow: Workflow) -> None:
    """Returns only if the scripts may run."""
    scripts = [state for state in workflow.states.values() if state.kind == "run_script"]
    if scripts:
        _approve(session, workflow, scripts, "asked again if the file changes")


def approve_rendered(session: Session, workflow: Workflow, script: State) -> None:
    """A template may turn out other code than was shown, and then that needs a yes too."""
    if _code(script) != _code(workflow.states[script.id]):
        _approve(session, workflow, [script], "its template now gives other code")


def _approve(session: Session, workflow: Workflow, scripts: Sequence[State], label: str) -> None:
    if session.gate.mode == "all":
        return
    content = ascii((workflow.source.text, [(state.id, _code(state)) for state in scripts]))
    folder = paths.project_data_dir(session.root) / "approved-scripts-1"
    mark = folder / hashlib.sha256(content.encode()).hexdigest()
    if mark.exists():
        return
    root = Path(workflow.source.root)
    preview = "\n\n".join(f"# {state.id}\n{outline(state.script)}" for state in scripts)
    request = Request("script", workflow.name, Surroundings(root, root), label, preview=preview)
    session.emit(request.proposal())
    try:
        answer = session.gate(request)
    except NoUserError as error:
        advice = "Run it in a terminal to answer once, or pass --yes."
        raise NoUserError(f"The scripts of {workflow.name} are not approved. {advice}") from error
    if isinstance(answer, Deny):
        raise DeclinedError(
            f"The scripts of {workflow.name} were not approved, so they did not run."
        )
    # If this cannot be kept, the question just comes again.
    with suppress(OSError):
        paths.make_private(folder)
        mark.touch()


def _code(script: State) -> list[str | None]:
    return [part if isinstance(part, str) else None for part in script.script]
