from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wsimil
from wsimil.cli.options import (
    WORK,
    AllowUpsampling,
    ClassName,
    Debug,
    Device,
    Overwrite,
    Regions,
    Score,
    SlideMpp,
    Weights,
    Work,
    Workers,
    api_options,
)
from wsimil.cli.output import finish_stage
from wsimil.settings import DEFAULT_LABELS, DEFAULT_PREDICTIONS


def predict(
    slides: Annotated[list[Path], Argument(help="Slides or feature files, or folders of either.")],
    run: Annotated[str | None, Option(help="A run's name, or its folder.", show_default="the only one")] = None,
    work: Work = WORK,
    out: Annotated[Path, Option(help="For predictions.csv, heatmaps, tiles and features.")] = Path(DEFAULT_PREDICTIONS),
    labels: Annotated[
        Path | None, Option(help="A table that gives the slides' patients.", show_default=DEFAULT_LABELS)
    ] = None,
    score: Score = None,
    class_name: ClassName = None,
    heatmaps: Annotated[bool, Option(help="Draw each slide's tile scores.")] = True,
    weights: Weights = None,
    slide_mpp: SlideMpp = None,
    allow_upsampling: AllowUpsampling = False,
    regions: Regions = None,
    device: Device = "auto",
    workers: Workers = None,
    overwrite: Overwrite = False,
    debug: Debug = False,
) -> None:
    """Classify new slides with a trained run, and draw their heatmaps."""
    finish_stage("Predicted", wsimil.predict(**api_options(locals())))
