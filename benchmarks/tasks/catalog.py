"""Which tasks may be looked at while the prompt is tuned, and which are only reported."""

from benchmarks.tasks.easy import EASY
from benchmarks.tasks.harder import HARDER
from benchmarks.tasks.one_line import ONE_LINE
from benchmarks.tasks.pitfalls import PITFALLS
from benchmarks.tasks.unseen import TASKS as UNSEEN

# Whoever changes the prompt or the hints must not read the unseen tasks, or their transcripts.
GROUPS = {
    "easy": EASY,
    "harder": HARDER,
    "pitfalls": PITFALLS,
    "one-line": ONE_LINE,
    "unseen": UNSEEN,
}
TASKS = {task.name: task for tasks in GROUPS.values() for task in tasks}
SMOKE = ("count-lines", "create-file", "read-setting", "zh-delete")
