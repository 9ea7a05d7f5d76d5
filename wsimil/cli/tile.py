from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wsimil
from wsimil.cli.options import (
    WORK,
    AllowUpsampling,
    Debug,
    Overwrite,
    Regions,
    Scheduler,
    Shard,
    SlideMpp,
    Work,
    Workers,
    api_options,
)
from wsimil.cli.output import finish_stage
from wsimil.settings import DEFAULT_MPP_TOLERANCE, DEFAULT_SLIDES, PRESETS, Segmentation, Tiling
from wsimil.store.work import Work as WorkFolder


def tile(
    slides: Annotated[
        list[Path] | None, Argument(help="Slide files, or folders to search.", show_default=DEFAULT_SLIDES)
    ] = None,
    work: Work = WORK,
    size: Annotated[int, Option(help="A tile's side in pixels.")] = Tiling.size,
    magnification: Annotated[
        float | None, Option(help="The tiles', not the scanner's. 20 is 0.5 um/px.", show_default="20")
    ] = None,
    mpp: Annotated[float | None, Option(help="The tiles' um/px, in place of --magnification.")] = None,
    overlap: Annotated[int, Option(help="Pixels that neighbouring tiles share.")] = Tiling.overlap,
    slide_mpp: SlideMpp = None,
    mpp_tolerance: Annotated[
        float | None,
        Option(
            help="How far the scale may be off before tiles are resampled.", show_default=str(DEFAULT_MPP_TOLERANCE)
        ),
    ] = None,
    allow_upsampling: AllowUpsampling = False,
    preset: Annotated[str | None, Option(help=f"Segmentation settings: {', '.join(PRESETS)}.")] = None,
    saturation: Annotated[
        int | None, Option(help="Tissue is above this saturation (0-255).", show_default=str(Segmentation.saturation))
    ] = None,
    min_area: Annotated[
        float | None, Option(help="The smallest piece of tissue, in mm².", show_default=str(Segmentation.min_area_mm2))
    ] = None,
    min_tissue: Annotated[
        float | None, Option(help="The share of a tile that must be tissue.", show_default=str(Segmentation.min_tissue))
    ] = None,
    keep_ink: Annotated[bool, Option("--keep-ink", help="Tile pen marks and dark edges too.")] = False,
    regions: Regions = None,
    group: Annotated[
        list[str] | None, Option(help="What a group in --regions is: NAME=include, =exclude or =ignore. Repeatable.")
    ] = None,
    workers: Workers = None,
    shard: Shard = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    debug: Debug = False,
) -> None:
    """Find the tissue on each slide and lay a grid of tiles over it."""
    slides = slides or [Path(DEFAULT_SLIDES)]
    report = wsimil.tile(**api_options(locals()))
    finish_stage("Tiled", report, f"Check the tissue in {WorkFolder(work).contact_sheet}")
