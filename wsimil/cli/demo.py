from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wsimil
from wsimil.cli import evaluate, extract, heatmap, train
from wsimil.cli.options import Debug
from wsimil.cli.output import finish_stage, stdout
from wsimil.settings import DEFAULT_ANNOTATIONS, DEFAULT_LABELS, DEFAULT_SLIDES, DEFAULT_WORK
from wsimil.store.work import Work


def demo(
    folder: Annotated[Path, Argument(help="Where to put the cohort and its results.")] = Path("wsimil-demo"),
    slides: Annotated[int, Option(min=12, max=1000, help="How many slides to draw.")] = 48,
    debug: Debug = False,
) -> None:
    """Draw a small synthetic cohort and run every stage on it."""
    from wsimil.demo.cohort import draw_cohort  # brings OpenCV, which --help should not wait for

    work = folder / DEFAULT_WORK
    stdout.print(f"Drawing {slides} synthetic slides in {folder}. They are cartoons of tissue, from no patient.")
    draw_cohort(folder, slides)
    stdout.print("\n$ wsimil tile", style="bold")
    finish_stage("Tiled", wsimil.tile(folder / DEFAULT_SLIDES, work=work))
    stdout.print("\n$ wsimil extract --encoder resnet50", style="bold")
    extract.extract(work, encoder="resnet50")
    stdout.print("\n$ wsimil train --cia random", style="bold")
    train.train(work, labels=folder / DEFAULT_LABELS, encoder="resnet50", cia="random")
    run, annotations = "resnet50-abmil-cia-random", folder / DEFAULT_ANNOTATIONS
    stdout.print("\n$ wsimil heatmap", style="bold")
    heatmap.heatmap(work=work, run=run, annotations=annotations)
    stdout.print("\n$ wsimil evaluate --perturb", style="bold")
    evaluate.evaluate(work, run, perturb=True, annotations=annotations)
    stdout.print("\nThese figures are from synthetic slides. They show that the pipeline works, and nothing more.")
    stdout.print(f"Open {Work(work).run(run).report}")
