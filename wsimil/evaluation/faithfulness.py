"""Removal curves for a run's test bags, and the figures that sum them up."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from wsimil.evaluation.estimates import Estimates
from wsimil.evaluation.scores import scores_of, tile_score
from wsimil.metrics.arrays import ranking, softmax
from wsimil.metrics.faithfulness import RANDOM_ORDERS, STEPS, aopcr, aopcr_millet, aupc, pooled_after_removal
from wsimil.metrics.intervals import ByBag, PatientDraws
from wsimil.progress import progress
from wsimil.store.evaluations import SlideResults
from wsimil.store.predictions import SlidePrediction, TileScores, read_tile_scores
from wsimil.store.runs import FinishedFold, slides_tested_by
from wsimil.store.work import Work

# From a bag's slides, their scores and orders of removal to logits and probabilities, (orders, 101, C) each.
Removal = Callable[[Sequence[SlidePrediction], TileScores, np.ndarray], tuple[np.ndarray, np.ndarray]]

_METRICS = ("aupc", "aopcr", "aopcr_millet")


def removal_results(fold: FinishedFold, work: Work, device: str) -> SlideResults:
    """Each bag's curves are for its likeliest class. Where that is wrong there is no right answer to take away,
    so it has no AUPC and no AOPCR.
    """
    bags, scores, remove = fold.predictions.bags, scores_of(fold), _removal(fold, work, device)
    logits, curves = np.empty((2, len(bags), len(scores) + RANDOM_ORDERS, STEPS + 1))
    stored = read_tile_scores(fold.folder.predictions, bags, with_features=True)
    with progress(f"removal curves, {fold.folder.title}", len(bags), "bags") as advance:
        for row, (slides, tiles) in enumerate(zip(bags, stored, strict=True)):
            target = slides[0].likeliest
            rng = np.random.default_rng(zlib.crc32(slides[0].bag_id.encode()))  # every run meets the same orders
            orders = [ranking(tile_score(tiles, score, target)) for score in scores]
            orders += [rng.permutation(len(tiles.coords)) for _ in range(RANDOM_ORDERS)]
            logits[row], curves[row] = (values[..., target] for values in remove(slides, tiles, np.array(orders)))
            advance(1)

    percent_if_right = np.array([100 if bag.likeliest == bag.label else np.nan for bag, *_ in bags])
    random_logits, random_curves = logits[:, len(scores) :], curves[:, len(scores) :]
    arrays: dict[str, np.ndarray] = {"random/curves": random_curves}
    for index, score in enumerate(scores):
        arrays[f"{score}/curves"] = curves[:, index]
        arrays[f"{score}/aupc"] = percent_if_right * aupc(curves[:, index])
        arrays[f"{score}/aopcr"] = percent_if_right * aopcr(curves[:, index], random_curves)
        arrays[f"{score}/aopcr_millet"] = aopcr_millet(logits[:, index], random_logits)
    return SlideResults([slides[0].bag_id for slides in bags], arrays)


def faithfulness_estimates(
    folds: Sequence[FinishedFold], results: Sequence[SlideResults], draws: PatientDraws
) -> Estimates:
    """Over all bags, and over each class's."""
    classes = folds[0].origin.classes
    class_of = {slide.bag_id: classes[slide.label] for slide in slides_tested_by(folds)}
    estimates: Estimates = {}
    for score in scores_of(folds[0]):
        for metric in _METRICS:
            pairs = [
                pair
                for result in results
                for pair in zip(result.slide_ids, result.arrays[f"{score}/{metric}"].tolist(), strict=True)
            ]
            estimates["faithfulness", score, metric] = ByBag.of(pairs, draws)
            for name in classes:
                own = (pair for pair in pairs if class_of[pair[0]] == name)
                estimates["faithfulness_by_class", name, score, metric] = ByBag.of(own, draws)
    return estimates


def _removal(fold: FinishedFold, work: Work, device: str) -> Removal:
    if "tile_logits" in fold.predictions.tile_datasets:
        return partial(_from_stored_scores, fold.predictions.blank_logits)
    from wsimil.evaluation.replay import Replay  # brings torch, which takes longer to load than the above takes to run

    return Replay(fold, work, device)


def _from_stored_scores(
    blank_logits: np.ndarray, _: Sequence[SlidePrediction], tiles: TileScores, orders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    assert tiles.tile_logits is not None
    attention = np.zeros((1, len(tiles.coords))) if tiles.attention is None else tiles.attention.T
    values = tiles.tile_logits.astype(np.float64)
    logits = np.array([np.vstack([pooled_after_removal(attention, values, o)[:, 0], blank_logits]) for o in orders])
    return logits, softmax(logits)
