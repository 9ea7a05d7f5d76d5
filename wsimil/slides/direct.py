"""Squares of a level, put together from the TIFF's own JPEG tiles, each of which is decoded once."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import cv2
import numpy as np

from wsimil.slides.formats.contract import BACKGROUND
from wsimil.slides.formats.spans import spans
from wsimil.slides.padding import whiten_padding
from wsimil.slides.slide import Slide
from wsimil.slides.tiff import JpegPage

# OpenSlide paints through cairo, which holds positions in 16.16 fixed point.
_SUBPIXELS = 65536

Window = tuple[slice, slice]  # rows and columns


def level_positions(corners: np.ndarray, downsample: float) -> tuple[np.ndarray, np.ndarray]:
    """Where level-0 corners fall on a level: whole pixels, and the subpixels that are left over."""
    return np.divmod(np.rint(corners / downsample * _SUBPIXELS).astype(np.int64), _SUBPIXELS)


@dataclass
class _StoredTile:
    uses_left: int
    content: np.ndarray | str | None = None  # its pixels, or why it has none
    lock: threading.Lock = field(default_factory=threading.Lock)


class DirectReader:
    """Reads each of the squares at `corners` once, from any number of threads.

    Knowing every square beforehand, it keeps a decoded tile until the last square that needs it, and no longer.
    With a `reduction`, libjpeg decodes at a fraction of the size, which must divide the side and the corners.
    """

    def __init__(
        self, slide: Slide, page: JpegPage, level: int, corners: np.ndarray, side: int, reduction: int = 1
    ) -> None:
        self.name = "direct" if reduction == 1 else f"direct-1/{reduction}"
        self.side = side // reduction
        self._slide, self._page, self.reduction = slide, page, reduction
        self._tile_width, self._tile_height = (length // reduction for length in page.tile_size)
        self._width, self._height = (-(-length // reduction) for length in page.size)
        whole, fractions = level_positions(corners, slide.downsamples[level])
        self._positions, self._fractions = (whole // reduction).tolist(), fractions.tolist()
        self._uses = Counter(part[0] for square in range(len(corners)) for part in self._parts(square))
        self._decoded: dict[tuple[int, int], _StoredTile] = {}

    @property
    def has_every_tile(self) -> bool:
        """Scanners leave out tiles of bare glass. This reader shows them as background."""
        return all(self._page.lengths.item(index) for index in self._uses)

    @property
    def is_on_whole_pixels(self) -> bool:
        return not any(map(any, self._fractions))

    def stored(self, first: int, count: int) -> tuple[list[bytes], list[tuple[int, Window, int, Window]]]:
        """For another decoder: the JPEG streams under these squares, and which part of each goes where."""
        numbers: dict[tuple[int, int], int] = {}
        parts = [
            (square, target, numbers.setdefault(index, len(numbers)), source)
            for square in range(count)
            for index, source, target in self._parts(first + square)
            if self._page.lengths.item(index)
        ]
        with self._slide.path.open("rb", buffering=0) as file:
            return [self._page.stream(file, *index) for index in numbers], parts

    def read(self, first: int, out: np.ndarray) -> dict[int, str]:
        damage = {}
        with self._slide.path.open("rb", buffering=0) as file:
            for square, pixels in enumerate(out, first):
                if any(self._fractions[square]):
                    window = np.empty((self.side + 1, self.side + 1, 3), np.uint8)
                    causes = self._fill(file, square, window)
                    pixels[:] = _shifted(window, *self._fractions[square])
                else:
                    causes = self._fill(file, square, pixels)
                if causes:
                    damage[square] = causes[0]
        whiten_padding(out)
        return damage

    def _parts(self, square: int) -> Iterator[tuple[tuple[int, int], Window, Window]]:
        """For each stored tile under a square: its row and column, the part used, and where that part goes."""
        x, y = self._positions[square]
        side = self.side + any(self._fractions[square])
        columns = spans(x, side, self._tile_width, self._width)
        for row, source_rows, target_rows in spans(y, side, self._tile_height, self._height):
            for column, source_columns, target_columns in columns:
                yield (row, column), (source_rows, source_columns), (target_rows, target_columns)

    def _fill(self, file: BinaryIO, square: int, window: np.ndarray) -> list[str]:
        """Returns what is wrong with each stored tile that could not be decoded."""
        x, y = self._positions[square]
        if min(x, y) < 0 or x + len(window) > self._width or y + len(window) > self._height:
            window[:] = BACKGROUND
        causes = []
        for index, source, target in self._parts(square):
            content = self._take(file, index) if self._page.lengths.item(index) else None
            window[target] = content[source] if isinstance(content, np.ndarray) else BACKGROUND
            if isinstance(content, str):
                causes.append(content)
        return causes

    def _take(self, file: BinaryIO, index: tuple[int, int]) -> np.ndarray | str:
        # setdefault is atomic, so two threads that want one tile meet at one lock.
        tile = self._decoded.get(index) or self._decoded.setdefault(index, _StoredTile(self._uses[index]))
        with tile.lock:
            if tile.content is None:
                try:
                    tile.content = self._page.decode(file, *index, self.reduction)
                except ValueError as error:
                    tile.content = str(error)
            tile.uses_left -= 1
            if tile.uses_left == 0:
                del self._decoded[index]
            return tile.content


def _shifted(window: np.ndarray, right: int, down: int) -> np.ndarray:
    """Interpolate as OpenSlide does when a downsample such as 2.0005 puts a corner between pixels."""
    kernel = np.outer([_SUBPIXELS - down, down], [_SUBPIXELS - right, right]) / _SUBPIXELS**2
    # cairo turns a value v of 0..1 into floor(256 v), where OpenCV would give round(255 v).
    return cv2.filter2D(window, -1, (kernel * 256 / 255).astype(np.float32), anchor=(0, 0), delta=-0.49999)[:-1, :-1]
