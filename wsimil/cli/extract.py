from typing import Annotated

from typer import Option

import wsimil
from wsimil.cli.options import WORK, Debug, Device, MovedSlides, Overwrite, Weights, Work, Workers, api_options
from wsimil.cli.output import finish_stage
from wsimil.features.encoders import ENCODERS
from wsimil.settings import DEFAULT_ENCODER


def extract(
    work: Work = WORK,
    encoder: Annotated[str, Option(help=f"{', '.join(ENCODERS)} or timm:NAME.")] = DEFAULT_ENCODER,
    weights: Weights = None,
    device: Device = "auto",
    precision: Annotated[str, Option(help="auto, fp32, bf16 or (on a GPU) fp16.")] = "auto",
    batch_size: Annotated[str, Option(help="Tiles per batch, or auto.")] = "auto",
    dtype: Annotated[str, Option(help="How features are stored: float32, or float16 for half the space.")] = "float32",
    reader: Annotated[str, Option(help="auto, or openslide for the reference pixels.")] = "auto",
    slides: MovedSlides = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    debug: Debug = False,
) -> None:
    """Turn each tile into a feature vector."""
    finish_stage("Encoded", wsimil.extract(**api_options(locals())))
