"""A slide's tile scores with all that is needed to draw them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from wsimil.classes import class_number
from wsimil.errors import listing, require, require_choice
from wsimil.evaluation.scores import SCORES, scores_of, tile_score
from wsimil.store.predictions import SlidePrediction, TileScores
from wsimil.store.runs import FinishedFold
from wsimil.visuals.colours import Scale

UNPLACED = (
    "imported without coordinates or a tile size, which a heatmap needs. "
    "Import the .h5 files, with --patches or --tile-side, and train again."
)


@dataclass(frozen=True)
class ScoredSlide:
    slide: SlidePrediction
    coords: np.ndarray
    values: np.ndarray
    scale: Scale
    class_name: str  # empty where the score is the same for every class
    verdict: str
    tumour: shapely.Geometry | None = None

    @property
    def side(self) -> int:
        return int(self.slide.patch_size_level0)

    @property
    def title(self) -> str:
        return f"{self.scale.score} for {self.class_name}" if self.class_name else self.scale.score


class RunScores:
    """A slide that several models tested is shown as the first of them saw it."""

    def __init__(self, name: str, folds: Sequence[FinishedFold]) -> None:
        self.name, self.classes, self.positive = name, folds[0].origin.classes, folds[0].origin.positive
        self.scores = scores_of(folds[0])[::-1]  # the default first
        self.tested = {slide.slide_id: (fold, slide) for fold in folds[::-1] for slide in fold.predictions.slides}
        self._scales: dict[tuple[object, str, int], Scale] = {}

    def chosen(self, score: str | None, class_name: str | None) -> tuple[str, int | None]:
        """With over two classes and none named, each slide is shown for the class that it was given."""
        require_choice("--score", score or SCORES[0], SCORES)
        require(score in (None, *self.scores), f"{self.name} has no {score}. Choose --score {listing(self.scores)}.")
        if class_name is None:
            return score or self.scores[0], self.positive if len(self.classes) == 2 else None
        return score or self.scores[0], class_number(self.classes, class_name, "--class")

    def of(self, slide_id: str, score: str, target: int | None) -> ScoredSlide:
        require(slide_id in self.tested, f"{self.name} never tested {slide_id}. Use `wsimil predict` for its heatmap.")
        fold, slide = self.tested[slide_id]
        (tiles,) = fold.tile_scores([slide])
        return self.by_model(fold, slide, tiles, score, target)

    def by_model(
        self, fold: FinishedFold, slide: SlidePrediction, tiles: TileScores, score: str, target: int | None
    ) -> ScoredSlide:
        require(slide.patch_size_level0 > 0, f"It was {UNPLACED}")
        target = slide.predicted if target is None else target
        key = fold.folder, score, target
        if key not in self._scales:
            self._scales[key] = Scale.shared(fold, score, target)
        label = f"Labelled {self.classes[slide.label]}; predicted" if slide.label >= 0 else "Predicted"
        verdict = (
            f"{label} {self.classes[slide.predicted]}, with p({self.classes[target]}) = "
            f"{slide.probabilities[target]:.3f}. Tile scores by {fold.folder.title}."
        )
        class_name = self.classes[target] if getattr(tiles, score).shape[1] > 1 else ""
        values = tile_score(tiles, score, target, across_slides=True)
        return ScoredSlide(slide, tiles.coords, values, self._scales[key], class_name, verdict)
