"""Slides of any size, stored as three kinds of scanner store them. Their tissue is the demo's drawing, repeated."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile

from wsimil.demo.drawing import GLASS, draw_slide

_SHEET = 1024  # the side of what is repeated, at 20x
_GRAIN = 6  # in grey levels: a drawing alone would compress and decode more easily than a scan does
_TILES_A_PIECE = 1500
_SMALLEST_LEVEL = 1500


@dataclass(frozen=True)
class Scanner:
    mpp: float
    level_step: int
    stored_side: int
    is_aperio: bool


SCANNERS = {
    "tiff-40x": Scanner(0.243, 2, 512, False),
    "svs-40x": Scanner(0.2525, 4, 240, True),
    "svs-20x": Scanner(0.499, 4, 256, True),
}


def write_slide(path: Path, scanner_name: str, tiles: int, seed: int, canvas: tuple[int, int] | None = None) -> Path:
    """With about so many tiles of tissue, in round pieces."""
    scanner, rng = SCANNERS[scanner_name], np.random.default_rng(seed)
    zoom, pieces = 0.5 / scanner.mpp, math.ceil(tiles / _TILES_A_PIECE)
    radius, columns = 256 * zoom * math.sqrt(tiles / pieces / math.pi), math.ceil(math.sqrt(pieces))
    cells = np.array([divmod(piece, columns) for piece in range(pieces)])
    centres = radius * (2.4 * cells + rng.uniform(1.1, 1.3, cells.shape))
    width, height = canvas or (int(2.4 * radius * columns),) * 2
    sheet = draw_slide(rng, 3 * _SHEET, has_tumour=True).rgb[_SHEET:-_SHEET, _SHEET:-_SHEET]
    sheet = np.clip(sheet + rng.normal(0, _GRAIN, (_SHEET, _SHEET, 1)), 0, 255).astype(np.uint8)

    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for level in range(1 + max(math.ceil(math.log(max(width, height) / _SMALLEST_LEVEL, scanner.level_step)), 1)):
            step = scanner.level_step**level
            size, side = (width // step, height // step), max(round(_SHEET * zoom / step), 1)
            own = cv2.resize(sheet, (side, side), interpolation=cv2.INTER_AREA if side < _SHEET else cv2.INTER_CUBIC)
            tiff.write(
                _streams(own, centres / step, radius / step, size, scanner.stored_side),
                shape=(size[1], size[0], 3),
                dtype="uint8",
                tile=(scanner.stored_side,) * 2,
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(level > 0 and not scanner.is_aperio),
                resolution=(1e4 / scanner.mpp / step,) * 2,
                resolutionunit="centimeter",
                description=f"Aperio\ndrawn|AppMag = {round(zoom) * 20}|MPP = {scanner.mpp}" * scanner.is_aperio,
                metadata=None,
            )
    return path


def link_slides(slides: list[Path], count: int, folder: Path = Path("slides")) -> list[str]:
    """A cohort of links to them in turn, with one extension, as CLAM wants it. Returns the slide ids."""
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"s{number}{slides[0].suffix}").symlink_to(slides[number % len(slides)].absolute())
    return [f"s{number}" for number in range(count)]


def _streams(
    sheet: np.ndarray, centres: np.ndarray, radius: float, size: tuple[int, int], side: int
) -> Iterator[bytes]:
    def encoded(pixels: np.ndarray) -> bytes:
        return simplejpeg.encode_jpeg(pixels, quality=80, colorsubsampling="420")

    steps, glass = np.arange(side), np.full((side, side, 3), GLASS, np.uint8)
    bare_glass = encoded(glass)
    for top in range(0, size[1], side):
        for left in range(0, size[0], side):
            near = centres[np.hypot(*(centres - (left + side / 2, top + side / 2)).T) < radius + side]
            if not len(near):
                yield bare_glass
                continue
            inside = np.zeros((side, side), np.uint8)
            for centre in np.rint(near - (left, top)).astype(int).tolist():
                cv2.circle(inside, centre, round(radius), (1,), cv2.FILLED)
            tissue = sheet.take(top + steps, 0, mode="wrap").take(left + steps, 1, mode="wrap")
            yield encoded(cv2.copyTo(tissue, inside, glass.copy()))
