"""The reader contract, and the choice between the direct reader and the reference, which is OpenSlide for scans."""

from typing import Protocol

import numpy as np

from wsimil.slides.direct import DirectReader, level_positions
from wsimil.slides.formats.contract import BACKGROUND, DamagedTileError
from wsimil.slides.padding import whiten_padding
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

    def read(self, first: int, out: np.ndarray) -> dict[int, str]:
        """Fill `out`, uint8 (n, side, side, 3), with the n squares from number `first` on.

        Returns the numbers of the squares that are damaged, each with the cause.
        """


class ReferenceReader:
    """With `resize`, a side and a PIL filter's name, it delivers exactly the pixels that CLAM gives its encoder."""

    reduction = 1

    def __init__(
        self, slide: Slide, level: int, corners: np.ndarray, side: int, resize: tuple[int, str] | None = None
    ) -> None:
        self._slide, self._level, self._corners, self._side_read, self._resize = slide, level, corners, side, resize
        self.name, self.side = slide.facts.library, resize[0] if resize else side

    def read(self, first: int, out: np.ndarray) -> dict[int, str]:
        damage = {}
        for square, pixels in enumerate(out, first):
            corner = tuple(self._corners[square].tolist())
            try:
                pixels[:] = self._slide.read(corner, self._level, self._side_read, self._resize)
            except DamagedTileError as error:
                pixels[:], damage[square] = BACKGROUND, str(error)
        whiten_padding(out)
        return damage


def fastest_reader(slide: Slide, level: int, corners: np.ndarray, side: int, max_reduction: int = 1) -> SquareReader:
    """The direct reader where it is sure of the file, else the reference. It may shrink squares by `max_reduction`."""
    page = slide.jpeg_page(level)
    whole, fractions = level_positions(corners, slide.downsamples[level])
    if page and len(corners) and _agrees_with_reference(slide, page, level, corners[_probe(page, whole)][None]):
        divisor = 1 if fractions.any() else np.gcd.reduce([side, *page.tile_size, np.gcd.reduce(whole, axis=None)])
        reduction = max(factor for factor in (1, 2, 4, 8) if factor <= max_reduction and divisor % factor == 0)
        reader = DirectReader(slide, page, level, corners, side, reduction)
        # For a tile that an Aperio file lacks, OpenSlide shows the level below.
        if slide.facts.vendor != "aperio" or reader.has_every_tile:
            return reader
    return ReferenceReader(slide, level, corners, side)


def _probe(page: JpegPage, positions: np.ndarray) -> int:
    """The square that starts on the fullest stored tile: a blank or absent one would prove little."""
    columns, rows = np.clip(positions // page.tile_size, 0, np.subtract(page.lengths.shape[::-1], 1)).T
    return int(page.lengths[rows, columns].argmax())


def _agrees_with_reference(slide: Slide, page: JpegPage, level: int, corner: np.ndarray) -> bool:
    """Tags can lie about colour space and layout, so one sample of each slide is read both ways."""
    direct, reference = np.empty((2, 1, _PROBE_SIDE, _PROBE_SIDE, 3), np.uint8)
    damage = DirectReader(slide, page, level, corner, _PROBE_SIDE).read(0, direct)
    damage |= ReferenceReader(slide, level, corner, _PROBE_SIDE).read(0, reference)
    return not damage and bool(np.abs(direct.astype(int) - reference).max() <= _PROBE_TOLERANCE)
