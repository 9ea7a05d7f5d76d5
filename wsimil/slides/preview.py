"""The picture that shows a person what was tiled."""

import math

import cv2
import numpy as np
import simplejpeg

from wsimil.slides.overview import Overview
from wsimil.slides.tissue import Piece

_LEAST_SIDE = 768

_GRID = (40, 40, 40)
_OUTLINE = (0, 158, 115)
_HOLE = (0, 114, 178)


def preview_downsample(size_level0: tuple[int, int]) -> int:
    return 2 ** max(math.floor(math.log2(max(size_level0) / _LEAST_SIDE)), 0)


def preview_jpeg(overview: Overview, pieces: list[Piece], coords: np.ndarray, side_level0: int) -> bytes:
    image = overview.rgb.copy()

    def draw(shapes: list[np.ndarray], colour: tuple[int, int, int], thickness: int) -> None:
        cv2.polylines(image, shapes, True, colour, thickness)

    def in_pixels(points: np.ndarray) -> np.ndarray:
        return (points / overview.downsample).astype(np.int32)

    draw(list(in_pixels(coords[:, None] + side_level0 * np.array([(0, 0), (1, 0), (1, 1), (0, 1)]))), _GRID, 1)
    draw([in_pixels(piece[0]) for piece in pieces], _OUTLINE, 2)
    draw([in_pixels(hole) for piece in pieces for hole in piece[1:]], _HOLE, 2)
    return simplejpeg.encode_jpeg(image, quality=80, colorsubsampling="420", fastdct=True)
