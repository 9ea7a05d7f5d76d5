"""Some scanners and converters fill what they did not scan with opaque black. It is background."""

import cv2
import numpy as np

from wsimil.slides.formats.contract import BACKGROUND

# No stain or ink is this black in all three colours, over a whole square.
BLACK = 7
_SQUARE = 13
SAMPLE_STEP = _SQUARE // 2  # so that a strip along an edge, which need be only half a square wide, is sampled too
_RINGING = np.ones((5, 5), np.uint8)  # JPEG smears the padding's edge


def whiten_padding(images: np.ndarray) -> None:
    """In place, on uint8 (n, height, width, 3). It costs next to nothing where there is no black."""
    samples = images[:, ::SAMPLE_STEP, ::SAMPLE_STEP]
    for index in np.flatnonzero((samples[..., 0] | samples[..., 2]).min((1, 2)) <= BLACK):
        black = cv2.inRange(images[index], (0,) * 3, (BLACK,) * 3)
        padding = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((_SQUARE, _SQUARE), np.uint8))
        if padding.any():
            images[index][cv2.dilate(padding, _RINGING) > 0] = BACKGROUND
