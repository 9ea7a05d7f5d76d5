"""Which stained pixels have the colour of a pen or of a coverslip's edge."""

import cv2
import numpy as np

# Each colour's bands, as ranges of hue and of saturation. OpenCV's hue is half the degrees.
_BANDS = {
    "green or glue": [((35, 99), (0, 255)), ((10, 35), (0, 30))],
    # Haematoxylin is more violet than this, or far paler.
    "deep blue": [((100, 114), (110, 255)), ((100, 121), (190, 255))],
    "blue": [((95, 121), (0, 255))],
    "red": [((169, 180), (0, 255)), ((0, 4), (0, 255))],
    "not pink": [((0, 121), (0, 255))],
}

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
    hue, saturation, value = cv2.split(hsv)
    colours = _in_bands(hue, saturation, stained)
    chroma = cv2.multiply(saturation, value, scale=1 / 255)
    darkness = cv2.add(255 - value, chroma)  # of the darkest colour
    grey, nearly_grey = (
        stained & (chroma < cv2.convertScaleAbs(darkness, alpha=most)) & (darkness > _LEAST_DARKNESS)
        for most in (_GREY, _NEARLY_GREY)
    )
    green, not_pink = colours["green or glue"], colours["not pink"]
    grey &= not_pink | (chroma < _NUCLEI_CHROMA)
    return (
        _around_cores(green, green, 0)
        | _around_cores(colours["blue"], colours["deep blue"], _CORE_SHARE)
        | _around_cores(grey | (nearly_grey & not_pink), grey, 0.5)
        | _red_strokes(colours["red"], hue, saturation)
    )


def _in_bands(hue: np.ndarray, saturation: np.ndarray, stained: np.ndarray) -> dict[str, np.ndarray]:
    """Each of the eight bands has a bit, so that two look-ups test them all."""
    tables, bits = np.zeros((2, 256), np.uint8), dict.fromkeys(_BANDS, 0)
    for number, (name, band) in enumerate((name, band) for name, bands in _BANDS.items() for band in bands):
        bits[name] |= 1 << number
        for table, (low, high) in zip(tables, band, strict=True):
            table[low : high + 1] |= 1 << number
    found: np.ndarray = cv2.bitwise_and(cv2.LUT(hue, tables[0]), cv2.LUT(saturation, tables[1]))
    return {name: np.logical_and(np.bitwise_and(found, own), stained).view(np.uint8) for name, own in bits.items()}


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
