"""Options that several commands take."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from wsimil.errors import require
from wsimil.settings import DEFAULT_ANNOTATIONS, DEFAULT_WORK


def _show_debug(asked: bool) -> None:
    if asked:
        logging.getLogger("wsimil").setLevel(logging.DEBUG)


WORK = Path(DEFAULT_WORK)

Work = Annotated[Path, Option(help="The folder that every stage reads and writes.")]
Debug = Annotated[bool, Option("--debug", callback=_show_debug, help="Show tracebacks.")]
Device = Annotated[str, Option(help="auto, cpu, cuda (every GPU, where several can be used) or cuda:N.")]
Workers = Annotated[int | None, Option(help="Threads to use.", show_default="one per core")]
Trainers = Annotated[
    int | None, Option(help="Models to train at once.", show_default="one per GPU, or what the cores and memory allow")
]
Shard = Annotated[str | None, Option(metavar="I/N", help="Do only part I of N of the slides, as in a job array.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A dask scheduler, whose workers do the work.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Redo finished work, even if its settings differ.")]
SlideMpp = Annotated[
    str | None, Option(help="um/px for slides that state none, or a table of slide_id and mpp that overrides.")
]
AllowUpsampling = Annotated[bool, Option("--allow-upsampling", help="Tile slides that are too coarse.")]
Regions = Annotated[
    Path | None, Option(help="A folder of each slide's outlines or mask, to tile in place of the tissue found.")
]
Weights = Annotated[Path | None, Option(help="A local weights file, in place of the download.")]
MovedSlides = Annotated[Path | None, Option(help="Where the slides are, if they have moved since tiling.")]
OneRun = Annotated[str | None, Option(help="A run's name.", show_default="the only one")]
Score = Annotated[str | None, Option(help="contribution or attention.", show_default="contribution, if there is one")]
ClassName = Annotated[
    str | None, Option("--class", help="Whose evidence to show.", show_default="the positive one, or each slide's own")
]
Positive = Annotated[str | None, Option(help="The positive (annotated) class.", show_default="by its name")]

Perturb = Annotated[bool, Option("--perturb", help="Remove the top tiles step by step: AUPC and AOPCR.")]
AnnotationFolder = Annotated[
    Path | None,
    Option(help="A folder of XML or GeoJSON outlines of the tumour.", show_default=DEFAULT_ANNOTATIONS),
]
Group = Annotated[
    list[str] | None, Option(help="What an annotation group is: NAME=tumor, =exclude or =ignore. Repeatable.")
]
PartlyAnnotated = Annotated[
    list[str] | None,
    Option(help="A slide to leave out of localisation, or none. Repeatable.", show_default="Camelyon16's 21"),
]
ImportedMpp = Annotated[
    str | None, Option(help="For FROC on imported features: the slides' um/px, or a table of slide_id and mpp.")
]


def api_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as its function in the API takes them."""
    options = {name: value for name, value in arguments.items() if name not in ("debug", "group")}
    if "group" in arguments:
        pairs = [text.rpartition("=") for text in arguments["group"] or ()]
        require(all(name for name, _, _ in pairs), "--group takes a name and its role, as in NAME=exclude.")
        options["groups"] = {name: role for name, _, role in pairs}
    return options
