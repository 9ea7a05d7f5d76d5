from typing import Annotated

from typer import Argument

import wsimil
from wsimil.cli.figures import print_figures
from wsimil.cli.options import (
    WORK,
    AnnotationFolder,
    Debug,
    Device,
    Group,
    ImportedMpp,
    PartlyAnnotated,
    Perturb,
    Positive,
    Work,
    api_options,
)
from wsimil.cli.output import stdout
from wsimil.store.work import Work as WorkFolder


def compare(
    run: Annotated[str, Argument(help="A run's name.")],
    baseline: Annotated[str, Argument(help="The run to hold it against.")],
    work: Work = WORK,
    perturb: Perturb = False,
    annotations: AnnotationFolder = None,
    positive: Positive = None,
    group: Group = None,
    partly_annotated: PartlyAnnotated = None,
    slide_mpp: ImportedMpp = None,
    device: Device = "auto",
    debug: Debug = False,
) -> None:
    """Give the differences between two runs, paired by patient, and how alike their attention is."""
    comparison = wsimil.compare(**api_options(locals()))
    print_figures(f"{run} less {baseline}", comparison["difference"] | {"spearman": comparison["spearman"]})
    stdout.print("An interval of a difference that holds 0 does not tell the runs apart.")
    folder = WorkFolder(work)
    stdout.print(f"Output: {folder.comparison(folder.run(run), folder.run(baseline))}")
