"""The `evaluate` stage."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wsimil.classes import positive_class
from wsimil.errors import listing, require
from wsimil.evaluation.annotations import Annotations
from wsimil.evaluation.classification import classification_figures
from wsimil.evaluation.faithfulness import faithfulness_figures, removal_results
from wsimil.evaluation.localization import known_tumour, localization_figures
from wsimil.metrics.intervals import PatientDraws
from wsimil.names import folded
from wsimil.settings import DEFAULT_ANNOTATIONS, DEFAULT_WORK
from wsimil.store.evaluations import SlideResults, read_section_names, write_evaluation
from wsimil.store.hdf5 import if_readable
from wsimil.store.runs import FinishedFold, planned_folds, read_finished_fold, write_metrics
from wsimil.store.work import PathLike, RunFolder, Work

log = logging.getLogger(__name__)

Metrics = dict[str, Any]


def evaluate(
    *,
    work: PathLike = DEFAULT_WORK,
    run: str | None = None,
    perturb: bool = False,
    annotations: PathLike | None = None,
    positive: str | None = None,
    groups: Mapping[str, str] | None = None,
) -> dict[str, Metrics]:
    """Write each run's metrics.json, and return them by run. The arguments are those of `wsimil evaluate`."""
    runs = {place: [read_finished_fold(fold) for fold in planned_folds(place)] for place in Work(work).find_runs(run)}
    finished = {place: [fold for fold in folds if fold] for place, folds in runs.items() if all(folds)}
    if unfinished := [place.path for place in runs if place not in finished]:
        message = f"Training has not finished in {listing(unfinished)}. Run the same `wsimil train` again."
        require(bool(finished), message)
        log.warning("%s", message)
    if annotations is None and Path(DEFAULT_ANNOTATIONS).is_dir():
        annotations = DEFAULT_ANNOTATIONS
    outlines = None if annotations is None else Annotations(Path(annotations), groups or {})

    # Runs may have different targets. --positive is for those that have the class, and an error if none has.
    applies = {
        place for place, folds in finished.items() if folded(positive or "") in map(folded, folds[0].origin.classes)
    }
    return {
        place.path.name: _evaluate_run(
            place, folds, perturb, outlines, positive if place in applies or not applies else None
        )
        for place, folds in finished.items()
    }


def _evaluate_run(
    run: RunFolder, folds: list[FinishedFold], perturb: bool, annotations: Annotations | None, named: str | None
) -> Metrics:
    classes = folds[0].origin.classes
    as_trained = folds[0].origin.positive, folds[0].outcome.positive_is_guess
    positive, is_guess = as_trained if named is None else positive_class(classes, named)
    slides = {slide.slide_id: slide for fold in folds for slide in fold.predictions.slides}
    draws = PatientDraws(slide.case_id for slide in slides.values())
    metrics: Metrics = {
        "run": {"name": run.path.name, "classes": classes, "positive": classes[positive], "models": len(folds)},
        "classification": classification_figures(folds, positive, draws),
        "faithfulness": None,
        "faithfulness_by_class": None,
        "localization": None,
    }
    sections: dict[str, list[SlideResults]] = {}
    origin = {"positive": classes[positive]}

    # Curves that were asked for once are not dropped by a later call that does not ask.
    if perturb or "faithfulness" in (if_readable(read_section_names, folds[0].folder.evaluation) or ()):
        results = sections["faithfulness"] = [removal_results(fold) for fold in folds]
        metrics["faithfulness"] = faithfulness_figures(results, {key: s.case_id for key, s in slides.items()}, draws)
        metrics["faithfulness_by_class"] = {
            name: faithfulness_figures(
                results, {key: s.case_id for key, s in slides.items() if s.label == label}, draws
            )
            for label, name in enumerate(classes)
        }
    if annotations and is_guess:
        log.warning("%s: for localisation, name the annotated class with --positive (%s).", run.path, listing(classes))
    elif annotations:
        regions = known_tumour(slides.values(), positive, annotations)
        metrics["localization"], sections["localization"] = localization_figures(folds, regions, positive, draws)
        origin["annotations_fingerprint"] = annotations.fingerprint(slides)

    for index, fold in enumerate(folds):
        own_sections = {name: by_fold[index] for name, by_fold in sections.items()}
        write_evaluation(fold.folder.evaluation, origin | {"model_fingerprint": fold.outcome.fingerprint}, own_sections)
    write_metrics(run, metrics)
    return metrics
