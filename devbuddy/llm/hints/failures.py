"""What a few common errors mean. A small model misreads them, and sends the command again."""

import re

_ADVICE = {
    r"unknown option to .s|bad flag in substitute": "The text has slashes: write s|OLD|NEW|g.",
    r"missing argument to .-exec": r"End -exec with {} \; or with {} +.",
    r"paths must precede expression": "Put the folder first, and quote the pattern.",
    r"Is a directory|-r not specified": "That is a folder: add -r, or use find.",
    r"cannot (?:create|move|touch)[^\n]*No such file|target [^\n]*: No such|is not a directory": (
        "If the folder to write to is missing, make it with mkdir -p."
    ),
    r"No such file": "Use a path from the list of files, or look for it with find . -name.",
    r"(?:invalid|unrecognized|unknown|illegal) option": (
        "Leave that option out. If it is a file's name, write ./ before it."
    ),
}


def advice(output: str) -> str:
    return next((text for error, text in _ADVICE.items() if re.search(error, output)), "")
