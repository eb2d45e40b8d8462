"""Set-up's choice of how much runs without a question."""

from devbuddy import config
from devbuddy.consent.request import Mode
from devbuddy.ui.screen import Screen

_CHOICES: dict[Mode, str] = {
    "ask": "Asks before every command and edit.",
    "preview": "Tries a command on a copy first, and asks about what it changed.",
    "auto": "The same, but applies project changes that can be undone.",
}

MODES_HINT = "Every command asks first. For fewer questions, see preview and auto in /mode."


def choose_mode(screen: Screen, current: Mode) -> Mode:
    """Offer the three main modes, and remember the choice. Enter keeps `current`."""
    screen.line(("bold", "When should devbuddy ask?"))
    names: dict[str, Mode] = {"": current}
    for number, (mode, meaning) in enumerate(_CHOICES.items(), 1):
        screen.line(("accent", f"{number} "), f"{mode:9}", ("dim", meaning), indent=2)
        names |= {str(number): mode, mode: mode}
    while (
        answer := screen.ask(f"Choose 1, 2 or 3 (Enter: {current}): ").strip().lower()
    ) not in names:
        screen.line(("dim", "Type 1, 2 or 3, and Enter. /mode changes it later."))
    if answer:
        config.store("approve", names[answer])
    return names[answer]
