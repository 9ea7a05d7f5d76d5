"""Removal curves for a run's test slides, and the figures that sum them up."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from wsimil.evaluation.scores import SCORES, tile_score
from wsimil.metrics.arrays import ranking
from wsimil.metrics.faithfulness import RANDOM_ORDERS, STEPS, aopcr, aupc, removal_curve
from wsimil.metrics.intervals import Figure, PatientDraws, over_slides
from wsimil.store.evaluations import SlideResults
from wsimil.store.predictions import read_tile_scores
from wsimil.store.runs import FinishedFold


def removal_results(fold: FinishedFold) -> SlideResults:
    """For the slides whose true class is the likeliest: on the others there is no right answer to take away."""
    slides = [slide for slide in fold.predictions.slides if slide.probabilities.argmax() == slide.label]
    slide_ids = [slide.slide_id for slide in slides]
    curves = np.empty((len(slides), len(SCORES) + RANDOM_ORDERS, STEPS + 1))
    for row, slide, tiles in zip(curves, slides, read_tile_scores(fold.folder.predictions, slide_ids), strict=True):
        rng = np.random.default_rng(zlib.crc32(slide.slide_id.encode()))  # every run meets the same random orders
        orders = [ranking(tile_score(tiles, score, slide.label)) for score in SCORES]
        orders += [rng.permutation(len(tiles.attention)) for _ in range(RANDOM_ORDERS)]
        blank = fold.predictions.blank_logits
        row[:] = [removal_curve(tiles.attention, tiles.tile_logits, blank, order, slide.label) for order in orders]

    arrays = {"random/curves": curves[:, len(SCORES) :]}
    for index, score in enumerate(SCORES):
        arrays[f"{score}/curves"] = curves[:, index]
        arrays[f"{score}/aupc"] = 100 * aupc(curves[:, index])
        arrays[f"{score}/aopcr"] = 100 * aopcr(curves[:, index], arrays["random/curves"])
    return SlideResults(slide_ids, arrays)


def faithfulness_figures(
    results: Sequence[SlideResults], case_ids: Mapping[str, str], draws: PatientDraws
) -> dict[str, dict[str, Figure]]:
    """Over the slides in `case_ids`. One that several models tested counts once, with their mean."""

    def figure(name: str) -> Figure:
        by_slide = defaultdict(list)
        for result in results:
            for slide_id, value in zip(result.slide_ids, result.arrays[name], strict=True):
                if slide_id in case_ids:
                    by_slide[slide_id].append(value / 100)
        values = np.array([sum(each) / len(each) for each in by_slide.values()])
        return over_slides(values, draws.weights(case_ids[slide_id] for slide_id in by_slide))

    return {score: {metric: figure(f"{score}/{metric}") for metric in ("aupc", "aopcr")} for score in SCORES}
