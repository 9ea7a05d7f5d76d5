from typing import Annotated

from typer import Argument

import wsimil
from wsimil.cli.options import (
    WORK,
    AnnotationFolder,
    ClassName,
    Debug,
    Group,
    MovedSlides,
    OneRun,
    Score,
    Work,
    Workers,
    api_options,
)
from wsimil.cli.output import finish_stage


def heatmap(
    slide_ids: Annotated[list[str] | None, Argument(help="Which slides.", show_default="every test slide")] = None,
    work: Work = WORK,
    run: OneRun = None,
    score: Score = None,
    class_name: ClassName = None,
    annotations: AnnotationFolder = None,
    group: Group = None,
    slides: MovedSlides = None,
    workers: Workers = None,
    debug: Debug = False,
) -> None:
    """Draw what a run saw in its test slides, as PNG and as GeoJSON for QuPath."""
    finish_stage("Drew", wsimil.heatmap(**api_options(locals())))
