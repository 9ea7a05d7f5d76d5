"""Options that several commands take."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from wsimil.settings import DEFAULT_WORK


def _show_debug(asked: bool) -> None:
    if asked:
        logging.getLogger("wsimil").setLevel(logging.DEBUG)


WORK = Path(DEFAULT_WORK)

Work = Annotated[Path, Option(help="The folder that every stage reads and writes.")]
Debug = Annotated[bool, Option("--debug", callback=_show_debug, help="Show tracebacks.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Workers = Annotated[int | None, Option(help="Threads to use.", show_default="one per core")]
Overwrite = Annotated[bool, Option("--overwrite", help="Redo finished work, even if its settings differ.")]
Positive = Annotated[str | None, Option(help="The positive (annotated) class.", show_default="by its name")]
