"""Training one fold and writing its model and held-out predictions."""

import logging
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from wsimil.cohort.bags import Bags
from wsimil.cohort.splits import Fold
from wsimil.metrics.arrays import softmax
from wsimil.metrics.classification import best_threshold, predicted_class
from wsimil.metrics.contribution import contribution
from wsimil.models.base import AttentionMIL
from wsimil.models.registry import build_model
from wsimil.progress import progress
from wsimil.settings import Recipe
from wsimil.store.fingerprint import fingerprint
from wsimil.store.models import ModelOrigin, ModelOutcome, write_model
from wsimil.store.predictions import SlidePrediction, TileScores, write_predictions
from wsimil.store.work import FoldFolder
from wsimil.training.fit import History, fit, slide_logits

log = logging.getLogger(__name__)

_TILES_AT_ONCE = 512


@dataclass(frozen=True)
class FoldTrainer:
    bags: Bags
    recipe: Recipe
    classes: list[str]
    positive: int
    positive_is_guess: bool
    device: torch.device

    def origin(self, fold: Fold) -> ModelOrigin:
        members = sorted((member for _, member in fold.placed()), key=lambda member: member.slide_id)
        return ModelOrigin(
            asdict(self.recipe),
            self.bags.feature_set,
            self.classes,
            self.positive,
            labels_fingerprint=fingerprint(*map(repr, members)),
            split_fingerprint=fingerprint(*(f"{side} {member.slide_id}" for side, member in fold.placed())),
            features_fingerprint=fingerprint(*(self.bags.headers[member.slide_id].fingerprint for member in members)),
        )

    def train(self, fold: Fold, folder: FoldFolder) -> None:
        title, width = f"repeat {fold.repeat}, fold {fold.number}", self.bags.feature_set["width"]
        model, history = self._fit(fold, title, width)
        threshold = self._threshold(model, fold)
        weights = {name: values.cpu().numpy() for name, values in model.state_dict().items()}
        origin, best = self.origin(fold), history.best_epoch
        identity = fingerprint(repr(origin), *weights.values())
        outcome = ModelOutcome(threshold, best, self.positive_is_guess, str(self.device), identity)
        with torch.no_grad():
            # Any number of equal tiles pools to the same as one.
            blank_logits = model(torch.zeros(1, width, device=self.device)).logits.cpu().numpy()
            counts = [self.bags.headers[member.slide_id].count for member in fold.test]
            write_predictions(folder.predictions, identity, blank_logits, counts, self._predict(model, fold, threshold))
        write_model(folder.model, origin, outcome, weights, asdict(history))
        val_auc = "undefined" if math.isnan(history.val_auc[best]) else f"{100 * history.val_auc[best]:.1f}"
        log.info("%s: kept epoch %d of %d, validation AUC %s", title, best + 1, len(history.val_auc), val_auc)

    def _fit(self, fold: Fold, title: str, width: int) -> tuple[AttentionMIL, History]:
        # Each fold has its own seed, so a resumed run equals an undisturbed one. The caller's generator is untouched.
        seed = np.random.SeedSequence([self.recipe.seed, fold.repeat, fold.number]).generate_state(1)[0]
        gpus = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus), progress(title, self.recipe.epochs, "epochs") as advance:
            torch.manual_seed(int(seed))
            model = build_model(self.recipe, width, len(self.classes)).to(self.device)
            return model, fit(model, self._load, fold.train, fold.val, self.recipe, advance)

    def _load(self, slide_id: str) -> Tensor:
        return torch.from_numpy(self.bags.features(slide_id)).to(self.device).float()

    def _threshold(self, model: AttentionMIL, fold: Fold) -> float:
        if len(self.classes) > 2:
            return math.nan
        probabilities = softmax(slide_logits(model, self._load, fold.val).numpy())[:, self.positive]
        return best_threshold(np.array([member.label == self.positive for member in fold.val]), probabilities)

    def _predict(
        self, model: AttentionMIL, fold: Fold, threshold: float
    ) -> Iterator[tuple[SlidePrediction, TileScores]]:
        for member in fold.test:
            attention, tile_logits = _score_tiles(model, self._load(member.slide_id))
            logits = softmax(attention) @ tile_logits  # the head is linear, so it may come before the pooling
            probabilities = softmax(logits)
            evidence = [contribution(attention, tile_logits, logits, target) for target in range(len(logits))]
            predicted = predicted_class(probabilities, self.positive, threshold)
            side = self.bags.headers[member.slide_id].geometry.patch_size_level0
            yield (
                SlidePrediction(member.slide_id, member.case_id, member.label, predicted, logits, probabilities, side),
                TileScores(self.bags.coords(member.slide_id), attention, tile_logits, np.column_stack(evidence)),
            )


def _score_tiles(model: AttentionMIL, bag: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Attention (N,) and the head's logits (N, C) for each tile."""
    attention, tile_logits = [], []
    for part in bag.split(_TILES_AT_ONCE):  # so that the embeddings stay in cache, however large the bag
        embeddings = model.embed(part)
        attention.append(model.score(embeddings))
        tile_logits.append(model.predict(embeddings))
    return torch.cat(attention).cpu().numpy(), torch.cat(tile_logits).cpu().numpy()
