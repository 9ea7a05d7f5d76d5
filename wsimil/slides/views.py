"""Any part of a slide at any scale, for pictures."""

import math

import cv2
import numpy as np

from wsimil.slides.overview import read_overview
from wsimil.slides.slide import Slide


def read_view(slide: Slide, corner: tuple[int, int], size: tuple[int, int], downsample: float) -> np.ndarray:
    """RGB of `size` pixels, each of which is `downsample` level-0 pixels wide. `corner` is in level-0 pixels."""
    extent = math.ceil(size[0] * downsample), math.ceil(size[1] * downsample)
    part = read_overview(slide, 2 ** max(math.floor(math.log2(downsample)), 0), corner=corner, extent=extent)
    width, height = (max(round(length / part.downsample), 1) for length in extent)
    return cv2.resize(part.rgb[:height, :width], size, interpolation=cv2.INTER_AREA)
