"""A slide, its scores and its outlines, each drawn in the same frame."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from wsimil.visuals.colours import BARE_TILE, over
from wsimil.visuals.scored import ScoredSlide

_MARGIN = 0.03
_TISSUE_CONTRAST = 0.4  # under the scores


@dataclass(frozen=True)
class Frame:
    corner: tuple[int, int]  # in level-0 pixels
    downsample: float
    size: tuple[int, int]

    @classmethod
    def around(cls, scored: ScoredSlide, room: tuple[int, int]) -> Frame:
        """The largest view of the tiles that fits the room. Most of a scan is bare glass."""
        low, high = scored.coords.min(0), scored.coords.max(0) + scored.side
        margin = _MARGIN * (high - low).max() + scored.side / 2
        extent = high - low + 2 * margin
        downsample = float((extent / room).max())
        (x, y), (width, height) = np.rint(low - margin).astype(int), np.rint(extent / downsample).astype(int)
        return cls((int(x), int(y)), downsample, (int(width), int(height)))

    def place(self, points_level0: np.ndarray) -> np.ndarray:
        return np.rint((points_level0 - self.corner) / self.downsample).astype(np.int32)


def heat_panel(scored: ScoredSlide, frame: Frame, tissue: np.ndarray | None) -> np.ndarray:
    """Over the tissue in pale grey, so that every colour is a score; without it, over the tiles in grey."""
    palette, shades = scored.scale.palette, scored.scale.shades(scored.values)
    lows = frame.place(scored.coords)
    highs = np.maximum(frame.place(scored.coords + scored.side), lows + 1)
    # Where tiles overlap, or share a pixel, the strongest shows.
    order = np.argsort(palette[shades, 3], kind="stable")
    shade_at = np.full(frame.size[::-1], len(palette), np.uint8)
    for left, top, right, bottom, shade in np.column_stack([lows, highs, shades])[order].tolist():
        shade_at[top:bottom, left:right] = shade
    if tissue is None:
        return np.vstack([over(BARE_TILE, palette), (255, 255, 255)]).astype(np.uint8)[shade_at]
    grey: np.ndarray = cv2.convertScaleAbs(
        cv2.cvtColor(tissue, cv2.COLOR_RGB2GRAY), None, _TISSUE_CONTRAST, 255 * (1 - _TISSUE_CONTRAST)
    )
    # One look-up by shade and grey, where blending a million pixels would take longer than all the rest.
    greys = np.arange(256, dtype=np.uint8)[:, None].repeat(3, 1)
    blends = over(greys, np.vstack([palette, np.zeros((1, 4), np.uint8)])[:, None])
    return blends.reshape(-1, 3).take(np.bitwise_or(shade_at.astype(np.uint16) << 8, grey), 0)


def with_outlines(panel: np.ndarray, frame: Frame, region: shapely.Geometry | None) -> np.ndarray:
    lines = [frame.place(ring) for ring in rings_of(region)]
    for colour, thickness in (((255, 255, 255), 4), ((0, 0, 0), 2)) if lines else ():
        panel = cv2.polylines(panel.copy(), lines, True, colour, thickness, cv2.LINE_AA)
    return panel


def rings_of(region: shapely.Geometry | None) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(region))]
