import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wsimil
from wsimil.cli.options import WORK, Debug, Device, Overwrite, Scheduler, Trainers, Work, api_options
from wsimil.cli.output import stdout
from wsimil.errors import counted


class _SaidOnce(logging.Filter):
    """Every run of a study has the same to say about its cohort."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING and not record.name.startswith(("wsimil.cohort", "wsimil.training.stage")):
            return True
        is_new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return is_new


def study(
    file: Annotated[Path, Argument(help="A TOML file of cohorts and grids of settings.")],
    work: Work = WORK,
    device: Device = "auto",
    workers: Trainers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check every run, and write nothing.")] = False,
    debug: Debug = False,
) -> None:
    """Train and evaluate a grid of models on shared splits, and write the tables and plots."""
    options = api_options(locals())
    for handler in logging.getLogger("wsimil").handlers:
        handler.addFilter(_SaidOnce())
    done = wsimil.study(**options)
    skipped = f"; {done.skipped} already done" if done.skipped else ""
    stdout.print(done.markdown, end="")
    verb = "Would train" if dry_run else "Trained"
    stdout.print(
        f"{verb} {counted(done.trained, 'model')} in {counted(done.runs, 'run')}{skipped}. Output: {done.folder}"
    )
