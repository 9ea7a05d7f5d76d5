"""Scanners' own formats and tiled TIFF, through OpenSlide."""

from pathlib import Path

import openslide
from PIL.Image import Image

from wsimil.slides.formats.contract import DamagedTileError, SlideFacts, require_size, unreadable


def vendor_of(path: Path) -> str | None:
    return openslide.OpenSlide.detect_format(path)


def library_version() -> str:
    return openslide.__library_version__


class OpenSlideFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = handle = self._open()

        def number(name: str) -> float | None:
            text = handle.properties.get(f"openslide.{name}")
            return float(text) if text else None

        def pair(first: str, second: str) -> tuple[int, int]:
            return int(number(first) or 0), int(number(second) or 0)

        for level, size in enumerate(handle.level_dimensions):
            require_size(path, size, pair(f"level[{level}].tile-width", f"level[{level}].tile-height"))
        self.facts = SlideFacts(
            "openslide",
            handle.properties[openslide.PROPERTY_NAME_VENDOR],
            handle.level_dimensions,
            handle.level_downsamples,
            (number("mpp-x"), number("mpp-y")),
            number("objective-power"),
            pair("bounds-x", "bounds-y"),
        )

    def read(self, corner: tuple[int, int], level: int, side: int) -> Image:
        try:
            return self._handle.read_region(corner, level, (side, side))
        except openslide.OpenSlideError as error:
            self._handle.close()
            self._handle = self._open()  # after one error, a handle refuses every read
            raise DamagedTileError(str(error)) from error

    def _open(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as error:
            raise unreadable(self._path, f"OpenSlide: {error}") from error
