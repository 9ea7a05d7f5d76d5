"""Measuring one finished run, and writing its evaluation files."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from wsimil.classes import positive_class
from wsimil.errors import listing, require
from wsimil.evaluation.annotations import Annotations
from wsimil.evaluation.classification import classification_estimates
from wsimil.evaluation.estimates import Estimates, metric_sections
from wsimil.evaluation.faithfulness import faithfulness_estimates, removal_results
from wsimil.evaluation.localization import localization_estimates
from wsimil.evaluation.truth import Truth
from wsimil.metrics.intervals import PatientDraws
from wsimil.store.evaluations import SlideResults, read_evaluation, write_evaluation
from wsimil.store.fingerprint import fingerprint
from wsimil.store.hdf5 import if_readable
from wsimil.store.jobs import working_in
from wsimil.store.predictions import SlidePrediction
from wsimil.store.runs import FinishedFold, finished_folds_of, slides_tested_by, write_json
from wsimil.store.work import PathLike, RunFolder, Work

log = logging.getLogger(__name__)

Metrics = dict[str, Any]


@dataclass(frozen=True)
class MeasuredRun:
    folds: list[FinishedFold]
    positive: int
    draws: PatientDraws
    estimates: Estimates
    metrics: Metrics  # as in metrics.json
    removals: Sequence[SlideResults]  # by fold; empty without curves
    localized: Sequence[SlideResults]  # by fold; empty without annotations
    truth: Truth | None


@dataclass(frozen=True)
class Evaluator:
    work: Work
    perturb: bool = False
    annotations: Annotations | None = None
    slide_mpp: float | PathLike | None = None
    device: str = "auto"

    def measure(self, run: RunFolder, folds: list[FinishedFold], named_positive: str | None = None) -> MeasuredRun:
        with working_in(run.path):
            require(
                [fold.outcome.fingerprint for fold in finished_folds_of(run)] == [f.outcome.fingerprint for f in folds],
                f"Another job has just trained {run.path} anew. Run the same command again.",
            )
            return self._measure(run, folds, named_positive)

    def _measure(self, run: RunFolder, folds: list[FinishedFold], named_positive: str | None) -> MeasuredRun:
        classes = folds[0].origin.classes
        as_trained = folds[0].origin.positive, folds[0].outcome.positive_is_guess
        positive, is_guess = as_trained if named_positive is None else positive_class(classes, named_positive)
        slides = {slide.slide_id: slide for slide in slides_tested_by(folds)}
        draws = PatientDraws({slide.bag_id: slide.case_id for slide in slides.values()})
        estimates = classification_estimates(folds, positive, draws)
        origin, sections, truth = {"positive": classes[positive]}, {}, None

        if removals := self._removals(folds):
            estimates |= faithfulness_estimates(folds, removals, draws)
            sections["faithfulness"] = removals
        if self.annotations and is_guess:
            log.warning("For localisation, name the annotated class with --positive (%s).", listing(classes))
        elif self.annotations:
            truth = Truth(slides.values(), positive, self.annotations, self.slide_mpp)
            located, sections["localization"] = localization_estimates(folds, truth, positive, draws)
            estimates |= located
            origin["annotations_fingerprint"] = self.annotations.fingerprint(slides)

        for index, fold in enumerate(folds):
            own_sections = {name: by_fold[index] for name, by_fold in sections.items()}
            write_evaluation(fold.folder.evaluation, fold.outcome.fingerprint, origin, own_sections)
        about = {
            "name": run.path.name,
            "classes": classes,
            "positive": classes[positive],
            "models": len(folds),
            "test_fingerprint": _test_fingerprint(slides.values()),
        }
        metrics = {"run": about} | metric_sections(estimates)
        metrics["untiled_tumour"] = truth.report_untiled() if truth else None
        write_json(run.metrics, metrics)
        return MeasuredRun(
            folds, positive, draws, estimates, metrics, removals, sections.get("localization", []), truth
        )

    def _removals(self, folds: Sequence[FinishedFold]) -> list[SlideResults]:
        """Curves can take hours, so each fold's are written at once, and stand as long as its model does."""
        kept = list(map(_stored_removals, folds))
        # Curves that were asked for once are not dropped by a later call that does not ask.
        wanted = self.perturb or any(kept)
        return [results or self._remove(fold) for fold, results in zip(folds, kept, strict=True)] if wanted else []

    def _remove(self, fold: FinishedFold) -> SlideResults:
        results = removal_results(fold, self.work, self.device)
        write_evaluation(fold.folder.evaluation, fold.outcome.fingerprint, {}, {"faithfulness": results})
        return results


def _stored_removals(fold: FinishedFold) -> SlideResults | None:
    found = if_readable(read_evaluation, fold.folder.evaluation)
    return found.sections.get("faithfulness") if found and found.model_fingerprint == fold.outcome.fingerprint else None


def _test_fingerprint(slides: Iterable[SlidePrediction]) -> str:
    """The same for runs whose figures can stand in one table."""
    return fingerprint(*sorted(repr((slide.slide_id, slide.bag_id, int(slide.label))) for slide in slides))
