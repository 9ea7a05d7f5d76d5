"""The reader contract, and the choice between the direct reader and OpenSlide."""

from typing import Protocol

import numpy as np
from PIL import Image

from wsimil.errors import WsimilError
from wsimil.slides.direct import DirectReader, level_positions
from wsimil.slides.slide import Slide
from wsimil.slides.tiff import JpegPage

_PROBE_SIDE = 64
# Between pixels, OpenSlide blends each stored tile by itself, and so rounds otherwise along their seams.
_PROBE_TOLERANCE = 3


class SquareReader(Protocol):
    """Reads squares whose corners were given beforehand. Any thread may call it."""

    name: str
    side: int  # of the squares as they are delivered
    reduction: int  # how many times smaller libjpeg decoded them

    def read(self, first: int, out: np.ndarray) -> None:
        """Fill `out`, uint8 (n, side, side, 3), with the n squares from number `first` on."""


class OpenSlideReader:
    """With `resize`, a side and a PIL filter's name, it delivers exactly the pixels that CLAM gives its encoder."""

    name = "openslide"
    reduction = 1

    def __init__(
        self, slide: Slide, level: int, corners: np.ndarray, side: int, resize: tuple[int, str] | None = None
    ) -> None:
        self._slide, self._level, self._corners, self._side_read = slide, level, corners, side
        self.side, filter_name = resize or (side, "nearest")
        self._filter = Image.Resampling[filter_name.upper()]

    def read(self, first: int, out: np.ndarray) -> None:
        for square, pixels in enumerate(out, first):
            region = self._slide.read(tuple(self._corners[square].tolist()), self._level, self._side_read)
            pixels[:] = region.resize((self.side, self.side), self._filter)


def fastest_reader(slide: Slide, level: int, corners: np.ndarray, side: int, max_reduction: int = 1) -> SquareReader:
    """The direct reader where it is sure of the file, else OpenSlide. It may shrink squares by `max_reduction`."""
    page = slide.jpeg_page(level)
    if page and len(corners) and _agrees_with_openslide(slide, page, level, corners[len(corners) // 2]):
        whole, fractions = level_positions(corners, slide.downsamples[level])
        divisor = 1 if fractions.any() else np.gcd.reduce([side, *page.tile_size, np.gcd.reduce(whole, axis=None)])
        reduction = max(factor for factor in (1, 2, 4, 8) if factor <= max_reduction and divisor % factor == 0)
        reader = DirectReader(slide, page, level, corners, side, reduction)
        if reader.has_every_tile:
            return reader
    return OpenSlideReader(slide, level, corners, side)


def _agrees_with_openslide(slide: Slide, page: JpegPage, level: int, corner: np.ndarray) -> bool:
    """Tags can lie about colour space and layout, so one sample of each slide is read both ways."""
    direct = np.empty((1, _PROBE_SIDE, _PROBE_SIDE, 3), np.uint8)
    try:
        DirectReader(slide, page, level, corner[None], _PROBE_SIDE).read(0, direct)
    except WsimilError:
        return False
    reference = np.asarray(slide.read(tuple(corner.tolist()), level, _PROBE_SIDE))
    return bool(np.abs(direct[0].astype(int) - reference).max() <= _PROBE_TOLERANCE)
