"""The few styles that devbuddy prints in. They use the terminal's own palette."""

from typing import Literal

from colorama import Fore
from colorama import Style as Weight

Style = Literal["", "bold", "dim", "accent", "success", "warning", "error"]

_CODES: dict[Style, str] = {
    "bold": Weight.BRIGHT,
    "dim": Weight.DIM,
    "accent": Fore.CYAN,
    "success": Fore.GREEN,
    "warning": Fore.YELLOW,
    "error": Fore.RED,
}


def paint(style: Style, text: str, colour: bool) -> str:
    return f"{_CODES[style]}{text}{Weight.RESET_ALL}" if colour and style and text else text
