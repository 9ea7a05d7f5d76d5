from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wsimil
from wsimil.cli.options import WORK, Debug, Work, Workers, api_options
from wsimil.cli.output import finish_stage
from wsimil.settings import EXPORT_FORMATS


def export(
    folder: Annotated[Path, Argument(help="Where to write.")],
    format: Annotated[str, Option(help=f"Whose layout: {', '.join(EXPORT_FORMATS)}.")],
    work: Work = WORK,
    encoder: Annotated[str | None, Option(help="Whose features.", show_default="the only ones")] = None,
    coords: Annotated[bool, Option("--coords", help="Only the coordinates.")] = False,
    workers: Workers = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that hold other work.")] = False,
    debug: Debug = False,
) -> None:
    """Write features and coordinates for CLAM, TRIDENT or STAMP."""
    finish_stage("Exported", wsimil.export(**api_options(locals())))
