"""Consent to a workflow's scripts: asked once for each content, and kept outside the project."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from devbuddy.base import paths
from devbuddy.base.errors import ExitCode, NoUserError, UserError
from devbuddy.consent.request import Deny, Request, Verdict
from devbuddy.project.surroundings import Surroundings
from devbuddy.session.session import Session
from devbuddy.workflow.model import State, Workflow, outline


class DeclinedError(UserError):
    """A no to a workflow's scripts."""

    exit_code = ExitCode.NEEDS_USER


def approve_workflow(session: Session, workflow: Workflow, trusted: bool = False) -> None:
    """Returns only if the scripts may run. A `trusted` run got its yes by --yes at its start."""
    scripts = [state for state in workflow.states.values() if state.kind == "run_script"]
    if scripts:
        _approve(session, workflow, scripts, trusted, "asked again if the file changes")


def approve_rendered(session: Session, workflow: Workflow, script: State, trusted: bool) -> None:
    """A template may turn out other code than was shown, and then that needs a yes too."""
    if _code(script) != _code(workflow.states[script.id]):
        _approve(session, workflow, [script], trusted, "its template now gives other code")


def _approve(
    session: Session, workflow: Workflow, scripts: Sequence[State], trusted: bool, label: str
) -> None:
    gate, root = session.gate, Path(workflow.source.root)
    preview = "\n\n".join(f"# {state.id}\n{outline(state.script)}" for state in scripts)
    mark = _mark(session.root, workflow, scripts)
    approved = trusted or mark.exists()
    # A deny rule wins over any yes. Without one, approved scripts need not even be parsed.
    has_deny_rules = any(rule.verdict == "deny" for _, rule in gate.rules.listed())
    if approved and not has_deny_rules:
        return
    where = Surroundings(root, root, session.shell.environment)
    codes = [outline(state.script) for state in scripts]
    if gate.mode == "all" and not (has_deny_rules or _wipes_home(codes, where)):
        return
    request = Request.for_scripts(workflow.name, preview, where, label, codes)
    if approved:
        _obey(gate.forbids(request), workflow)
    else:
        session.emit(request.proposal())
        try:
            _obey(gate(request), workflow)
        except NoUserError as error:
            problem = f"The scripts of {workflow.name} are not approved."
            raise NoUserError(f"{problem} {error}") from error
        # If this cannot be kept, the question just comes again.
        with suppress(OSError):
            if gate.mode != "all":
                paths.make_private(mark.parent)
                mark.touch()


def _wipes_home(codes: Sequence[str], where: Surroundings) -> bool:
    from devbuddy.bash_analysis.reading import read_scripts

    deleting = [code for code in codes if re.search(r"\b(?:rm|find)\b", code)]
    return bool(read_scripts(deleting, where).wiped_home)


def _obey(answer: Verdict | None, workflow: Workflow) -> None:
    if isinstance(answer, Deny):
        raise DeclinedError(f"The scripts of {workflow.name} were refused. {answer.reason}".strip())


def _mark(root: Path, workflow: Workflow, scripts: Sequence[State]) -> Path:
    """The empty file that stands for a yes to this file and its includes, and to this code."""
    source, code = workflow.source, [(state.id, _code(state)) for state in scripts]
    content = ascii((source.text, code, *(source.included or {}).values()))
    name = hashlib.sha256(content.encode()).hexdigest()
    return paths.project_data_dir(root) / "approved-scripts-1" / name


def _code(script: State) -> list[str | None]:
    return [part if isinstance(part, str) else None for part in script.script]
