"""Running a state's script, and ending one that a crash left running."""

from collections.abc import Callable
from pathlib import Path

from devbuddy.consent.masking import has_placeholder
from devbuddy.errors import UserError
from devbuddy.shell import process
from devbuddy.workflow import wording
from devbuddy.workflow.binding import bind, interpreter
from devbuddy.workflow.model import Slot, State, outline
from devbuddy.workflow.run import Run

KEPT_BYTES = 32_000
_NOT_FOUND = 127


def execute(run: Run, script: State, scratch: Path, mask: Callable[[str], str]) -> process.Finished:
    """While it runs, the script is a file in `scratch` that is named after its process's tag."""
    try:
        text, values = bind(script.script, lambda slot: _value(run, slot))
    except UserError as error:
        raise UserError(f"The script of {script.id} was not run. {error}") from error
    tag = process.new_tag()
    path = scratch / f"{tag}.script"
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Make room there.") from error
    try:
        return process.run(
            [*interpreter(text), str(path)],
            folder=Path(run.start.source.root),
            environment=process.child_environment() | values,
            timeout=script.timeout,
            tag=tag,
            limit=KEPT_BYTES,
            mask=mask,
        )
    except OSError as error:
        return process.Finished(_NOT_FOUND, False, "", f"{error.filename}: {error.strerror}\n")
    finally:
        path.unlink(missing_ok=True)


def end_leftovers(scratch: Path) -> None:
    for path in scratch.glob("*.script"):
        process.end_tagged(path.stem)
        path.unlink()


def _value(run: Run, slot: Slot) -> str:
    if slot.kind == "variable" and slot.value not in run.variables:
        advice = f"Start the run with --set {slot.value}=VALUE."
        raise UserError(f"The variable {slot.value} has no value. {advice}")
    value = wording.value(run, slot)
    if has_placeholder(value):
        advice = "Hand it from script to script in a file."
        raise UserError(f"The value {outline((slot,))} held a secret, which is not kept. {advice}")
    return value
