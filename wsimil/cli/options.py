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
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Workers = Annotated[int | None, Option(help="Threads to use.", show_default="one per core")]
Overwrite = Annotated[bool, Option("--overwrite", help="Redo finished work, even if its settings differ.")]
SlideMpp = Annotated[
    str | None, Option(help="um/px for slides that state none, or a table of slide_id and mpp that overrides.")
]
Positive = Annotated[str | None, Option(help="The positive (annotated) class.", show_default="by its name")]

Perturb = Annotated[bool, Option("--perturb", help="Remove the top tiles step by step: AUPC and AOPCR.")]
AnnotationFolder = Annotated[
    Path | None,
    Option(help="A folder of XML or GeoJSON outlines, for AUPRC, PG@5 and FROC.", show_default=DEFAULT_ANNOTATIONS),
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
