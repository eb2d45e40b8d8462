"""A few commands from a cheat sheet, put beside a small model's task.

Such a model knows the tools but mixes up their flags, and it copies whatever is nearest. So the
entries of `commands.txt` that are worded most like the task go right next to it.
"""

import re
from collections.abc import Sequence

from devbuddy.llm import examples, prompts
from devbuddy.llm.hints.failures import advice
from devbuddy.llm.hints.sheet import cheat_sheet
from devbuddy.llm.hints.terms import is_question, works_inside_a_file
from devbuddy.tool import Observation

_LONGEST_TASK = 500
_DELETES_FILES = re.compile(r"^rm |-exec rm |-delete|^: >")
# A name that needs no quoting, wherever it stands.
_PLAIN = re.compile(r"\w[\w./-]*")


def commands_for(task: str, named: Sequence[str] = ()) -> list[tuple[str, str]]:
    """The titles and commands of the entries that fit. `named` holds the task's own paths."""
    if len(task) > _LONGEST_TASK or "\n" in task.strip():
        return []
    sheet = cheat_sheet(gnu=prompts.system_name() == "Linux", only_reading=is_question(task))
    found = sheet.nearest(task)
    if works_inside_a_file(task):
        found = [entry for entry in found if not _DELETES_FILES.search(entry.command)]
    return [(entry.title, _adapted(_filled(entry.command, named), task)) for entry in found]


def after(result: Observation) -> str:
    """What follows an action's result, if anything."""
    if result.failed:
        return advice(result)
    return examples.CHECK if result.changed else ""


def _filled(command: str, named: Sequence[str]) -> str:
    """With the task's file and folder, where there is no doubt which is meant."""
    files = [path for path in named if not path.endswith("/")]
    folders = [path.removesuffix("/") for path in named if path.endswith("/")]
    if len(files) == 1 and _PLAIN.fullmatch(files[0]) and "OTHER" not in command:
        command = re.sub(r"\bFILE\b(?!\.tmp)(?:\.[a-z0-9]+)*|\bFILE\b", files[0], command)
    # Beside NEW, a folder that exists may be either end of the move.
    has_two = re.search(r"NEW(?!\.)|OTHER", command)
    if len(folders) == 1 and _PLAIN.fullmatch(folders[0]) and not has_two:
        command = re.sub(r"\bDIR\b", folders[0], command)
    return command


def _adapted(command: str, task: str) -> str:
    if ".tsv" in task.lower():
        command = command.replace("-F,", r"-F'\t'").replace(" -d,", "").replace("-t,", r"-t$'\t'")
    # Next to the closing backtick, the `;` would be lost in the copying.
    return f"{command} " if command.endswith(";") else command
