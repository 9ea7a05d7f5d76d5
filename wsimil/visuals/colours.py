"""Colour scales. Blue against orange is told apart with every kind of colour vision, and what is near 0 is clear."""

from dataclasses import dataclass

import numpy as np

from wsimil.evaluation.scores import tile_score
from wsimil.store.runs import FinishedFold

FOR, AGAINST, ATTENDED = (217, 85, 0), (0, 100, 190), (95, 30, 160)
BARE_TILE = (228, 228, 228)
# Okabe and Ito's.
LINE_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
ORDER_COLOURS = {"attention": LINE_COLOURS[0], "contribution": LINE_COLOURS[1], "random": "#666666"}

_SHADES = 255  # odd, so that one is exactly 0
_MOST_OPAQUE = 0.9


@dataclass(frozen=True)
class Scale:
    score: str
    low: float
    high: float

    @classmethod
    def shared(cls, fold: FinishedFold, score: str, target: int) -> Scale:
        """One for all of a model's slides, set by the strongest tiles of its test slides."""
        every = fold.tile_scores(fold.predictions.slides)
        by_slide = (tile_score(tiles, score, target, across_slides=True) for tiles in every)
        least, middle, most = np.array([(values.min(), np.median(values), values.max()) for values in by_slide]).T
        # Not the very strongest, lest one odd tile fade every picture.
        if score == "contribution":
            high = max(float(np.percentile(np.maximum(most, -least), 90)), 1e-6)
            return cls(score, -high, high)
        low = float(np.median(middle))
        return cls(score, low, max(float(np.percentile(most, 90)), low + 1e-6))

    @property
    def is_signed(self) -> bool:
        return self.score == "contribution"

    @property
    def palette(self) -> np.ndarray:
        """uint8 RGBA for each shade, from `low` to `high`."""
        strength = np.linspace(-1 if self.is_signed else 0, 1, _SHADES)
        colours = np.where(strength[:, None] < 0, AGAINST, FOR if self.is_signed else ATTENDED)
        return np.column_stack([colours, np.rint(255 * _MOST_OPAQUE * np.abs(strength))]).astype(np.uint8)

    def shades(self, values: np.ndarray) -> np.ndarray:
        return np.rint(np.clip((values - self.low) / (self.high - self.low), 0, 1) * (_SHADES - 1)).astype(np.uint8)

    def ends(self, class_name: str) -> tuple[str, str]:
        if self.is_signed:
            return f"{self.low:.3g} against {class_name}", f"for {class_name} +{self.high:.3g}"
        return f"{self.low:.3g} or less", f"attention {self.high:.3g}"


def over(background: np.ndarray | tuple[int, int, int], rgba: np.ndarray) -> np.ndarray:
    alpha = rgba[..., 3:].astype(np.uint16)
    return ((rgba[..., :3] * alpha + np.asarray(background, np.uint8) * (255 - alpha) + 127) // 255).astype(np.uint8)
