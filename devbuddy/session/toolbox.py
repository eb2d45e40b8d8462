"""The tools of a session, each plugged into its consent, its undo and its front end."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from devbuddy.agent.protocols import is_small
from devbuddy.agent.transcript import output_budget
from devbuddy.consent.acting import Actor
from devbuddy.consent.request import Approver
from devbuddy.consent.trials import Trials
from devbuddy.session import keys
from devbuddy.session.session import Session
from devbuddy.tool import Tools
from devbuddy.tools_ask import AskTool
from devbuddy.tools_bash import BashTool
from devbuddy.tools_files import file_tools
from devbuddy.tools_jobs import JobTool
from devbuddy.tools_plan import TaskListTool
from devbuddy.tools_skill import SkillTool

if TYPE_CHECKING:
    from devbuddy.mcp_client import McpServer
    from devbuddy.session.mcp_tools import McpTools


def own_tools(session: Session, approve: Approver, *, trials: bool) -> Tools:
    emit, masker, limit = session.emit, session.masker, partial(_output_limit, session)
    skills = {name: skill for name, skill in session.skills.items() if skill.for_model}
    return {
        "bash": _bash(session, approve, trials),
        **file_tools(
            session.surroundings,
            approve,
            emit,
            session.undo,
            session.seen,
            limit=limit,
            masker=masker,
            forbids=session.gate.forbids,
        ),
        "job": JobTool(session.shell, emit, masker.mask, session.settings.timeout, limit),
        "ask": AskTool(session.frontend, for_small_models=False),
        "task_list": TaskListTool(emit),
        **({"skill": SkillTool(skills, emit)} if skills else {}),
    }


def mcp_tools(session: Session, approve: Approver, given: Sequence["McpServer"]) -> "McpTools":
    from devbuddy.mcp_client.servers import Servers
    from devbuddy.session.mcp_tools import McpTools
    from devbuddy.tools_mcp import Calling

    calling = Calling(
        servers=Servers(session.root, given, keys.known, session.masker, session.emit),
        actor=Actor(approve, session.emit, session.undo),
        frontend=session.frontend,
        emit=session.emit,
        masker=session.masker,
        cancellation=session.cancellation,
        logs=session.shell.logs,
        where=session.surroundings,
        limit=partial(_output_limit, session),
        timeout=session.settings.timeout,
    )
    return McpTools(calling)


def _bash(session: Session, approve: Approver, trials: bool) -> BashTool:
    gate = session.gate
    return BashTool(
        approve,
        timeout=session.settings.timeout,
        frontend=session.frontend,
        emit=session.emit,
        shell=session.shell,
        undo=session.undo,
        masker=session.masker,
        root=session.root,
        limit=partial(_output_limit, session),
        heeds_unasked=lambda: gate.mode == "intent",
        explains_changes=lambda: is_small(session.agent.model),
        trials=Trials(session.undo, session.masker, session.emit, lambda: gate.mode, trials),
    )


def _output_limit(session: Session) -> int:
    """It follows the model, which may change."""
    return output_budget(session.agent.model)
