"""The flags of every command that may run the agent. `config.load` checks their values."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _starting_with(*words: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda context, parameter, typed: [word for word in words if word.startswith(typed)]


def _model_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from devbuddy.session.models import KNOWN_NAMES

    return _starting_with(*KNOWN_NAMES)(context, parameter, typed)


_OPTIONS = [
    click.option(
        "-m",
        "--model",
        metavar="NAME",
        shell_complete=_model_names,
        help="A Gemini model, local[:REPO|PATH], or NAME after anthropic:, openai: or ollama:.",
    ),
    click.option(
        "--approve",
        metavar="MODE",
        shell_complete=_starting_with("ask", "safe", "preview", "auto", "plan", "intent", "all"),
        help="What runs unasked: ask (default), safe, preview, auto, plan, intent or all.",
    ),
    click.option("-y", "--yes", is_flag=True, help="Approve everything: --approve all."),
    click.option("--max-steps", metavar="N", help="Steps for one task (default 30)."),
    click.option("--max-tokens", metavar="N", help="Make no request once N tokens are spent."),
    click.option("--max-cost", metavar="DOLLARS", help="Make no request once this is spent."),
    click.option("--timeout", metavar="SECONDS", help="Time for one command (default 120)."),
    click.option("--no-save", is_flag=True, help="Store no conversation and no input history."),
    click.option("--debug", is_flag=True, default=None, help="Log requests, replies and errors."),
    click.option("--json", is_flag=True, help="Print one JSON event a line."),
]


def agent_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
