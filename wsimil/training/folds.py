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
from wsimil.cohort.members import Member
from wsimil.cohort.splits import Fold
from wsimil.devices import needing_memory, within_granted_cores
from wsimil.metrics.classification import best_threshold, predicted_class
from wsimil.models.base import MILModel
from wsimil.models.registry import build_model
from wsimil.settings import Recipe
from wsimil.store.features import FeaturesHeader
from wsimil.store.fingerprint import fingerprint
from wsimil.store.models import ModelOrigin, ModelOutcome, features_fingerprint, write_model
from wsimil.store.predictions import SlidePrediction, TileScores, write_predictions
from wsimil.store.runs import forget_checkpoints
from wsimil.store.work import FoldFolder
from wsimil.training.checkpoint import Checkpoint
from wsimil.training.fit import Fitter
from wsimil.training.inference import Predictor
from wsimil.training.parallel import Load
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
        with needing_memory(self.source.device, "Or train on smaller bags, with --bag-size."), within_granted_cores():
            self._train(fold, folder)
        forget_checkpoints(folder)

    def load(self, fold: Fold) -> Load:
        recipe = self.recipe
        counts = [sum(self.source.headers[key].count for key in bag.slide_ids) for bag in self._bags(fold.train)]
        largest = recipe.bag_size * recipe.batch_size if recipe.bag_size else max(counts)
        return Load(recipe.epochs * len(counts), recipe.epochs * sum(counts), 0 if recipe.finetune else largest)

    def _bags(self, members: Sequence[Member]) -> list[Bag]:
        return whole_bags(members, self.recipe.patient_bags)

    def _train(self, fold: Fold, folder: FoldFolder) -> None:
        title, source, origin = folder.title, self.source.fresh(), self.origin(fold)
        train, val, test = map(self._bags, (fold.train, fold.val, fold.test))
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
            threshold,
            best_epoch=best,
            positive_is_guess=self.positive_is_guess,
            device=str(source.device),
            fingerprint=identity,
            counts=self._counts(fold),
            inputs=self._inputs(fold),
            slide_fingerprints={
                m.slide_id: source.headers[m.slide_id].origin.slide_fingerprint for _, m in fold.placed()
            },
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
                slide_fingerprint = "" if is_imported else header.origin.slide_fingerprint
                placed = SlidePrediction.placed(header.geometry, count, header.fingerprint, slide_fingerprint)
                prediction = SlidePrediction(
                    slide_id,
                    bag.name,
                    bag.case_id,
                    bag.label,
                    predicted,
                    verdict.logits,
                    verdict.probabilities,
                    **placed,
                )
                yield prediction, TileScores(np.full((count, 2), -1) if coords is None else coords, **own)

    def _counts(self, fold: Fold) -> dict[str, Any]:
        return {
            side: {
                "patients": len({member.case_id for member in members}),
                "slides": np.bincount([member.label for member in members], minlength=len(self.classes)).tolist(),
            }
            for side, members in (("train", fold.train), ("val", fold.val), ("test", fold.test))
        }

    def _inputs(self, fold: Fold) -> dict[str, Any]:
        origins = (self.source.headers[member.slide_id].origin for _, member in fold.placed())
        # A slide that was tiled again under its own settings should not decide for new ones.
        commonest, _ = Counter(json.dumps(origin.settings) for origin in origins).most_common(1)[0]
        return json.loads(commonest) | self.case_options


def _weights(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: values.cpu().numpy() for name, values in module.state_dict().items()}
