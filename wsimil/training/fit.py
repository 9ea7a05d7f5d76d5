"""The one fit loop."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from wsimil.cohort.bags import Bag
from wsimil.errors import require
from wsimil.metrics.classification import auc, log_loss
from wsimil.models.base import MILModel
from wsimil.models.layers import centre_inputs
from wsimil.progress import progress
from wsimil.resources import reusing_memory
from wsimil.settings import Recipe
from wsimil.training.batches import Epoch
from wsimil.training.inference import Predictor
from wsimil.training.sources import Source


@dataclass
class History:
    """One value per epoch."""

    train_loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_auc: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The highest validation AUC, then the lowest loss, then the earliest. Without an AUC the loss decides."""
        return int(np.lexsort((np.array(self.val_loss), -np.nan_to_num(self.val_auc)))[0])


@dataclass(frozen=True)
class Fitter:
    """Chance comes from torch's generator."""

    source: Source
    train: Sequence[Bag]
    val: Sequence[Bag]
    recipe: Recipe

    def fit_in_stages(self, model: MILModel, title: str) -> History:
        """The history is that of the last stage."""
        first = model.first_stage()
        if self.recipe.centre:
            with torch.no_grad():
                mean = sum(self.source.features(bag).mean(0) for bag in self.train) / torch.tensor(len(self.train))
            centre_inputs(nn.ModuleList(filter(None, (first, model))), mean)
        if first:
            self.fit(first.to(self.source.device), f"{title}, first stage")
            with torch.no_grad():
                as_seen = Predictor(first, self.recipe).dealt
                model.continue_from(first, (as_seen(self.source.features(bag)) for bag in self.train))
        return self.fit(model, title)

    def fit(self, model: MILModel, title: str) -> History:
        """Leaves the model at its best epoch, in evaluation mode."""
        recipe, trained = self.recipe, nn.ModuleList([model, self.source.encoder])
        encoder = {"params": self.source.encoder.parameters(), "lr": recipe.lr * recipe.encoder_lr_factor}
        groups: list[dict[str, Any]] = [{"params": model.parameters()}, encoder]
        optimiser = torch.optim.Adam(groups, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
        labels = np.array([bag.label for bag in self.val])
        history, best_weights = History(), trained.state_dict()

        with progress(title, recipe.epochs, "epochs") as advance, reusing_memory():
            for epoch in range(recipe.epochs):
                history.train_loss.append(self._train_epoch(model, optimiser, epoch))
                schedule.step()
                probabilities, loss = self.validate(model)
                history.val_loss.append(loss)
                require(
                    math.isfinite(history.train_loss[-1] + loss),
                    f"The loss is not finite in epoch {epoch + 1}. Lower --lr, or check the features for NaN.",
                )
                history.val_auc.append(auc(labels, probabilities, np.ones((1, len(labels)))).item())
                advance(1)
                if history.best_epoch == epoch:
                    best_weights = copy.deepcopy(trained.state_dict())
                elif epoch - history.best_epoch >= recipe.patience:
                    break
        trained.load_state_dict(best_weights)
        return history

    @torch.no_grad()
    def validate(self, model: MILModel) -> tuple[np.ndarray, float]:
        """The validation bags' probabilities, (bags, C), and their mean loss."""
        predictor, probabilities, loss = Predictor(model.eval(), self.recipe), [], 0.0
        for bag in self.val:
            bag_logits = predictor.bag_logits(predictor.embed(self.source.features(bag)))
            # As numbers: a small array kept per bag pins the heap between the large ones, and memory grows.
            probabilities.append(predictor.verdict(bag_logits).probabilities.tolist())
            loss += log_loss(bag_logits, bag.label)
        return np.array(probabilities), loss / len(self.val)

    def _train_epoch(self, model: MILModel, optimiser: torch.optim.Optimizer, epoch: int) -> float:
        model.train()
        steps = Epoch(self.train, self.source, self.recipe)
        total = torch.zeros((), device=self.source.device)  # on the device, so that a GPU is not waited for
        for step, passes in enumerate(steps, 1):
            optimiser.zero_grad()
            for bags, labels, part in passes:
                loss = model.loss(bags, labels) * part
                loss.backward()
                total += loss.detach()
            optimiser.step()
            model.after_step((epoch + step / len(steps)) / self.recipe.epochs)
        return total.item() / len(steps)
