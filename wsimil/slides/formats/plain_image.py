"""PNG and JPEG images."""

from functools import cached_property
from pathlib import Path

from PIL import Image

from wsimil.slides.formats.contract import BACKGROUND, SlideFacts, not_colour, require_size, unreadable

_UM_PER_INCH = 25_400


class PlainImage:
    def __init__(self, path: Path) -> None:
        Image.MAX_IMAGE_PIXELS = None  # wsimil has its own limit, and this process does nothing else
        self._path = path
        try:
            self._image = Image.open(path, formats=("PNG", "JPEG"))
        except Image.UnidentifiedImageError as error:
            raise unreadable(path, "neither PNG nor JPEG") from error
        require_size(path, self._image.size, None)
        if Image.getmodebase(self._image.mode) == "L":
            raise not_colour(path, "greyscale")
        across, down = (_UM_PER_INCH / dpi if dpi else None for dpi in self._image.info.get("dpi", (0, 0)))
        self.facts = SlideFacts("pillow", "image", (self._image.size,), (1.0,), (across, down), decoded_whole=True)

    @cached_property
    def _pixels(self) -> Image.Image:
        try:
            self._image.load()
        except (OSError, SyntaxError) as error:  # Pillow raises the latter for a broken PNG chunk
            raise unreadable(self._path, error) from error
        return self._image

    def read(self, corner: tuple[int, int], level: int, side: int) -> Image.Image:
        (x, y), (width, height) = corner, self._image.size
        left, top = min(max(x, 0), width), min(max(y, 0), height)
        inside = self._pixels.crop((left, top, max(min(x + side, width), left), max(min(y + side, height), top)))
        square = Image.new("RGBA", (side, side), (BACKGROUND,) * 4)
        square.paste(inside.convert("RGBA"), (left - x, top - y))
        return square
