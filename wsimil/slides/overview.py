"""A small picture of the whole slide."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from wsimil.errors import WsimilError
from wsimil.slides.formats.contract import BACKGROUND, DamagedTileError
from wsimil.slides.reader import fastest_reader
from wsimil.slides.resolution import best_level
from wsimil.slides.slide import Slide

_BLOCK_SIDE = 1024
# Damage is narrowed down to squares of this side, and up to this many of them.
_SMALLEST_SIDE = 128
_MOST_UNREAD = 1000

Square = tuple[float, float, float]  # x, y and side, in level-0 pixels


@dataclass(frozen=True)
class Overview:
    rgb: np.ndarray
    downsample: float  # level-0 pixels per pixel
    unread: list[Square] = field(default_factory=list)  # damaged on every level, and shown as background
    corner: tuple[int, int] = (0, 0)

    def reduced(self, factor: int) -> Overview:
        if factor == 1:
            return self
        # A whole number of cells, so that the scale stays exact out to the far corner.
        bottom, right = (-length % factor for length in self.rgb.shape[:2])
        padded = cv2.copyMakeBorder(self.rgb, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        small = cv2.resize(padded, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        return Overview(small, self.downsample * factor, self.unread, self.corner)


def read_overview(
    slide: Slide,
    downsample: float,
    between_blocks: Callable[[], object] = lambda: None,
    corner: tuple[int, int] = (0, 0),
    extent: tuple[int, int] | None = None,
) -> Overview:
    """Of the whole slide, or of an `extent` of level-0 pixels.

    It is read block by block, so that a slide with no small level needs little more memory than the result.
    """
    level = best_level(slide.downsamples, downsample)
    level_downsample = slide.downsamples[level]
    factor = max(round(downsample / level_downsample), 1)
    level_size = slide.level_sizes[level] if extent is None else [round(side / level_downsample) for side in extent]
    width, height = (max(-(-length // factor), 1) for length in level_size)
    cell = min(-(-_BLOCK_SIDE // factor), max(width, height))  # a block's side in the overview
    cells = np.array([(x, y) for y in range(0, height, cell) for x in range(0, width, cell)])
    corners = np.rint(cells * factor * level_downsample).astype(np.int64) + corner
    reader = fastest_reader(slide, level, corners, cell * factor, max_reduction=factor)

    overview = Overview(np.empty((height, width, 3), np.uint8), level_downsample * factor, [], corner)
    block = np.empty((1, reader.side, reader.side, 3), np.uint8)
    for index, (x, y) in enumerate(cells.tolist()):
        between_blocks()
        if reader.read(index, block):
            _salvage(slide, overview, level, x, y, cell)
        else:
            _paste(overview, x, y, cv2.resize(block[0], (cell, cell), interpolation=cv2.INTER_AREA))
    return overview


def _salvage(slide: Slide, overview: Overview, level: int, x: int, y: int, cells: int) -> None:
    """Read around the damage in a square of the overview. One tile of a coarse level covers millimetres of tissue,
    so what it hides is taken from the finer levels.
    """
    if x >= overview.rgb.shape[1] or y >= overview.rgb.shape[0]:
        return
    corner = overview.corner[0] + round(x * overview.downsample), overview.corner[1] + round(y * overview.downsample)
    side = round(cells * overview.downsample / slide.downsamples[level])
    try:
        _paste(overview, x, y, slide.read(corner, level, side, (cells, "box")))
    except DamagedTileError as error:
        if side > _SMALLEST_SIDE and cells > 1:
            half = -(-cells // 2)
            for right, down in ((0, 0), (half, 0), (0, half), (half, half)):
                _salvage(slide, overview, level, x + right, y + down, half)
        elif level > 0:
            _salvage(slide, overview, level - 1, x, y, cells)
        elif len(overview.unread) < _MOST_UNREAD:
            _paste(overview, x, y, np.full((cells, cells, 3), BACKGROUND, np.uint8))
            overview.unread.append((*corner, side))
        else:
            raise WsimilError(f"{slide.path} is damaged in many places ({error}). Copy it again.") from error


def _paste(overview: Overview, x: int, y: int, pixels: np.ndarray) -> None:
    target = overview.rgb[y : y + len(pixels), x : x + len(pixels)]
    target[:] = pixels[: target.shape[0], : target.shape[1]]
