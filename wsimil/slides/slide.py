"""An open slide: its geometry, its metadata and its reference pixels, all from OpenSlide."""

from pathlib import Path
from typing import Self

import openslide
from PIL import Image

from wsimil.errors import WsimilError, require
from wsimil.slides.tiff import JpegPage, read_jpeg_pages

BACKGROUND = 255  # what transparent areas, and those past the edge, are filled with
MAX_SIDE = 1_000_000

# For these, OpenSlide shows a TIFF page as it is stored. Others overlap, pad or stitch their tiles.
_PLAIN_TIFF_VENDORS = ("aperio", "generic-tiff")


class Slide:
    def __init__(self, path: Path) -> None:
        self.path = path
        require(path.stat().st_size > 0, f"{path} is an empty file. Copy or download it again.")
        self._jpeg_pages = read_jpeg_pages(path)
        try:
            self._handle = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise WsimilError(
                f"OpenSlide cannot open {path}: it is truncated, damaged or not a whole-slide image ({error}). "
                "Copy it again, or convert it to a tiled TIFF."
            ) from error
        self.size = self._handle.dimensions
        self.level_sizes = self._handle.level_dimensions
        self.downsamples = self._handle.level_downsamples
        require(max(self.size) <= MAX_SIDE, f"{path} is over the limit of {MAX_SIDE:,} pixels a side. Crop it.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # After a failure, other threads may be in mid-read, and closing under them would crash the process.
        # The handle then closes itself when the last of them lets go.
        if exception[0] is None:
            self._handle.close()

    @property
    def stated_mpp(self) -> float | None:
        return self._number(openslide.PROPERTY_NAME_MPP_X)

    @property
    def objective_power(self) -> float | None:
        return self._number(openslide.PROPERTY_NAME_OBJECTIVE_POWER)

    def jpeg_page(self, level: int) -> JpegPage | None:
        """The TIFF page behind a level, where there is no doubt which it is."""
        if self._handle.properties[openslide.PROPERTY_NAME_VENDOR] not in _PLAIN_TIFF_VENDORS:
            return None
        pages = [page for page in self._jpeg_pages if page.size == self.level_sizes[level]]
        return pages[0] if len(pages) == 1 else None

    def read(self, corner: tuple[int, int], level: int, side: int) -> Image.Image:
        """A square of `side` level pixels whose top-left `corner` is in level-0 pixels, as RGB."""
        try:
            region = self._handle.read_region(corner, level, (side, side))
        except openslide.OpenSlideError as error:
            raise self.damaged(corner, error) from error
        rgb = Image.new("RGB", region.size, (BACKGROUND,) * 3)
        rgb.paste(region, mask=region)
        return rgb

    def damaged(self, corner: tuple[int, int], cause: Exception) -> WsimilError:
        return WsimilError(f"{self.path} is damaged near x={corner[0]}, y={corner[1]} ({cause}). Copy it again.")

    def _number(self, name: str) -> float | None:
        text = self._handle.properties.get(name)
        return float(text) if text else None
