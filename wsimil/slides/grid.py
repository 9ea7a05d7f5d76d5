"""Choosing tiles: sizes and a mask in, coordinates out."""

import cv2
import numpy as np

from wsimil import limits
from wsimil.errors import require


def tile_grid(
    size_level0: tuple[int, int],
    side_level0: int,
    stride_level0: int,
    mask: np.ndarray,
    mask_downsample: float,
    min_tissue: float,
) -> np.ndarray:
    """The top-left (x, y) of each tile with enough tissue, row by row.

    The grid starts at (0, 0), where stored JPEG tiles start too. Only whole tiles count: a padded one would
    show the encoder an edge that is not on the slide, and each tool pads with another colour.
    """
    xs, ys = (np.arange(0, length - side_level0 + 1, stride_level0, dtype=np.int64) for length in size_level0)
    require(
        len(xs) * len(ys) <= limits.GRID_CELLS,
        f"The grid would have over {limits.GRID_CELLS:,} cells. Choose a larger --size or a smaller --overlap.",
    )
    left, right = _mask_span(xs, side_level0, mask_downsample, mask.shape[1])
    top, bottom = _mask_span(ys, side_level0, mask_downsample, mask.shape[0])
    sums = cv2.integral(mask)
    bands = sums[bottom] - sums[top]
    tissue = bands[:, right] - bands[:, left]
    rows, columns = np.nonzero((tissue > 0) & (tissue >= min_tissue * np.outer(bottom - top, right - left)))
    return np.column_stack([xs[columns], ys[rows]])


def _mask_span(starts: np.ndarray, side: int, downsample: float, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's range of mask pixels on one axis: at least one pixel, however small the tile."""
    low = np.minimum(np.rint(starts / downsample).astype(np.int64), limit - 1)
    return low, np.clip(np.rint((starts + side) / downsample).astype(np.int64), low + 1, limit)
