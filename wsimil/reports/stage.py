"""The `evaluate` stage."""

import logging
from collections.abc import Mapping

from wsimil.errors import require
from wsimil.evaluation.annotations import find_annotations
from wsimil.evaluation.evaluator import Evaluator, Metrics
from wsimil.names import folded
from wsimil.reports.comparison import write_comparison
from wsimil.reports.run_report import write_report
from wsimil.settings import DEFAULT_WORK
from wsimil.store.runs import finished_folds_of, unfinished
from wsimil.store.work import PathLike, Work

log = logging.getLogger(__name__)


def evaluate(
    *,
    work: PathLike = DEFAULT_WORK,
    run: str | None = None,
    perturb: bool = False,
    annotations: PathLike | None = None,
    positive: str | None = None,
    groups: Mapping[str, str] | None = None,
    partly_annotated: list[str] | None = None,
    slide_mpp: float | PathLike | None = None,
    device: str = "auto",
) -> dict[str, Metrics]:
    """Write each run's metrics.json and report, and return the metrics. The arguments are `wsimil evaluate`'s."""
    runs = Work(work).find_runs(run)
    finished = {place: folds for place in runs if (folds := finished_folds_of(place))}
    if waiting := [place for place in runs if place not in finished]:
        require(bool(finished), unfinished(waiting))
        log.warning("%s", unfinished(waiting))
    evaluator = Evaluator(
        Work(work), perturb, find_annotations(annotations, groups, partly_annotated), slide_mpp, device
    )

    # Runs may have different targets. --positive is for those that have the class, and an error if none has.
    applies = {
        place for place, folds in finished.items() if folded(positive or "") in map(folded, folds[0].origin.classes)
    }
    metrics = {}
    for place, folds in finished.items():
        measured = evaluator.measure(place, folds, positive if place in applies or not applies else None)
        write_report(evaluator.work, place, measured)
        metrics[place.path.name] = measured.metrics
    write_comparison(evaluator.work)
    return metrics
