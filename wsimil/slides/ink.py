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
_STEP = 8  # about a tile at 20x


def ink_on_glass(hsv: np.ndarray, stained: np.ndarray, close_look: CloseLook) -> np.ndarray:
    """What of `stained`, and beside it, is not tissue. Masks are uint8, 0 or 1; `hsv` shows the glass as white."""
    suspect, ink = np.zeros((2, *stained.shape), np.uint8)
    if stained.any():  # most of a canvas is bare, and most slides have no ink
        box = _box_around(stained, 0)
        suspect[box] = ink_coloured(hsv[box], stained[box])
    if suspect.any():
        box = _box_around(suspect, _WIDEST_STROKE)
        marks, corner = _without_tissue_around(suspect[box], stained[box]), (box[1].start, box[0].start)
        ink[box] = marks & ~_with_cells(marks & stained[box], lambda points: close_look(points + corner))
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
    """Each square of a coarse grid is judged at the spot that lies deepest in its marks."""
    depth = np.pad(cv2.boxFilter(marks, -1, (_RIM, _RIM), normalize=False) * marks, ((0, _STEP), (0, _STEP)))
    down, across = (length // _STEP for length in depth.shape)
    by_square = depth[: down * _STEP, : across * _STEP].reshape(down, _STEP, across, _STEP).swapaxes(1, 2)
    judged = np.minimum(by_square.max((2, 3)), 1)
    rows, columns = np.nonzero(judged)
    has_cells = np.zeros_like(judged)
    if len(rows):
        y, x = np.divmod(by_square[rows, columns].reshape(len(rows), -1).argmax(1), _STEP)
        has_cells[rows, columns] = close_look(np.column_stack([columns * _STEP + x, rows * _STEP + y]))
    # One square alone in a stroke is dust.
    found, asked = (
        cv2.boxFilter(each, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) for each in (has_cells, judged)
    )
    has_cells[(found == 1) & (asked > 3)] = 0
    # Grown by a square, for the edge of a piece, where a look sees mostly glass.
    squares = cv2.dilate(has_cells, _square(3))
    return squares.repeat(_STEP, 0).repeat(_STEP, 1)[: marks.shape[0], : marks.shape[1]]


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)
