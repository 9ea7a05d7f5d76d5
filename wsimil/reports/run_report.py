"""report.html: one run, in one file."""

from collections.abc import Iterator

import numpy as np

from wsimil.errors import counted
from wsimil.evaluation.evaluator import MeasuredRun
from wsimil.metric_table import figures_in
from wsimil.pages.render import render
from wsimil.reports.charts import classification_charts, removal_charts, training_charts
from wsimil.reports.slide_table import slide_rows
from wsimil.store.atomic import write_bytes
from wsimil.store.jobs import working_in
from wsimil.store.runs import bags_tested_by
from wsimil.store.work import RunFolder, Work
from wsimil.visuals.scored import RunScores
from wsimil.visuals.slide_finder import SlideFinder


def write_report(work: Work, place: RunFolder, run: MeasuredRun) -> None:
    with working_in(place.path):
        write_bytes(place.report, _page(work, place, run))


def _page(work: Work, place: RunFolder, run: MeasuredRun) -> bytes:
    origin, scores = run.folds[0].origin, RunScores(place.path.name, run.folds)
    confusion = np.zeros((len(origin.classes),) * 2, int)
    for bag in bags_tested_by(run.folds):
        confusion[bag.label, bag.predicted] += 1
    patients = {slide.case_id for _, slide in scores.tested.values()}
    return render(
        "report.html",
        title=place.path.name,
        summary=f"{counted(len(run.folds), 'model')}, tested on {counted(len(scores.tested), 'slide')} of "
        f"{counted(len(patients), 'patient')}. The positive class is {origin.classes[run.positive]}.",
        figures=[(kind, score, figure) for _, kind, score, figure in figures_in(run.metrics)],
        remarks=list(_remarks(run)),
        classes=origin.classes,
        classification=classification_charts(run),
        confusion=confusion.tolist(),
        curves=training_charts(run.folds) + removal_charts(run),
        rows=slide_rows(run, scores, SlideFinder(work)),
        folds=run.folds,
        settings={name: value for name, value in (origin.feature_set | origin.recipe).items() if value is not None},
    )


def _remarks(run: MeasuredRun) -> Iterator[str]:
    if run.removals or run.truth:
        yield (
            "Attention says where the model looked. Contribution says how much each tile spoke for or against a class. "
            "The slide table and its heatmaps use contribution where the model has it."
        )
    if not run.removals:
        yield "For faithfulness and removal curves, run `wsimil evaluate --perturb`."
    if not run.truth:
        yield "For localisation, give `wsimil evaluate` annotations and a known positive class."
    elif untiled := run.metrics["untiled_tumour"]:
        yield f"{untiled['percent']:.1f}% of the annotated tumour lies outside every tile."
