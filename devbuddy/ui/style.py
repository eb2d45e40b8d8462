"""The few styles that devbuddy prints in. They use the terminal's own palette."""

from functools import cache
from typing import Literal

Style = Literal["", "bold", "dim", "accent", "success", "warning", "error"]


def paint(style: Style, text: str, colour: bool) -> str:
    return f"{_codes()[style]}{text}{_codes()['']}" if colour and style and text else text


@cache
def _codes() -> dict[Style, str]:
    """Output to a file or a pipe has no colours, and so does not load these."""
    import colorama

    return {
        "": colorama.Style.RESET_ALL,
        "bold": colorama.Style.BRIGHT,
        "dim": colorama.Style.DIM,
        "accent": colorama.Fore.CYAN,
        "success": colorama.Fore.GREEN,
        "warning": colorama.Fore.YELLOW,
        "error": colorama.Fore.RED,
    }
