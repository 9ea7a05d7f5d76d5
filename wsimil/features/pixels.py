"""Choosing how a slide's tiles are read for an encoder."""

import numpy as np

from wsimil.features.encoders import Preprocessing
from wsimil.slides.reader import ReferenceReader, SquareReader, fastest_reader
from wsimil.slides.slide import Slide
from wsimil.store.tiles import Geometry

# A 40x scan is oversampled, so decoding it at half size loses little. A 20x scan has detail in every pixel.
_HALF_SIZE_BELOW_MPP = 0.3
# The resize that follows is tuned for a step like 256 to 224.
_HALF_SIZE_STEPS = (1.1, 1.2)


def tile_reader(
    slide: Slide, geometry: Geometry, coords: np.ndarray, preprocessing: Preprocessing, reference: bool
) -> SquareReader:
    level, side = geometry.patch_level, geometry.patch_size
    if reference:
        return ReferenceReader(slide, level, coords, side, (preprocessing.side, preprocessing.interpolation))
    half_size = (
        preprocessing.half_size_decoding
        and geometry.level0_mpp * slide.downsamples[level] < _HALF_SIZE_BELOW_MPP
        and _HALF_SIZE_STEPS[0] < side / 2 / preprocessing.side < _HALF_SIZE_STEPS[1]
    )
    return fastest_reader(slide, level, coords, side, max_reduction=2 if half_size else 1)
