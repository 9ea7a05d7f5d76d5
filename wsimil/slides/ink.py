"""Pen marks and the dark edges of coverslips, where there is no tissue under them.

Colour only raises suspicion: blood is as red as ink, and a trichrome as blue. A suspect area stays if tissue lies
around it, or if a close look shows cells. Ink is on top of the coverslip, and so is out of focus.
"""

from collections.abc import Callable

import cv2
import numpy as np

from wsimil.slides.ink_colours import ink_coloured

# Takes (n, 2) points of the overview as (x, y), and says at which of them the slide has fine structure.
CloseLook = Callable[[np.ndarray], np.ndarray]

_FADING = 21  # the side of the window in which a stroke thins out to nothing
_RIM = 5
_WIDEST_STROKE = 128  # 2 mm
_LOOK_STEP = 8  # about a tile at 20x


def ink_on_glass(hsv: np.ndarray, stained: np.ndarray, close_look: CloseLook) -> np.ndarray:
    """What of `stained`, and beside it, is not tissue. Masks are uint8, 0 or 1; `hsv` shows the glass as white."""
    suspect, ink = np.zeros((2, *stained.shape), np.uint8)
    if stained.any():  # most of a canvas is bare, and most slides have no ink
        box = _box_around(stained, 0)
        suspect[box] = ink_coloured(hsv[box], stained[box])
    if suspect.any():
        box = _box_around(suspect, _WIDEST_STROKE)
        ink[box] = _without_tissue_around(suspect[box], stained[box])
        ink &= ~_with_cells(ink & stained, close_look)
    return ink


def _box_around(mask: np.ndarray, margin: int) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect(mask)
    return slice(max(y - margin, 0), y + height + margin), slice(max(x - margin, 0), x + width + margin)


def _without_tissue_around(suspect: np.ndarray, stained: np.ndarray) -> np.ndarray:
    # What is left beside a mark, and is faint or thinner than its rim, is where it fades.
    beside = cv2.subtract(stained, cv2.dilate(suspect, _square(_RIM)))
    tissue = cv2.morphologyEx(beside, cv2.MORPH_OPEN, _square(_RIM))
    marks: np.ndarray = cv2.subtract(cv2.dilate(suspect, _square(_FADING)), tissue)
    to_tissue, to_glass = (cv2.distanceTransform(rest, cv2.DIST_L2, 3) for rest in (1 - tissue, stained))
    marks[to_glass / 2 > to_tissue] = 0
    return marks


def _with_cells(marks: np.ndarray, close_look: CloseLook) -> np.ndarray:
    """Each square of a coarse grid is judged at its middle."""
    middle = _LOOK_STEP // 2
    judged = marks[middle::_LOOK_STEP, middle::_LOOK_STEP].copy()
    rows, columns = np.nonzero(judged)
    if len(rows):
        judged[rows, columns] = close_look(np.column_stack([columns, rows]) * _LOOK_STEP + middle)
    # One square alone may be dust.
    judged[cv2.boxFilter(judged, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) < 2] = 0
    # Grown by a square, for the rim of a piece, whose own middles lie outside it.
    squares = cv2.dilate(np.pad(judged, ((0, 1), (0, 1))), _square(3))
    return squares.repeat(_LOOK_STEP, 0).repeat(_LOOK_STEP, 1)[: marks.shape[0], : marks.shape[1]]


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)
