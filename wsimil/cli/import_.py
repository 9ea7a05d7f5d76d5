from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wsimil
from wsimil.cli.options import WORK, Debug, Overwrite, Work, Workers, api_options
from wsimil.cli.output import finish_stage


def import_features(
    folder: Annotated[Path, Argument(help="The folder that holds CLAM's h5_files or pt_files, or one of those.")],
    encoder: Annotated[str, Option(help="A name for these features, such as the encoder that made them.")],
    work: Work = WORK,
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
    """Take over features that CLAM extracted, ready for training."""
    finish_stage("Imported", wsimil.import_features(**api_options(locals())))
