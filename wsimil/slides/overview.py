"""A small picture of the whole slide."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsimil.slides.reader import fastest_reader
from wsimil.slides.resolution import best_level
from wsimil.slides.slide import Slide

_BLOCK_SIDE = 1024


@dataclass(frozen=True)
class Overview:
    rgb: np.ndarray
    downsample: float  # level-0 pixels per pixel

    def reduced(self, factor: int) -> "Overview":
        if factor == 1:
            return self
        # A whole number of cells, so that the scale stays exact out to the far corner.
        bottom, right = (-length % factor for length in self.rgb.shape[:2])
        padded = cv2.copyMakeBorder(self.rgb, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        small = cv2.resize(padded, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        return Overview(small, self.downsample * factor)


def read_overview(slide: Slide, downsample: float) -> Overview:
    """Read block by block, so that a slide with no small level needs little more memory than the result."""
    level = best_level(slide.downsamples, downsample)
    level_downsample = slide.downsamples[level]
    factor = max(round(downsample / level_downsample), 1)
    width, height = (-(-length // factor) for length in slide.level_sizes[level])
    cell = min(-(-_BLOCK_SIDE // factor), max(width, height))  # a block's side in the overview
    cells = np.array([(x, y) for y in range(0, height, cell) for x in range(0, width, cell)])
    corners = np.rint(cells * factor * level_downsample).astype(np.int64)
    reader = fastest_reader(slide, level, corners, cell * factor, max_reduction=factor)

    rgb = np.empty((height, width, 3), np.uint8)
    block = np.empty((1, reader.side, reader.side, 3), np.uint8)
    for index, (x, y) in enumerate(cells):
        reader.read(index, block)
        small = cv2.resize(block[0], (cell, cell), interpolation=cv2.INTER_AREA)
        rgb[y : y + cell, x : x + cell] = small[: height - y, : width - x]
    return Overview(rgb, level_downsample * factor)
