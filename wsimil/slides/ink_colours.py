"""Which stained pixels have the colour of a pen or of a coverslip's edge."""

import cv2
import numpy as np

Band = tuple[tuple[int, int, int], tuple[int, int, int]]  # lowest and highest HSV; OpenCV's hue is half the degrees

_GREEN: list[Band] = [((35, 0, 0), (99, 255, 255))]
_GLUE: list[Band] = [((10, 0, 0), (35, 30, 255))]
# Haematoxylin is more violet than this, or far paler.
_DEEP_BLUE: list[Band] = [((100, 110, 0), (114, 255, 255)), ((100, 190, 0), (121, 255, 255))]
_BLUE: list[Band] = [((95, 0, 0), (121, 255, 255))]
_RED: list[Band] = [((169, 0, 0), (180, 255, 255)), ((0, 0, 0), (4, 255, 255))]
_NOT_PINK: list[Band] = [((0, 0, 0), (121, 255, 255))]

# Eosin can have the hue of red ink, but not this saturation.
_DEEP_RED, _PALE_RED = 170, 110
_ONE_PEN_HUES = 1.6  # the standard deviation of a stroke's hue; tissue's is wider
_STROKE_LENGTH = 2.5  # in widths

# Grey takes all colours alike: its chroma is a small part of the light that is gone.
_GREY, _NEARLY_GREY, _LEAST_DARKNESS = 0.14, 0.3, 30
_NUCLEI_CHROMA = 16  # however dark, packed nuclei are more purple than this

_CORE_SHARE = 0.03
_LEAST_PIXELS = 32  # half a tile; tissue has specks of every colour


def ink_coloured(hsv: np.ndarray, stained: np.ndarray) -> np.ndarray:
    """Masks are uint8, 0 or 1; `hsv` shows the glass as white."""

    def within(bands: list[Band]) -> np.ndarray:
        return np.bitwise_or.reduce([cv2.inRange(hsv, *band) for band in bands]) & stained

    hue, saturation, value = cv2.split(hsv)
    chroma = cv2.multiply(saturation, value, scale=1 / 255)
    darkness = cv2.add(255 - value, chroma)  # of the darkest colour
    grey, nearly_grey = (
        stained & (chroma < cv2.convertScaleAbs(darkness, alpha=most)) & (darkness > _LEAST_DARKNESS)
        for most in (_GREY, _NEARLY_GREY)
    )
    green, not_pink = within(_GREEN + _GLUE), within(_NOT_PINK)
    grey &= not_pink | (chroma < _NUCLEI_CHROMA)
    return (
        _around_cores(green, green, 0)
        | _around_cores(within(_BLUE), within(_DEEP_BLUE), _CORE_SHARE)
        | _around_cores(grey | (nearly_grey & not_pink), grey, 0.5)
        | _red_strokes(within(_RED), hue, saturation)
    )


class _Parts:
    """The connected parts of a mask, numbered from 1."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = cv2.medianBlur(mask, 3)
        self._count, labels = cv2.connectedComponents(self.mask)
        self._places = np.flatnonzero(self.mask.view(bool))
        self._labels = labels.ravel()[self._places].astype(np.intp)
        self.areas = np.bincount(self._labels, minlength=self._count)

    def at(self, image: np.ndarray) -> np.ndarray:
        return image.ravel()[self._places]

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels, values, self._count) / np.maximum(self.areas, 1)

    def widths(self) -> np.ndarray:
        largest = np.zeros(self._count, np.float32)
        np.maximum.at(largest, self._labels, self.at(cv2.distanceTransform(self.mask, cv2.DIST_L2, 3)))
        return 2 * largest

    def only(self, chosen: np.ndarray) -> np.ndarray:
        mask = np.zeros_like(self.mask)
        mask.ravel()[self._places] = (chosen & (self.areas >= _LEAST_PIXELS))[self._labels]
        return mask


def _around_cores(mask: np.ndarray, cores: np.ndarray, share: float) -> np.ndarray:
    """A stroke thins out into colours that would prove nothing by themselves."""
    if cv2.countNonZero(cores) < max(share, 0.25) * _LEAST_PIXELS:
        return np.zeros_like(mask)
    parts = _Parts(mask)
    return parts.only(parts.mean(parts.at(cores)) > share)


def _red_strokes(red: np.ndarray, hue: np.ndarray, saturation: np.ndarray) -> np.ndarray:
    """The parts that are deep enough, and long and thin, as a clot is not."""
    if cv2.countNonZero(red & (saturation > _DEEP_RED)) < _LEAST_PIXELS:
        return np.zeros_like(red)
    parts = _Parts(red)
    is_stroke = parts.areas > _STROKE_LENGTH * parts.widths() ** 2
    deep, pale = (parts.mean(parts.at(saturation) > least) > _CORE_SHARE for least in (_DEEP_RED, _PALE_RED))
    hues = (parts.at(hue) + 90.0) % 180  # so that red is not split at 0
    is_even = parts.mean(hues**2) - parts.mean(hues) ** 2 < _ONE_PEN_HUES**2
    strokes = parts.only(is_stroke & deep)
    # Where a pen has left one deep stroke, paler ones of a single hue are its too.
    return strokes | parts.only(is_stroke & pale & is_even) if strokes.any() else strokes
