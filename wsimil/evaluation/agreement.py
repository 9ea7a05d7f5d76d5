"""How alike two runs' attention is on the slides that both held out: CIA-MIL's Table 4."""

import logging
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from wsimil.evaluation.estimates import Estimates
from wsimil.evaluation.evaluator import MeasuredRun
from wsimil.evaluation.scores import scores_of, tile_score
from wsimil.metrics.agreement import spearman
from wsimil.metrics.intervals import ByBag
from wsimil.store.predictions import SlidePrediction, TileScores

log = logging.getLogger(__name__)

Tested = tuple[SlidePrediction, TileScores]

_SUBSETS = ("all_slides", "positive_slides", "positive_tiles")


def agreement_estimates(run: MeasuredRun, other: MeasuredRun) -> Estimates:
    """Spearman's correlation per slide. There is none unless both have attention, on the same tiles."""
    if not all("attention" in scores_of(each.folds[0]) for each in (run, other)):
        return {}
    values: dict[str, list[tuple[str, float]]] = {subset: [] for subset in _SUBSETS}
    for pair in _pairs(run, other):
        (slide, tiles), (_, other_tiles) = pair
        if not np.array_equal(tiles.coords, other_tiles.coords):
            log.warning("Attention is not compared: the runs have different tiles of %s.", slide.slide_id)
            return {}
        first, second = (tile_score(own, "attention", said.likeliest) for said, own in pair)
        values["all_slides"].append((slide.bag_id, 100 * spearman(first, second)))
        if slide.label == run.positive:
            values["positive_slides"].append(values["all_slides"][-1])
            if run.truth and slide.slide_id in run.truth.regions:
                on_tumour = run.truth.of(slide, tiles.coords).is_tumour
                values["positive_tiles"].append((slide.bag_id, 100 * spearman(first[on_tumour], second[on_tumour])))
    return {("spearman", subset): ByBag.of(pairs, run.draws) for subset, pairs in values.items()}


def _pairs(run: MeasuredRun, other: MeasuredRun) -> Iterator[tuple[Tested, Tested]]:
    """The first model of one run to test a slide meets the first of the other, the second the second, and so on."""
    others_testers, meetings = _testers(other), defaultdict(list)
    for slide_id, testers in _testers(run).items():
        for (index, slide), (other_index, other_slide) in zip(testers, others_testers[slide_id], strict=False):
            meetings[index, other_index].append((slide, other_slide))
    for (index, other_index), met in meetings.items():
        slides, other_slides = zip(*met, strict=True)
        yield from zip(_with_tiles(run, index, slides), _with_tiles(other, other_index, other_slides), strict=True)


def _testers(run: MeasuredRun) -> dict[str, list[tuple[int, SlidePrediction]]]:
    by_slide = defaultdict(list)
    for index, fold in enumerate(run.folds):
        for slide in fold.predictions.slides:
            by_slide[slide.slide_id].append((index, slide))
    return by_slide


def _with_tiles(run: MeasuredRun, index: int, slides: tuple[SlidePrediction, ...]) -> Iterator[Tested]:
    return zip(slides, run.folds[index].tile_scores(slides), strict=True)
