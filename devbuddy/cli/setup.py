"""`devbuddy setup`."""

import click

from devbuddy import config
from devbuddy.base.errors import NoUserError
from devbuddy.commands.choose_mode import choose_mode
from devbuddy.commands.setup import choose_model
from devbuddy.session import models
from devbuddy.ui.screen import Screen
from devbuddy.ui.view import View


@click.command("setup")
def command() -> None:
    """Save a Gemini key, or choose the local model."""
    screen = Screen()
    if not screen.can_ask:
        raise NoUserError("Setup needs a terminal. Set GEMINI_API_KEY, or pass --model local.")
    model = choose_model(screen, config.load({}), View(screen))
    mode = choose_mode(screen, config.load({}).approve)
    screen.line(f"devbuddy will use {model.name}, in the mode {mode}.")
    if model.name.startswith("gemini") and (source := models.gemini_key()[1]).startswith("$"):
        screen.line(("warning", f"{source} is set too, and beats the saved key."))
