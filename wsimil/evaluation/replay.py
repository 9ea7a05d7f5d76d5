"""Running a saved model again, where its stored tile scores do not tell what it would say of part of a bag."""

from collections.abc import Sequence

import numpy as np
import torch

from wsimil.devices import choose_device, needing_memory, within_granted_cores
from wsimil.errors import require
from wsimil.settings import Recipe
from wsimil.store.features import read_features, read_features_header
from wsimil.store.predictions import SlidePrediction, TileScores
from wsimil.store.runs import FinishedFold
from wsimil.store.work import Work, slide_file
from wsimil.training.inference import Predictor
from wsimil.training.removal import verdicts_after_removal
from wsimil.training.saved import load_model


class Replay:
    def __init__(self, fold: FinishedFold, work: Work, device: str) -> None:
        self._device, self._fold = choose_device(device), fold
        self._predictor = Predictor(load_model(fold.folder.model).to(self._device), Recipe(**fold.origin.recipe))
        self._folder = work.features(fold.origin.feature_set["encoder"])

    def __call__(
        self, slides: Sequence[SlidePrediction], tiles: TileScores, orders: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        features = np.concatenate([self._features(s) for s in slides]) if tiles.features is None else tiles.features
        with needing_memory(self._device), within_granted_cores():
            steps = verdicts_after_removal(self._predictor, torch.from_numpy(features).to(self._device).float(), orders)
        return steps.logits, steps.probabilities

    def _features(self, slide: SlidePrediction) -> np.ndarray:
        path = slide_file(self._folder, slide.slide_id)
        require(
            path.is_file() and read_features_header(path).fingerprint == slide.input_fingerprint,
            f"The removal curves of {self._fold.folder.path} need the features that it was tested on, and {path} is "
            "missing or has changed. Bring it back, or run `wsimil train` again.",
        )
        return read_features(path)
