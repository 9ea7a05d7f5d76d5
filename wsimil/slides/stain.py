"""Which pixels of an overview are stained. Thresholds are fixed, so that nothing on the slide can shift them."""

import cv2
import numpy as np

from wsimil.settings import Segmentation

_DIMMEST_GLASS = 150
_PURE_WHITE = 253  # what was not scanned
_LEAST_GLASS = 0.05  # of the overview
# A stronger tint than this is no glass. One in the hue of H&E must be weaker still, or it is faint tissue.
_MOST_TINT, _MOST_PINK_TINT = 24, 8
_FAINT_WINDOW, _FAINT_SHARE = (13, 13), 0.3


def glass_colour(rgb: np.ndarray) -> np.ndarray:
    """The commonest pale colour, if it covers enough of the slide; else white."""
    step = max(max(rgb.shape[:2]) // 256, 1)
    sample = rgb[::step, ::step].reshape(-1, 3).astype(np.int32)
    darkest = np.minimum.reduce(sample.T)
    pale = sample[(darkest >= _DIMMEST_GLASS) & (darkest < _PURE_WHITE)]
    if len(pale):
        _, firsts, counts = np.unique((pale >> 1) @ (1, 1 << 8, 1 << 16), return_index=True, return_counts=True)
        alike = pale[np.maximum.reduce(np.abs(pale - pale[firsts[counts.argmax()]]).T) <= 3]
        glass = alike.mean(0)
        if len(alike) >= _LEAST_GLASS * len(sample) and np.ptp(glass) <= (
            _MOST_PINK_TINT if glass.argmin() == 1 else _MOST_TINT
        ):
            return glass
    return np.full(3, 255.0)


def on_white_glass(rgb: np.ndarray) -> np.ndarray:
    """As if the lamp and the mounting medium had no colour. Areas that were not scanned stay white."""
    gains = np.minimum(np.arange(256)[:, None] * 255 / glass_colour(rgb), 255)
    return cv2.LUT(rgb, np.rint(gains).astype(np.uint8)[None])


def stained_mask(saturation: np.ndarray, settings: Segmentation) -> np.ndarray:
    """CLAM's steps: median blur, threshold, closing."""
    _, stained = cv2.threshold(saturation, settings.saturation, 1, cv2.THRESH_BINARY)
    # A median is over the threshold exactly when most of its pixels are, and counting is far cheaper than sorting.
    window = (settings.median, settings.median)
    votes = cv2.boxFilter(stained, -1, window, normalize=False, borderType=cv2.BORDER_REPLICATE)
    _, mask = cv2.threshold(votes, settings.median**2 // 2, 1, cv2.THRESH_BINARY)
    # With an even kernel OpenCV's own closing moves the mask by a pixel; mirroring the second anchor does not.
    kernel = np.ones((settings.closing, settings.closing), np.uint8)
    mirrored = (settings.closing - 1) // 2
    return cv2.erode(cv2.dilate(mask, kernel), kernel, anchor=(mirrored, mirrored))


def faint_mask(rgb: np.ndarray, stained: np.ndarray, settings: Segmentation) -> np.ndarray:
    """Fat and washed-out tissue are hardly saturated, but both dyes take more green than red or blue.

    Dust, shadows and glue do not, so a far lower threshold is safe for that one hue.
    """
    red, green, blue = cv2.split(rgb)
    _, pink = cv2.threshold(cv2.subtract(cv2.min(red, blue), green), settings.saturation / 4, 1, cv2.THRESH_BINARY)
    # Plain tissue and its blurred edge have no vote, or every piece would grow.
    voters = 1 - cv2.dilate(stained, None, iterations=2)  # type: ignore[call-overload]
    votes, turnout = (cv2.boxFilter(each, -1, _FAINT_WINDOW, normalize=False) for each in (pink & voters, voters))
    return cv2.threshold(cv2.addWeighted(votes, 1, turnout, -_FAINT_SHARE, 0), 0, 1, cv2.THRESH_BINARY)[1]
