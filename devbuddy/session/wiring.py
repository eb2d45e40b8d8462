"""Plugging the model, the tools, consent, undo and a front end together."""

import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from devbuddy import config
from devbuddy.agent.debug import DebugLog
from devbuddy.agent.inbox import Inbox
from devbuddy.agent.transcript import output_budget
from devbuddy.agent.usage import Usage
from devbuddy.base import paths
from devbuddy.base.cancellation import Cancellation
from devbuddy.base.errors import UserError
from devbuddy.consent.acting import Actor
from devbuddy.consent.gate import Gate
from devbuddy.consent.request import Deny, Request, Verdict
from devbuddy.consent.trials import Trials, finish_left_layers
from devbuddy.editing.seen import Seen
from devbuddy.events import Emit, Event, Notice
from devbuddy.frontend import Frontend
from devbuddy.llm import Model, prices
from devbuddy.loop import Agent
from devbuddy.masking.masker import Masker
from devbuddy.session import keys, models
from devbuddy.session.context import SessionContext
from devbuddy.session.conversations import Conversation
from devbuddy.session.instructions import Instructions
from devbuddy.session.mcp import Mcp
from devbuddy.session.session import Session
from devbuddy.session.skills import find_skills
from devbuddy.shell.bash import Shell
from devbuddy.tools_ask import AskTool
from devbuddy.tools_bash import BashTool
from devbuddy.tools_files import file_tools
from devbuddy.tools_jobs import JobTool
from devbuddy.tools_plan import TaskListTool
from devbuddy.tools_skill import SkillTool
from devbuddy.undo.undo import Undo

if TYPE_CHECKING:
    from devbuddy.mcp_client import McpServer
    from devbuddy.session.mcp_tools import McpTools


@contextmanager
def open_session(
    flags: Mapping[str, Any],
    frontend: Frontend,
    folder: Path | None = None,
    *,
    model: Model | None = None,
    wrapper: Sequence[str] = (),
    mcp_servers: Sequence["McpServer"] = (),
) -> Iterator[Session]:
    """A session in `folder`, by default the current one. Leaving it ends all that it started.

    `model` stands in for the one in the settings, and `wrapper` confines the shell.
    `mcp_servers` are used beside those in the settings, and need no approval.
    """
    settings = config.load(flags)
    folder = folder or _current_folder()
    root = paths.project_root(folder)
    masker = Masker(os.environ)
    for key in keys.known():
        masker.learn(key)
    frontend.attach(masker.mask)
    cancellation, inbox, seen = Cancellation(), Inbox(), Seen()
    readers: list[Emit] = []

    def emit(event: Event) -> None:
        for reader in readers:
            reader(event)

    with ExitStack() as stack:
        conversation = stack.enter_context(
            closing(Conversation(root, masker.mask, emit, settings.save))
        )
        readers += [conversation.observe, seen.observe, frontend.emit]
        debug = stack.enter_context(_debug_log(settings.debug, masker.mask, emit))
        finish_left_layers(emit)
        undo = stack.enter_context(closing(Undo(root, emit, titles=settings.save)))
        model = model or models.open_model(settings.model, settings, emit)
        shell = Shell(
            folder,
            wrapper=wrapper,
            on_password=masker.learn,
            cancellation=cancellation,
            withheld=models.key_variables(model),
        )
        stack.callback(shell.close)
        undo.jobs = shell.jobs
        where = partial(shell.surroundings, root)
        gate = Gate(settings.approve, root, frontend.approve, user_is_waiting=inbox.has_mail)

        own_rules = Instructions(root, folder, emit)
        context = SessionContext(where, lambda: gate.mode, settings, own_rules, seen.paths)

        def approve(request: Request) -> Verdict:
            verdict = gate(request)
            # A yes that crosses a cancel starts nothing.
            cancellation.check()
            if not isinstance(verdict, Deny):
                context.visit(request)
            return verdict

        def limit() -> int:
            return output_budget(agent.model)

        tools: dict[str, Callable[[str], str]] = {
            "bash": BashTool(
                approve,
                timeout=settings.timeout,
                frontend=frontend,
                emit=emit,
                shell=shell,
                undo=undo,
                masker=masker,
                root=root,
                limit=limit,
                heeds_unasked=lambda: gate.mode == "intent",
                trials=Trials(
                    undo, masker, emit, lambda: gate.mode, settings.trials and not wrapper
                ),
            ),
            **file_tools(
                where, approve, emit, undo, seen, limit=limit, masker=masker, forbids=gate.forbids
            ),
            "job": JobTool(shell, emit, masker.mask, settings.timeout, limit),
            "ask": AskTool(frontend, for_small_models=False),
            "task_list": TaskListTool(emit),
        }
        skills = find_skills(root, emit)
        if offered := {name: skill for name, skill in skills.items() if skill.for_model}:
            tools["skill"] = SkillTool(offered, emit)

        def load_mcp() -> "McpTools":
            from devbuddy.mcp_client.servers import Servers
            from devbuddy.session.mcp_tools import McpTools
            from devbuddy.tools_mcp import Calling

            servers = Servers(root, mcp_servers, masker, emit)
            actor = Actor(approve, emit, undo)
            return McpTools(
                Calling(
                    servers,
                    actor,
                    frontend,
                    emit,
                    masker,
                    cancellation,
                    shell.logs,
                    where,
                    limit,
                    settings.timeout,
                )
            )

        mcp = stack.enter_context(closing(Mcp(root, bool(mcp_servers), load_mcp)))
        context.wait_for_tools = lambda: mcp.wait(agent.model)
        agent = Agent(
            model,
            ChainMap(mcp, tools),  # type: ignore[arg-type]
            emit=emit,
            max_steps=settings.max_steps,
            context=context,
            protocol=settings.protocol,
            debug=debug,
            mask=masker.mask,
            usage=Usage(
                settings.max_tokens,
                settings.max_cost,
                lambda: agent.model.name,
                partial(prices.cost, openai_address=settings.openai_base_url),
            ),
            cancellation=cancellation,
            inbox=inbox,
        )
        yield Session(
            settings=settings,
            root=root,
            frontend=frontend,
            readers=readers,
            cancellation=cancellation,
            agent=agent,
            shell=shell,
            gate=gate,
            undo=undo,
            masker=masker,
            seen=seen,
            conversation=conversation,
            instruction_files=own_rules.files,
            skills=skills,
            mcp=mcp,
        )


@contextmanager
def _debug_log(wanted: bool, mask: Callable[[str], str], emit: Emit) -> Iterator[DebugLog]:
    log = DebugLog.create(mask) if wanted else DebugLog()
    if log.path:
        emit(Notice(f"Debug log: {paths.shorten(log.path)}"))
    try:
        yield log
    except Exception as error:
        log.failure(error)
        raise


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        raise UserError("The current folder no longer exists. `cd` to one that does.") from error
