from pathlib import Path
from typing import Annotated

from typer import Option

import wsimil
from wsimil.cli.options import WORK, Debug, Positive, Work
from wsimil.cli.output import print_metrics
from wsimil.errors import require
from wsimil.settings import DEFAULT_ANNOTATIONS
from wsimil.store.work import Work as WorkFolder


def evaluate(
    work: Work = WORK,
    run: Annotated[str | None, Option(help="The run to evaluate.", show_default="every run")] = None,
    perturb: Annotated[bool, Option("--perturb", help="Remove the top tiles step by step: AUPC and AOPCR.")] = False,
    annotations: Annotated[
        Path | None, Option(help="A folder of ASAP XML, for AUPRC and PG@5.", show_default=DEFAULT_ANNOTATIONS)
    ] = None,
    positive: Positive = None,
    group: Annotated[
        list[str] | None, Option(help="What an annotation group is: NAME=tumor, =exclude or =ignore. Repeatable.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Measure how well a run classifies, and whether its tile scores can be trusted."""
    pairs = [text.rpartition("=") for text in group or ()]
    require(all(name for name, _, _ in pairs), "--group takes NAME=tumor, NAME=exclude or NAME=ignore.")
    groups = {name: role for name, _, role in pairs}
    runs = wsimil.evaluate(
        work=work, run=run, perturb=perturb, annotations=annotations, positive=positive, groups=groups
    )
    for name, metrics in runs.items():
        print_metrics(metrics, WorkFolder(work).run(name).metrics)
