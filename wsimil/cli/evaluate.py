from typing import Annotated

from typer import Option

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
from wsimil.errors import counted
from wsimil.store.work import Work as WorkFolder


def evaluate(
    work: Work = WORK,
    run: Annotated[str | None, Option(help="The run to evaluate.", show_default="every run")] = None,
    perturb: Perturb = False,
    annotations: AnnotationFolder = None,
    positive: Positive = None,
    group: Group = None,
    partly_annotated: PartlyAnnotated = None,
    slide_mpp: ImportedMpp = None,
    device: Device = "auto",
    debug: Debug = False,
) -> None:
    """Measure how well a run classifies, and whether its tile scores can be trusted."""
    by_run = wsimil.evaluate(**api_options(locals()))
    folder = WorkFolder(work)
    for name, metrics in by_run.items():
        about = metrics["run"]
        print_figures(f"{name}: {counted(about['models'], 'model')}, positive class {about['positive']}", metrics)
        stdout.print(f"Output: {folder.run(name).metrics}\nReport: {folder.run(name).report}")
    if folder.report.exists():
        stdout.print(f"All runs: {folder.report}")
