from contextlib import suppress
from typing import Annotated

from typer import Option

import wsimil
from wsimil.cli.options import WORK, AnnotationFolder, Debug, Group, MovedSlides, Work, api_options
from wsimil.cli.output import stdout
from wsimil.settings import DEFAULT_PORT


def view(
    work: Work = WORK,
    port: Annotated[int, Option(help="On 127.0.0.1; 0 takes any that is free.")] = DEFAULT_PORT,
    annotations: AnnotationFolder = None,
    group: Group = None,
    slides: MovedSlides = None,
    debug: Debug = False,
) -> None:
    """Look at the slides and their heatmaps in a browser, down to full resolution."""
    with wsimil.view(**api_options(locals())) as viewer, suppress(KeyboardInterrupt):
        stdout.print(f"Open {viewer.url} in a browser. Ctrl-C stops it.")
        viewer.wait()
