"""Asking a run's models about one bag at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from wsimil.devices import needing_memory
from wsimil.errors import require
from wsimil.metrics.classification import predicted_class
from wsimil.prediction.inputs import NewSlide
from wsimil.prediction.patients import KnownPatients
from wsimil.progress import Advance
from wsimil.settings import Recipe
from wsimil.store.predictions import SlidePrediction, TileScores
from wsimil.store.runs import FinishedFold
from wsimil.store.work import Work
from wsimil.training.inference import Predictor
from wsimil.training.saved import load_model
from wsimil.visuals.heatmaps import write_heatmap
from wsimil.visuals.scored import RunScores
from wsimil.visuals.slide_finder import SlideFinder


@dataclass
class Judge:
    folds: Sequence[FinishedFold]
    patients: KnownPatients
    device: torch.device
    out: Work
    scores: RunScores
    shown: tuple[str, int | None] | None  # the heatmaps' score and class
    rows: list[list[object]] = field(default_factory=list)

    def __post_init__(self) -> None:
        recipe, self._finder = Recipe(**self.folds[0].origin.recipe), SlideFinder(self.out)
        self._predictors = {f.folder: Predictor(load_model(f.folder.model).to(self.device), recipe) for f in self.folds}

    def predict(self, bag: dict[str, NewSlide], _: Advance) -> int:
        """Add the bag's row and draw its slides. Returns its number of tiles."""
        folds, is_seen = self.patients.models({slide_id: slide.fingerprint for slide_id, slide in bag.items()})
        with needing_memory(self.device):
            probabilities, by_tile, counts = self._ask(folds, bag)
        require(bool(np.isfinite(probabilities).all()), "Its features give no finite probability. Extract them again.")
        threshold = float(np.mean([fold.outcome.threshold for fold in folds]))
        called = predicted_class(probabilities, self.scores.positive, threshold)
        row = [";".join(bag), self.scores.classes[called], *probabilities.tolist(), len(folds), str(is_seen).lower()]
        self.rows.append(row)

        for (slide_id, slide), (start, stop) in zip(bag.items(), pairwise(np.cumsum([0, *counts])), strict=True):
            if self.shown and slide.geometry.patch_size_level0 and (coords := slide.coords()) is not None:
                unlabelled = _unlabelled(slide_id, slide, stop - start, called, probabilities)
                tiles = TileScores(coords, **{name: values[start:stop] for name, values in by_tile.items()})
                scored = self.scores.by_model(folds[0], unlabelled, tiles, *self.shown)
                with self._finder.opened(unlabelled) as opened:
                    write_heatmap(self.out.root / "heatmaps", scored, opened)
        return sum(counts)

    @torch.no_grad()
    def _ask(
        self, folds: Sequence[FinishedFold], bag: dict[str, NewSlide]
    ) -> tuple[np.ndarray, dict[str, np.ndarray], list[int]]:
        """The models' mean probabilities, the first one's tile scores, and each slide's number of tiles."""

        def parts_for(fold: FinishedFold) -> list[Tensor]:
            return [slide.features(fold).to(self.device).float() for slide in bag.values()]

        parts = parts_for(folds[0])
        verdict, by_tile = self._predictors[folds[0].folder].explain(torch.cat(parts))
        by_model = [verdict.probabilities]
        for fold in folds[1:]:
            predictor = self._predictors[fold.folder]
            features = torch.cat(parts_for(fold) if predictor.recipe.finetune else parts)
            by_model.append(predictor.verdict(predictor.bag_logits(predictor.embed(features))).probabilities)
        return np.mean(by_model, 0), by_tile, list(map(len, parts))


def _unlabelled(slide_id: str, slide: NewSlide, tiles: int, called: int, probabilities: np.ndarray) -> SlidePrediction:
    """As much of a test slide's record as a heatmap needs."""
    slide_fingerprint = "" if slide.is_imported else slide.fingerprint
    return SlidePrediction(
        slide_id,
        bag_id="",
        case_id="",
        label=-1,
        predicted=called,
        logits=np.empty(0),
        probabilities=probabilities,
        **SlidePrediction.placed(slide.geometry, tiles, input_fingerprint="", slide_fingerprint=slide_fingerprint),
    )
