from typing import Annotated

from typer import Option

import wsimil
from wsimil.cli.options import (
    WORK,
    Debug,
    Device,
    MovedSlides,
    Overwrite,
    Scheduler,
    Shard,
    Weights,
    Work,
    Workers,
    api_options,
)
from wsimil.cli.output import finish_stage
from wsimil.features.encoders import ENCODERS
from wsimil.settings import DEFAULT_ENCODER


def extract(
    work: Work = WORK,
    encoder: Annotated[str, Option(help=f"{', '.join(ENCODERS)} or timm:NAME.")] = DEFAULT_ENCODER,
    weights: Weights = None,
    device: Device = "auto",
    precision: Annotated[str, Option(help="auto, fp32, bf16, fp16 (on a GPU) or int8 (on a CPU).")] = "auto",
    batch_size: Annotated[str, Option(help="Tiles per batch, or auto.")] = "auto",
    dtype: Annotated[str, Option(help="How features are stored: float32, or float16 for half the space.")] = "float32",
    reader: Annotated[
        str, Option(help="auto; openslide for the reference pixels; nvjpeg to decode on the GPU (untried).")
    ] = "auto",
    slides: MovedSlides = None,
    workers: Workers = None,
    shard: Shard = None,
    scheduler: Scheduler = None,
    compile: Annotated[bool, Option("--compile", help="On a GPU: use torch.compile. Untried.")] = False,
    cuda_graphs: Annotated[bool, Option("--cuda-graphs", help="On a GPU: replay a CUDA graph. Untried.")] = False,
    overwrite: Overwrite = False,
    debug: Debug = False,
) -> None:
    """Turn each tile into a feature vector."""
    report = wsimil.extract(**api_options(locals()))
    waited = [] if report.waiting is None else [f"The GPU waited for tiles {report.waiting:.0%} of the time."]
    finish_stage("Encoded", report, *waited)
