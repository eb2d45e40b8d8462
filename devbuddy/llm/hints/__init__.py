"""A few commands from a cheat sheet, put beside a small model's task.

Such a model knows the tools but mixes up their flags, and it copies whatever is nearest. So the
entries of `commands.txt` that are worded most like the task go right next to it.
"""

from devbuddy.llm import examples, prompts
from devbuddy.llm.hints.failures import advice
from devbuddy.llm.hints.sheet import cheat_sheet
from devbuddy.llm.hints.terms import is_question
from devbuddy.tool import Observation

_LONGEST_TASK = 500


def commands_for(task: str) -> list[tuple[str, str]]:
    """The titles and commands of the entries that fit."""
    if len(task) > _LONGEST_TASK:
        return []
    sheet = cheat_sheet(gnu=prompts.system_name() == "Linux", only_reading=is_question(task))
    return [(entry.title, _adapted(entry.command, task)) for entry in sheet.nearest(task)]


def after(result: Observation) -> str:
    """What follows an action's result, if anything."""
    if result.failed:
        return advice(result)
    return examples.CHECK if result.changed else ""


def _adapted(command: str, task: str) -> str:
    if ".tsv" in task.lower():
        command = command.replace("-F,", r"-F'\t'").replace(" -d,", "").replace("-t,", r"-t$'\t'")
    # Next to the closing backtick, the `;` would be lost in the copying.
    return f"{command} " if command.endswith(";") else command
