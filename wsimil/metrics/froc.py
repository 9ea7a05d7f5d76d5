"""Camelyon16's FROC: how many lesions are found, against how many false alarms a slide. Lengths are in micrometres."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from wsimil.errors import require
from wsimil.metrics.arrays import ranking, ratio, weighted_counts

FALSE_ALARM_RATES = (0.25, 0.5, 1, 2, 4, 8)
BACKGROUND, ISOLATED_CELLS = -1, -2

_PIXEL = 0.243 * 32  # the organisers' masks, at level 5
_MARGIN = 37.5
_RIM = int(_MARGIN / _PIXEL) + 1  # pixels around the mask that the margin cannot reach
_OUTSIDE = 2
_SHORTEST_LESION = 275
_SUPPRESSION = 187
_LARGEST_MASK = 100_000_000  # pixels: 78 mm a side


class Lesions(NamedTuple):
    count_on_slide: int
    of_point: np.ndarray  # the lesion's number from 0, BACKGROUND or ISOLATED_CELLS


class Findings(NamedTuple):
    """One slide's detections, by their scores."""

    lesions: int
    hits: np.ndarray  # the best of each lesion that has one
    false_alarms: np.ndarray


def find_lesions(tumour: shapely.Geometry, points: np.ndarray) -> Lesions:
    """The organisers' lesions, which take in a margin, their own holes and each other; and where the points fall."""
    if tumour.is_empty:
        return Lesions(0, np.full(len(points), BACKGROUND))
    mask, corner = _mask(tumour)
    near = cv2.dilate(mask, (np.hypot(*np.ogrid[-_RIM : _RIM + 1, -_RIM : _RIM + 1]) * _PIXEL < _MARGIN).view(np.uint8))
    cv2.floodFill(near, None, (0, 0), [_OUTSIDE])  # what this does not reach is tumour, or a hole in it
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats((near != _OUTSIDE).view(np.uint8), connectivity=8)
    axes = [_major_axis(pieces[y : y + h, x : x + w] == n) for n, (x, y, w, h, _) in enumerate(boxes[1:], 1)]
    is_lesion = np.array(axes) >= _SHORTEST_LESION
    meaning = np.concatenate([[BACKGROUND], np.where(is_lesion, is_lesion.cumsum() - 1, ISOLATED_CELLS)])
    # The mask's rim is background, so points beyond it may be moved onto it.
    columns, rows = np.clip((points // _PIXEL).astype(int) - corner, 0, np.array(mask.shape[::-1]) - 1).T
    return Lesions(int(is_lesion.sum()), meaning[pieces[rows, columns]])


def neighbours(points: np.ndarray) -> np.ndarray:
    """The pairs of points, (pairs, 2), that are near enough on both axes for one to suppress the other."""
    return KDTree(points).query_pairs(_SUPPRESSION, p=np.inf, output_type="ndarray")


def detections(scores: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Which points are left if the best suppresses its neighbours, then the best of the rest, and so on."""
    ranks = np.argsort(ranking(scores))
    better, worse = np.where((ranks[pairs[:, 0]] < ranks[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1]).T
    kept = np.ones(len(scores), bool)
    while len(better):  # each round settles every point that has no better neighbour left
        is_beaten = np.zeros(len(scores), bool)
        is_beaten[worse] = True
        kept[worse[~is_beaten[better]]] = False
        unsettled = kept[better] & kept[worse]
        better, worse = better[unsettled], worse[unsettled]
    return kept


def findings(scores: np.ndarray, detected: np.ndarray, lesions: Lesions) -> Findings:
    scores, places = scores[detected], lesions.of_point[detected]
    hits = [scores[places == lesion].max() for lesion in np.unique(places[places >= 0])]
    return Findings(lesions.count_on_slide, np.array(hits), scores[places == BACKGROUND])


def froc(slides: Sequence[Findings], weights: np.ndarray) -> np.ndarray:
    """The mean sensitivity at the six rates, for each row of `weights`, (draws, slides).

    The curve runs from (0, 0), is linear between its points and keeps its last value.
    """
    hits, alarms = [np.sort(-s.hits) for s in slides], [np.sort(-s.false_alarms) for s in slides]
    cuts = np.unique(np.concatenate([*hits, [np.inf]]))  # sensitivity moves only at a hit's score

    def corners(scores: list[np.ndarray]) -> np.ndarray:
        """The counts just before and at each cut, (draws, 2 cuts)."""
        counts = [weighted_counts(scores, cuts, weights, "left"), weighted_counts(scores, cuts, weights)]
        return np.stack(counts, axis=-1).reshape(len(weights), -1)

    found = [
        np.interp(np.multiply(FALSE_ALARM_RATES, count), x, y, left=0).mean()
        for count, x, y in zip(weights.sum(1), corners(alarms), corners(hits), strict=True)
    ]
    return ratio(np.array(found), weights @ np.array([slide.lesions for slide in slides]))


def _mask(tumour: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The pixels whose centres are in the tumour, cropped to it; and the crop's first column and row."""
    low, high = _pixel_bounds(tumour, _RIM)
    require(
        (high - low).prod(dtype=float) <= _LARGEST_MASK,
        "The outlines span more than a glass slide. Check their coordinates, and the slide's pixel size.",
    )
    mask = np.zeros((high - low)[::-1], np.uint8)
    for part in shapely.get_parts(tumour):
        (left, top), (right, bottom) = _pixel_bounds(part, 0)
        y, x = np.ogrid[top:bottom, left:right]
        box = mask[top - low[1] : bottom - low[1], left - low[0] : right - low[0]]
        shapely.prepare(part)
        box |= shapely.contains_xy(part, (x + 0.5) * _PIXEL, (y + 0.5) * _PIXEL)
    return mask, low


def _pixel_bounds(shape: shapely.Geometry, rim: int) -> tuple[np.ndarray, np.ndarray]:
    """The first column and row, and those after the last."""
    first, last = (np.reshape(shape.bounds, (2, 2)).clip(-1e9, 1e9) // _PIXEL).astype(int)
    return first - rim, last + rim + 1


def _major_axis(piece: np.ndarray) -> float:
    moments = cv2.moments(piece.view(np.uint8))
    covariance = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / moments["m00"]
    return 4 * np.sqrt(np.linalg.eigvalsh(covariance)[-1]) * _PIXEL
