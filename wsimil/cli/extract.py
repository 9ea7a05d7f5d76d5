from pathlib import Path
from typing import Annotated

from typer import Option

import wsimil
from wsimil.cli.options import WORK, Debug, Device, Overwrite, Work, Workers, api_options
from wsimil.cli.output import finish_stage
from wsimil.features.encoders import ENCODERS
from wsimil.settings import DEFAULT_ENCODER


def extract(
    work: Work = WORK,
    encoder: Annotated[str, Option(help=f"{', '.join(ENCODERS)} or timm:NAME.")] = DEFAULT_ENCODER,
    weights: Annotated[Path | None, Option(help="A local weights file, in place of the download.")] = None,
    device: Device = "auto",
    precision: Annotated[str, Option(help="auto, fp32, bf16 or (on a GPU) fp16.")] = "auto",
    batch_size: Annotated[str, Option(help="Tiles per batch, or auto.")] = "auto",
    dtype: Annotated[str, Option(help="How features are stored: float32, or float16 for half the space.")] = "float32",
    reader: Annotated[str, Option(help="auto, or openslide for the reference pixels.")] = "auto",
    slides: Annotated[Path | None, Option(help="Where the slides are, if they have moved since tiling.")] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    debug: Debug = False,
) -> None:
    """Turn each tile into a feature vector."""
    finish_stage("Encoded", wsimil.extract(**api_options(locals())))
