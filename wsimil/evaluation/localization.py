"""How well a run's tile scores find the annotated tumour."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsimil.errors import listing
from wsimil.evaluation.estimates import Estimates
from wsimil.evaluation.scores import scores_of, tile_score
from wsimil.evaluation.truth import SlideTruth, Truth
from wsimil.metrics.arrays import weighted_mean
from wsimil.metrics.froc import Findings, detections, findings, froc, neighbours
from wsimil.metrics.intervals import ByModel, PatientDraws
from wsimil.metrics.localization import pointing_hit, precision_recall
from wsimil.store.evaluations import SlideResults
from wsimil.store.predictions import TileScores
from wsimil.store.runs import FinishedFold

log = logging.getLogger(__name__)

_METRICS = ("auprc", "pg@5", "best_f1", "froc", "auprc_per_slide", "auprc_all_slides")


@dataclass(frozen=True)
class _Scored:
    """One slide under one score."""

    is_tumour: np.ndarray
    scores: np.ndarray  # on a scale that all slides share
    hit: float
    precision: float
    findings: Findings | None


def localization_estimates(
    folds: Sequence[FinishedFold], truth: Truth, positive: int, draws: PatientDraws
) -> tuple[Estimates, list[SlideResults]]:
    """The run's estimates, and each fold's values per annotated slide."""
    values: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    results, names = [], scores_of(folds[0])
    missed: set[str] = set()
    for fold in folds:
        slides = [slide for slide in fold.predictions.slides if slide.slide_id in truth.regions]
        stored = zip(slides, fold.tile_scores(slides), strict=True)
        scored = [_score(tiles, truth.of(slide, tiles.coords), names, positive) for slide, tiles in stored]
        annotated = [index for index, slide in enumerate(slides) if slide.label == positive]
        missed.update(slides[i].slide_id for i in annotated if not scored[i][names[0]].is_tumour.any())
        weights, arrays = draws.weights(slide.bag_id for slide in slides), {}
        for score in names if annotated else ():
            every = [slide[score] for slide in scored]
            arrays[f"{score}/pg@5"] = 100 * np.array([every[index].hit for index in annotated])
            arrays[f"{score}/auprc"] = 100 * np.array([every[index].precision for index in annotated])
            for metric, by_draw in _metrics(every, annotated, weights).items():
                values[score, metric].append(by_draw)
        results.append(SlideResults([slides[index].slide_id for index in annotated], arrays))
    if missed:
        log.warning("No tile lies on the annotated tumour of %s, which counts as a miss.", listing(sorted(missed)))

    counts = dict.fromkeys(_METRICS, sum(not region.is_empty for region in truth.regions.values()))
    counts["auprc_per_slide"] -= len(missed)
    counts |= dict.fromkeys(("froc", "auprc_all_slides"), len(truth.regions))
    return {
        ("localization", score, metric): ByModel.percent(values[score, metric], counts[metric])
        for score in names
        for metric in _METRICS
    }, results


def _score(tiles: TileScores, truth: SlideTruth, names: Sequence[str], positive: int) -> dict[str, _Scored]:
    """The scores are for the positive class whatever the slide's label, so that none leaks in."""
    pairs = None if truth.centres_um is None else neighbours(truth.centres_um)
    scored = {}
    for name in names:
        within, across = (tile_score(tiles, name, positive, across_slides) for across_slides in (False, True))
        hit, precision = 0.0, np.nan  # which spares two sorts of every slide without tumour
        if truth.is_tumour.any():
            hit = float(pointing_hit(within, truth.is_tumour))
            precision = precision_recall([within], [truth.is_tumour], np.ones((1, 1))).average_precision.item()
        found = (
            findings(across, detections(across, pairs), truth.lesions) if truth.lesions and pairs is not None else None
        )
        scored[name] = _Scored(truth.is_tumour, across, hit, precision, found)
    return scored


def _metrics(every: Sequence[_Scored], annotated: list[int], weights: np.ndarray) -> dict[str, np.ndarray]:
    """One model's value of each metric in each draw."""
    own, own_weights = [every[index] for index in annotated], weights[:, annotated]
    on_annotated, on_all = (
        precision_recall([slide.scores for slide in slides], [slide.is_tumour for slide in slides], counts)
        for slides, counts in ((own, own_weights), (every, weights))
    )
    found = [slide.findings for slide in every if slide.findings]
    return {
        "auprc": on_annotated.average_precision,
        "best_f1": on_annotated.best_f1,
        "pg@5": weighted_mean(np.array([slide.hit for slide in own]), own_weights),
        "auprc_per_slide": weighted_mean(np.array([slide.precision for slide in own]), own_weights),
        "auprc_all_slides": on_all.average_precision,
    } | ({"froc": froc(found, weights)} if found else {})
