"""What every kind of slide file offers."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from wsimil import limits
from wsimil.errors import WsimilError, require

if TYPE_CHECKING:
    from PIL.Image import Image

BACKGROUND = 255  # what transparent areas, and those past the edge, are filled with


class DamagedTileError(WsimilError):
    """Some pixels cannot be decoded. The rest of the slide may be sound."""


@dataclass(frozen=True)
class SlideFacts:
    library: str
    vendor: str
    level_sizes: tuple[tuple[int, int], ...]
    downsamples: tuple[float, ...]
    mpp: tuple[float | None, float | None]  # across and down, as stated
    objective_power: float | None = None
    bounds_corner: tuple[int, int] = (0, 0)  # where the scanned area starts on the canvas
    decoded_whole: bool = False


class SlideFile(Protocol):
    facts: SlideFacts

    def read(self, corner: tuple[int, int], level: int, side: int) -> Image:
        """A square of `side` level pixels whose top-left `corner` is in level-0 pixels, as RGB or RGBA."""


def require_size(path: Path, size: tuple[int, int], tile_size: tuple[int, int] | None) -> None:
    """A file without tiles has no `tile_size`."""
    declared = f"{path} declares {size[0]:,} x {size[1]:,} pixels"
    require(max(size) <= limits.SLIDE_SIDE, f"{declared}, over the limit of {limits.SLIDE_SIDE:,} a side. Crop it.")
    if tile_size is None:
        require(
            size[0] * size[1] <= limits.PLAIN_IMAGE_PIXELS,
            f"{declared}, over the limit of {limits.PLAIN_IMAGE_PIXELS:,} for an image without tiles. "
            "Convert it to a tiled TIFF.",
        )
    else:
        require(
            tile_size[0] * tile_size[1] <= limits.STORED_TILE_SIDE**2,
            f"{path} is stored in tiles of {tile_size[0]:,} x {tile_size[1]:,} pixels, over the limit of "
            f"{limits.STORED_TILE_SIDE:,} a side. Convert it to a TIFF with smaller tiles.",
        )


def not_colour(path: Path, found: str) -> WsimilError:
    return WsimilError(f"{path} is {found}, not an 8-bit colour scan of a stained slide. Move it out of the slides.")


def unreadable(path: Path, cause: object) -> WsimilError:
    return WsimilError(
        f"{path} is truncated, damaged or not a slide ({cause}). Copy it again, or move it out of the slides."
    )
