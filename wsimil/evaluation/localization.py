"""How well a run's tile scores find the annotated tumour."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import shapely

from wsimil.errors import counted, listing
from wsimil.evaluation.annotations import Annotations
from wsimil.evaluation.scores import SCORES, tile_score
from wsimil.metrics.arrays import weighted_mean
from wsimil.metrics.intervals import Figure, PatientDraws, over_models
from wsimil.metrics.localization import average_precision, pointing_hit, tiles_on
from wsimil.store.evaluations import SlideResults
from wsimil.store.predictions import SlidePrediction, read_tile_scores
from wsimil.store.runs import FinishedFold

log = logging.getLogger(__name__)

_METRICS = ("auprc", "pg@5", "auprc_per_slide", "auprc_all_slides")


def known_tumour(
    slides: Iterable[SlidePrediction], positive: int, annotations: Annotations
) -> dict[str, shapely.Geometry]:
    """The tumour on each slide where it is known. It is empty on a slide of another class."""
    labels = {slide.slide_id: slide.label for slide in slides}
    drawn = {slide_id: annotations.tumour(path) for slide_id, path in annotations.files(labels).items()}
    regions = {slide_id: drawn.get(slide_id, shapely.Polygon()) for slide_id in labels}
    unknown = [slide_id for slide_id, label in labels.items() if label == positive and regions[slide_id].is_empty]
    at_odds = [slide_id for slide_id, label in labels.items() if label != positive and not regions[slide_id].is_empty]
    for slide_ids, reason in ((unknown, "positive with no tumour"), (at_odds, "of another class with tumour")):
        if slide_ids:
            count, names = counted(len(slide_ids), "slide"), listing(slide_ids)
            log.warning(
                "Left out of localisation, as %s drawn in %s: %s (%s).", reason, annotations.folder, count, names
            )
    return {slide_id: regions[slide_id] for slide_id in regions.keys() - {*unknown, *at_odds}}


def localization_figures(
    folds: Sequence[FinishedFold], regions: Mapping[str, shapely.Geometry], positive: int, draws: PatientDraws
) -> tuple[dict[str, dict[str, Figure]], list[SlideResults]]:
    """The run's figures, and each fold's values per annotated slide."""
    values: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    results = []
    missed: set[str] = set()
    for fold in folds:
        slides = [slide for slide in fold.predictions.slides if slide.slide_id in regions]
        truths, scores = _tiles(fold, slides, regions, positive)
        annotated = [index for index, slide in enumerate(slides) if slide.label == positive]
        missed.update(slides[index].slide_id for index in annotated if not truths[index].any())
        weights = draws.weights(slide.case_id for slide in slides)
        arrays: dict[str, np.ndarray] = {}
        for score in SCORES if annotated else ():
            own_scores, own_truths = [scores[score][i] for i in annotated], [truths[i] for i in annotated]
            pairs = list(zip(own_scores, own_truths, strict=True))
            hits = np.array([pointing_hit(*pair) for pair in pairs], float)
            precisions = np.concatenate([average_precision([s], [truth], np.ones((1, 1))) for s, truth in pairs])
            arrays |= {f"{score}/pg@5": 100 * hits, f"{score}/auprc": 100 * precisions}
            values[score, "auprc"].append(average_precision(own_scores, own_truths, weights[:, annotated]))
            values[score, "pg@5"].append(weighted_mean(hits, weights[:, annotated]))
            values[score, "auprc_per_slide"].append(weighted_mean(precisions, weights[:, annotated]))
            values[score, "auprc_all_slides"].append(average_precision(scores[score], truths, weights))
        results.append(SlideResults([slides[index].slide_id for index in annotated], arrays))
    if missed:
        log.warning("No tile lies on the annotated tumour of %s, which counts as a miss.", listing(sorted(missed)))

    counts = dict.fromkeys(_METRICS, sum(not region.is_empty for region in regions.values()))
    counts |= {"auprc_per_slide": counts["auprc"] - len(missed), "auprc_all_slides": len(regions)}
    figures = {score: {name: over_models(values[score, name], counts[name]) for name in _METRICS} for score in SCORES}
    return figures, results


def _tiles(
    fold: FinishedFold, slides: Sequence[SlidePrediction], regions: Mapping[str, shapely.Geometry], positive: int
) -> tuple[list[np.ndarray], dict[str, list[np.ndarray]]]:
    """Each slide's tumour tiles, and its scores for the positive class whatever its label, so that none leaks in."""
    truths, scores = [], defaultdict(list)
    stored = read_tile_scores(fold.folder.predictions, [slide.slide_id for slide in slides])
    for slide, tiles in zip(slides, stored, strict=True):
        truths.append(tiles_on(regions[slide.slide_id], tiles.coords, slide.patch_size_level0))
        for score in SCORES:
            scores[score].append(tile_score(tiles, score, positive))
    return truths, scores
