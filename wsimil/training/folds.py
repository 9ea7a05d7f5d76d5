"""Training one fold and writing its model and held-out predictions."""

import json
import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from wsimil.cohort.bags import Bag, whole_bags
from wsimil.cohort.splits import Fold
from wsimil.devices import needing_memory
from wsimil.metrics.classification import best_threshold, predicted_class
from wsimil.models.base import MILModel
from wsimil.models.registry import build_model
from wsimil.settings import Recipe
from wsimil.store.features import FeaturesHeader
from wsimil.store.fingerprint import fingerprint
from wsimil.store.models import ModelOrigin, ModelOutcome, features_fingerprint, write_model
from wsimil.store.predictions import SlidePrediction, TileScores, write_predictions
from wsimil.store.work import FoldFolder
from wsimil.training.checkpoint import Checkpoint
from wsimil.training.fit import Fitter
from wsimil.training.inference import Predictor
from wsimil.training.sources import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FoldTrainer:
    source: Source
    recipe: Recipe
    classes: list[str]
    positive: int
    positive_is_guess: bool
    case_options: dict[str, str | None]

    def origin(self, fold: Fold) -> ModelOrigin:
        members = sorted((member for _, member in fold.placed()), key=lambda member: member.slide_id)
        return ModelOrigin(
            asdict(self.recipe),
            self.source.description,
            self.classes,
            self.positive,
            labels_fingerprint=fingerprint(*map(repr, members)),
            split_fingerprint=fingerprint(*(f"{side} {member.slide_id}" for side, member in fold.placed())),
            features_fingerprint=features_fingerprint(self.source.headers, (member.slide_id for member in members)),
        )

    def train(self, fold: Fold, folder: FoldFolder) -> None:
        with needing_memory(self.source.device, "Or train on smaller bags, with --bag-size."):
            self._train(fold, folder)

    def _train(self, fold: Fold, folder: FoldFolder) -> None:
        title, source, origin = folder.title, self.source.fresh(), self.origin(fold)
        train, val, test = (whole_bags(side, self.recipe.patient_bags) for side in (fold.train, fold.val, fold.test))
        fitter, width = Fitter(source, train, val, self.recipe), source.description["width"]
        # Each fold has its own seed, so a resumed run equals an undisturbed one. The caller's generator is untouched.
        seed = np.random.SeedSequence([self.recipe.seed, fold.repeat, fold.number]).generate_state(1)[0]
        with torch.random.fork_rng([source.device] if source.device.type == "cuda" else []):
            torch.manual_seed(int(seed))
            model = build_model(self.recipe, width, len(self.classes)).to(source.device)
            history = fitter.fit_in_stages(
                model, title, lambda stage: Checkpoint(folder.checkpoint(stage), fingerprint(repr(origin)))
            )

        threshold, predictor = self._threshold(model, fitter), Predictor(model, self.recipe)
        weights, encoder_weights = _weights(model), _weights(source.encoder)
        identity = fingerprint(repr(origin), *weights.values(), *encoder_weights.values())
        best = history.best_epoch
        blank = predictor.verdict(predictor.bag_logits(predictor.embed(torch.zeros(1, width, device=source.device))))
        counts = [source.slide_count(slide_id) for bag in test for slide_id in bag.slide_ids]
        predictions = self._predict(predictor, source, test, threshold)
        write_predictions(folder.predictions, identity, blank.logits, counts, predictions)
        outcome = ModelOutcome(
            threshold, best, self.positive_is_guess, str(source.device), identity, *self._about(fold)
        )
        write_model(folder.model, origin, outcome, weights, encoder_weights, asdict(history))
        val_auc = "undefined" if math.isnan(history.val_auc[best]) else f"{100 * history.val_auc[best]:.1f}"
        log.info("%s: kept epoch %d of %d, validation AUC %s", title, best + 1, len(history.val_auc), val_auc)

    def _threshold(self, model: MILModel, fitter: Fitter) -> float:
        if len(self.classes) > 2:
            return math.nan
        if self.recipe.vote:
            return 0.5  # the majority
        is_positive = np.array([bag.label == self.positive for bag in fitter.val])
        return best_threshold(is_positive, fitter.validate(model)[0][:, self.positive])

    @torch.no_grad()
    def _predict(
        self, predictor: Predictor, source: Source, bags: Sequence[Bag], threshold: float
    ) -> Iterator[tuple[SlidePrediction, TileScores]]:
        for bag in bags:
            features = source.features(bag)
            verdict, scores = predictor.explain(features)
            if self.recipe.finetune:  # kept, so that evaluation needs no slides
                scores["features"] = features.cpu().numpy()
            predicted, start = predicted_class(verdict.probabilities, self.positive, threshold), 0
            for slide_id in bag.slide_ids:
                header, coords = source.headers[slide_id], source.coords(slide_id)
                count = source.slide_count(slide_id)
                own = {name: values[start : start + count] for name, values in scores.items()}
                start += count
                is_imported = isinstance(header, FeaturesHeader) and header.origin.is_imported
                made_from = header.fingerprint, "" if is_imported else header.origin.slide_fingerprint
                yield (
                    SlidePrediction(
                        *(slide_id, bag.name, bag.case_id, bag.label, predicted, verdict.logits, verdict.probabilities),
                        **SlidePrediction.placed(header.geometry, count, *made_from),
                    ),
                    TileScores(np.full((count, 2), -1) if coords is None else coords, **own),
                )

    def _about(self, fold: Fold) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
        """The last three fields of `ModelOutcome`."""
        counts = {
            side: {
                "patients": len({member.case_id for member in members}),
                "slides": np.bincount([member.label for member in members], minlength=len(self.classes)).tolist(),
            }
            for side, members in (("train", fold.train), ("val", fold.val), ("test", fold.test))
        }
        origins = {member.slide_id: self.source.headers[member.slide_id].origin for _, member in fold.placed()}
        # A slide that was tiled again under its own settings should not decide for new ones.
        commonest, _ = Counter(json.dumps(origin.settings) for origin in origins.values()).most_common(1)[0]
        marks = {slide_id: origin.slide_fingerprint for slide_id, origin in origins.items()}
        return counts, json.loads(commonest) | self.case_options, marks


def _weights(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: values.cpu().numpy() for name, values in module.state_dict().items()}
