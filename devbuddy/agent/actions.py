"""Handing one action to its tool. Whatever goes wrong becomes a result that the model can read."""

from collections.abc import Mapping

from devbuddy.agent.arguments import checked
from devbuddy.agent.debug import DebugLog
from devbuddy.agent.protocols import Action
from devbuddy.base.errors import NoUserError, UserError
from devbuddy.events import Emit, Notice
from devbuddy.tool import MalformedError, Observation, Tool


def perform(action: Action, tools: Mapping[str, Tool], emit: Emit, debug: DebugLog) -> Observation:
    if action.tool not in tools:
        emit(Notice(f"The model asked for an unknown tool, {action.tool}.", "warning"))
        hint = "" if action.call else " For a command: ACT: bash ..."
        problem = f"There is no tool {action.tool}. The tools: {', '.join(tools)}.{hint}"
        return Observation(problem, failed=True)
    try:
        return _call(tools[action.tool], action)
    except MalformedError as error:
        emit(Notice(f"The model's call of {action.tool} was unusable: {error}.", "warning"))
        return Observation(f"Nothing was run: {error}.", failed=True)
    except NoUserError as error:
        return Observation(f"Nothing was run. {error}", stop="needs_user")
    except UserError as error:
        return Observation(str(error), failed=True, stop="unusable")
    except Exception as error:
        debug.failure(error)
        emit(Notice(f"{action.tool} failed: {error}", "warning"))
        return Observation(f"error: {type(error).__name__}: {error}", failed=True)


def _call(tool: Tool, action: Action) -> Observation:
    if action.call and action.call.problem:
        raise MalformedError(action.call.problem.rstrip("."))
    if action.call:
        return tool.run(checked(action.call.arguments, tool))
    if action.unasked:
        return tool.run({**tool.from_text(action.argument), "unasked": True})
    return tool(action.argument)
