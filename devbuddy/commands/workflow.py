"""/workflow and /polish."""

from collections.abc import Iterable

from devbuddy.commands.registry import Chat, Command
from devbuddy.errors import UserError

_OPTIONS = "[--set NAME=VALUE] [--recheck]"


def _workflow(chat: Chat, text: str) -> None:
    from devbuddy.workflow import reports, stack

    root = chat.session.root
    match text.strip():
        case "" | "list":
            reports.show_list(reports.inspect(root), chat.screen)
        case "validate":
            reports.show_problems(reports.inspect(root), chat.screen)
        case "init":
            reports.create_polish(root, chat.screen)
        case "status":
            reports.show_runs(stack.status(root), chat.screen, in_chat=True)
        case "abort":
            reports.show_runs([stack.abort(root)], chat.screen, in_chat=True)
        case _:
            _run(chat, text)


def _polish(chat: Chat, text: str) -> None:
    from devbuddy.workflow import catalog, reports

    root = chat.session.root
    if not any("polish" in (e.name, e.path.name.split(".")[0]) for e in catalog.entries(root)):
        chat.screen.line("This project has no polish workflow yet.")
        if not chat.screen.confirm("Write one for its tools?"):
            return
        reports.create_polish(root, chat.screen)
    _run(chat, f"polish {text}")


def _run(chat: Chat, text: str) -> None:
    from devbuddy.workflow import wording
    from devbuddy.workflow.control import Control, parse_variables
    from devbuddy.workflow.events import WorkflowEnded

    control = Control(chat.session, chat.screen, in_chat=True)
    if text.strip() == "resume":
        outcome = control.resume(external=False)
    else:
        name, settings, recheck = _parse(text)
        outcome = control.start(name, parse_variables(settings), recheck)
    if isinstance(outcome, WorkflowEnded):
        chat.session.agent.note(f"The user ran a workflow. {wording.summary(outcome)}")


def _parse(text: str) -> tuple[str, list[str], bool]:
    import shlex

    usage = f"Write: /workflow NAME {_OPTIONS}"
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UserError(f"{error}. {usage}") from error
    rest = [word.removeprefix("--set=") for word in words if word not in ("--set", "--recheck")]
    if len(rest) > 1 and rest[0] == "run":
        del rest[0]
    if not rest or any(word.startswith("-") for word in rest):
        raise UserError(f"That is not a workflow's name and options. {usage}")
    return rest[0], rest[1:], "--recheck" in words


def _complete(chat: Chat) -> Iterable[str]:
    from devbuddy.workflow import catalog

    try:
        return [*(entry.name for entry in catalog.entries(chat.session.root)), "resume", "abort"]
    except UserError:
        return []


COMMANDS = [
    Command(
        "workflow", "Run a workflow, or list them", _workflow, "[NAME|resume|abort]", _complete
    ),
    Command("polish", "Run the project's checks, and repair what fails", _polish),
]
