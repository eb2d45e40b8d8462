"""Run the tasks on a model, and print the table."""

import shutil
import sys
from functools import partial
from pathlib import Path

import click

from benchmarks.tasks.attempt import attempt
from benchmarks.tasks.catalog import GROUPS, SMOKE, TASKS
from benchmarks.tasks.results import run_all, table
from benchmarks.tasks.task import NEEDS
from devbuddy import config
from devbuddy.base.errors import ExitCode, UserError
from devbuddy.base.text import visible
from devbuddy.llm.adapter import Adapter
from devbuddy.llm_local import LocalLLM
from devbuddy.session import models
from devbuddy.ui.screen import Screen
from devbuddy.ui.view import View

# sysexits.h: EX_UNAVAILABLE
NO_MODEL = 69


@click.command()
@click.option("--model", "name", default="local", show_default=True, help="As for devbuddy.")
@click.option("--group", type=click.Choice(list(GROUPS)), help="Only these tasks.")
@click.option("--task", "names", multiple=True, type=click.Choice(list(TASKS)), metavar="NAME",
              help="Only this task. Can be repeated.")  # fmt: skip
@click.option("--smoke", is_flag=True, help="A few easy tasks; exit 1 unless all are solved.")
@click.option("--log", type=click.Path(dir_okay=False, path_type=Path),
              help="Keep results and transcripts here, and skip the tasks it holds.")  # fmt: skip
def main(name: str, group: str, names: tuple[str, ...], smoke: bool, log: Path | None) -> None:
    """Measure how often a model finishes ordinary shell tasks."""
    chosen = [TASKS[task] for task in (SMOKE if smoke else names)]
    try:
        if not shutil.which("bwrap"):
            raise UserError(NEEDS)
        tasks = chosen or (GROUPS[group] if group else list(TASKS.values()))
        results = run_all(tasks, partial(attempt, _ready_model(name)), log)
    except UserError as error:
        click.echo(visible(str(error)), err=True)
        sys.exit(error.exit_code)
    click.echo(f"\n{table(results)}")
    if smoke and (failures := [result for result in results if not result.solved]):
        for result in failures:
            click.echo(visible("\n".join([f"\nFAILED {result.task}", *result.transcript])))
        sys.exit(ExitCode.FAILED)


def _ready_model(name: str) -> Adapter:
    view = View(Screen.for_progress())
    model = models.open_model(name, config.load({}), view)
    try:
        if isinstance(model, LocalLLM):
            model.prepare()
        model.check()
    except UserError as error:
        bar = "!" * 72
        problem = f"THE MODEL CANNOT BE HAD, SO NO TASK WAS RUN.\n{visible(str(error))}"
        click.echo(f"{bar}\n{problem}\n{bar}", err=True)
        sys.exit(NO_MODEL)
    return model


if __name__ == "__main__":
    main()
