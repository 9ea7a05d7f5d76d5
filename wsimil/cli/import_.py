from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wsimil
from wsimil.cli.options import WORK, Debug, Overwrite, SlideMpp, Work, Workers, api_options
from wsimil.cli.output import finish_stage


def import_features(
    folder: Annotated[Path, Argument(help="The folder that CLAM, TRIDENT or STAMP wrote.")],
    encoder: Annotated[
        str | None, Option(help="A name for the features; of several sets, which.", show_default="as the files say")
    ] = None,
    work: Work = WORK,
    coords: Annotated[bool, Option("--coords", help="Only the coordinates, as tiles for `extract`.")] = False,
    slides: Annotated[
        Path | None, Option(help="The slides, for their scale.", show_default="./slides, if it has them all")
    ] = None,
    slide_mpp: SlideMpp = None,
    patches: Annotated[
        Path | None, Option(help="CLAM's folder of coordinates and tile sizes.", show_default="FOLDER/patches")
    ] = None,
    tile_side: Annotated[
        int | None, Option(help="A tile's side in level-0 pixels.", show_default="the step of the grid")
    ] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    debug: Debug = False,
) -> None:
    """Take over features or coordinates from CLAM, TRIDENT or STAMP."""
    finish_stage("Imported", wsimil.import_features(**api_options(locals())))
