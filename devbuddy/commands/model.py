"""/model and /usage."""

from devbuddy.commands.registry import Chat, Command
from devbuddy.llm.prices import money
from devbuddy.session import models


def _model(chat: Chat, argument: str) -> None:
    from devbuddy.commands.setup import prepare

    session = chat.session
    if not argument:
        chat.screen.line("The model is ", ("bold", session.agent.model.name), ".")
        others = ", ".join(name + "NAME" * name.endswith(":") for name in models.KNOWN_NAMES)
        chat.screen.line(("dim", f"/model NAME switches: {others}"))
        return
    model = models.open_model(argument, session.settings, session.emit)
    if isinstance(model, models.NoModel):
        model.check()
    prepare(model, chat.screen, ask=True)
    session.use_model(model)
    chat.screen.line("The model is now ", ("bold", model.name), ". The conversation goes on.")


def _names(chat: Chat) -> list[str]:
    return list(dict.fromkeys(filter(None, [*models.KNOWN_NAMES, chat.session.settings.model])))


def _usage(chat: Chat, argument: str) -> None:
    usage = chat.session.agent.requester.usage
    rows = {
        "requests": usage.requests,
        "tokens in": usage.input,
        "  of them cached": usage.cached,
        "tokens out": usage.output,
        "thinking": usage.thinking,
        "total": usage.tokens,
    } | ({"limit": usage.limit} if usage.limit else {})
    for name, number in rows.items():
        chat.screen.line(("dim", name.ljust(16)), f"{number:>12,}")
    for name, dollars in {"cost": usage.cost, "cost limit": usage.cost_limit}.items():
        if dollars:
            chat.screen.line(("dim", name.ljust(16)), money(dollars).rjust(12))


COMMANDS = [
    Command("model", "Show or switch the model", _model, "[NAME]", _names),
    Command("usage", "Requests, tokens and cost of this run", _usage),
]
