"""Whether a spot of the slide shows cells, at full detail."""

import cv2
import numpy as np

from wsimil.slides.reader import fastest_reader
from wsimil.slides.resolution import best_level
from wsimil.slides.slide import Slide

_MPP, _SIDE = 0.5, 64
# Ink on glass measures about 0.15, and H&E tissue, fat included, mostly over 1.
_LEAST_DETAIL = 0.4


def shows_cells(slide: Slide, slide_mpp: float, points_level0: np.ndarray) -> np.ndarray:
    downsample = max(_MPP / slide_mpp, 1)
    level = best_level(slide.downsamples, downsample)
    side = round(_SIDE * downsample / slide.downsamples[level])
    reader = fastest_reader(slide, level, np.rint(points_level0 - _SIDE * downsample / 2).astype(np.int64), side)
    square, found = np.empty((1, side, side, 3), np.uint8), np.zeros(len(points_level0), bool)
    for index in range(len(found)):
        found[index] = not reader.read(index, square) and _detail(square[0]) >= _LEAST_DETAIL
    return found


def _detail(rgb: np.ndarray) -> float:
    """Contrast at the size of a nucleus. It is a median, so that one sharp edge or scratch counts for nothing."""
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    band = _blurred(grey, 1) - _blurred(grey, 2)
    # The edge of a blurred stroke is in that band too, but changes slowly.
    return float(np.median(np.abs(band - _blurred(band, 2))))


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)
