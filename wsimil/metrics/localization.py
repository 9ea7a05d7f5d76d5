"""Whether a score points at the annotated tumour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from wsimil.metrics.arrays import ranking, ratio, weighted_counts

_THRESHOLDS_AT_ONCE = 2048


def tiles_on(region: shapely.Geometry, coords: np.ndarray, side: int) -> np.ndarray:
    """Which tiles share some area with the region."""
    inset = 1e-3  # so that a tile that only touches the region's edge does not count
    shapely.prepare(region)
    return shapely.intersects(region, shapely.box(*(coords + inset).T, *(coords + side - inset).T))


def uncovered_area(region: shapely.Geometry, coords: np.ndarray, side: int) -> float:
    """How much of the region lies outside all of these tiles."""
    if len(coords) == 0:
        return region.area
    # Each run of neighbours in a row becomes one box: the union of thousands of tiles takes a second.
    x, y = coords[np.lexsort(coords.T)].T
    breaks = np.flatnonzero((np.diff(y) != 0) | (np.diff(x) > side))
    firsts, lasts = np.append(0, breaks + 1), np.append(breaks, len(x) - 1)
    return region.difference(
        shapely.union_all(shapely.box(x[firsts], y[firsts], x[lasts] + side, y[lasts] + side))
    ).area


def pointing_hit(scores: np.ndarray, is_tumour: np.ndarray, top: int = 5) -> bool:
    return bool(is_tumour[ranking(scores)[:top]].any())


class PrecisionRecall(NamedTuple):
    """One value per draw."""

    average_precision: np.ndarray  # Σ (R_n − R_{n−1})·P_n
    best_f1: np.ndarray  # over all thresholds


def precision_recall(
    scores: Sequence[np.ndarray], truths: Sequence[np.ndarray], weights: np.ndarray
) -> PrecisionRecall:
    """Over the pooled tiles of these slides, for each row of `weights`, (draws, slides)."""
    tumour = [np.sort(-score[truth]) for score, truth in zip(scores, truths, strict=True)]
    every = [np.sort(-score) for score in scores]
    thresholds = np.unique(np.concatenate(tumour))  # recall moves only at a tumour tile's score
    total = weights @ np.array([len(each) for each in tumour], float)

    area, best, found_before = np.zeros(len(weights)), np.zeros(len(weights)), np.zeros((len(weights), 1))
    for start in range(0, len(thresholds), _THRESHOLDS_AT_ONCE):
        cuts = thresholds[start : start + _THRESHOLDS_AT_ONCE]
        found, called = weighted_counts(tumour, cuts, weights), np.maximum(weighted_counts(every, cuts, weights), 1)
        area += (np.diff(found, prepend=found_before) * found / called).sum(1)
        best = np.maximum(best, (2 * found / (called + total[:, None])).max(1))
        found_before = found[:, -1:]
    return PrecisionRecall(ratio(area, total), np.where(total > 0, best, np.nan))
