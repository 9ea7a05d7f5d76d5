"""Whether a score points at the annotated tumour."""

from collections.abc import Sequence

import numpy as np
import shapely

from wsimil.metrics.arrays import ranking, ratio

_THRESHOLDS_AT_ONCE = 2048


def tiles_on(region: shapely.Geometry, coords: np.ndarray, side: int) -> np.ndarray:
    """Which tiles share some area with the region."""
    inset = 1e-3  # so that a tile that only touches the region's edge does not count
    shapely.prepare(region)
    return shapely.intersects(region, shapely.box(*(coords + inset).T, *(coords + side - inset).T))


def pointing_hit(scores: np.ndarray, is_tumour: np.ndarray, top: int = 5) -> bool:
    return bool(is_tumour[ranking(scores)[:top]].any())


def average_precision(scores: Sequence[np.ndarray], truths: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Σ (R_n − R_{n−1})·P_n over the pooled tiles of these slides, for each row of `weights`, (draws, slides)."""
    tumour = [np.sort(-score[truth]) for score, truth in zip(scores, truths, strict=True)]
    every = [np.sort(-score) for score in scores]
    thresholds = np.unique(np.concatenate(tumour))  # recall moves only at a tumour tile's score

    def reaching(slides: list[np.ndarray], cuts: np.ndarray) -> np.ndarray:
        """The weighted number of tiles at or above each threshold, (draws, thresholds)."""
        return weights @ np.array([np.searchsorted(slide, cuts, side="right") for slide in slides], float)

    area, found_before = np.zeros(len(weights)), np.zeros((len(weights), 1))
    for start in range(0, len(thresholds), _THRESHOLDS_AT_ONCE):
        cuts = thresholds[start : start + _THRESHOLDS_AT_ONCE]
        found = reaching(tumour, cuts)
        area += (np.diff(found, prepend=found_before) * found / np.maximum(reaching(every, cuts), 1)).sum(1)
        found_before = found[:, -1:]
    return ratio(area, found_before[:, 0])
