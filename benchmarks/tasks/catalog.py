"""Which tasks may be looked at while the prompt is tuned, and which are only reported."""

import hashlib

from benchmarks.tasks.easy import EASY
from benchmarks.tasks.harder import HARDER
from benchmarks.tasks.task import Task


def _halves(tasks: list[Task]) -> tuple[list[Task], list[Task]]:
    """Split by a hash of the name, so that nobody chose the sides."""
    shuffled = sorted(tasks, key=lambda task: hashlib.sha256(task.name.encode()).digest())
    return shuffled[::2], shuffled[1::2]


GROUPS = {
    (side, level): tasks
    for level, whole in (("easy", EASY), ("harder", HARDER))
    for side, tasks in zip(("tuning", "reported"), _halves(whole), strict=True)
}
TASKS = {task.name: task for task in EASY + HARDER}
SMOKE = ("count-lines", "create-file", "read-setting", "zh-delete")


def half(name: str) -> list[Task]:
    return GROUPS[name, "easy"] + GROUPS[name, "harder"]
