"""The one fit loop."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
from wsimil.training.checkpoint import Checkpoint
from wsimil.training.fit_state import FitState, History
from wsimil.training.inference import Predictor
from wsimil.training.sources import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitter:
    """Chance comes from torch's generator."""

    source: Source
    train: Sequence[Bag]
    val: Sequence[Bag]
    recipe: Recipe

    def fit_in_stages(self, model: MILModel, title: str, checkpoint_of: Callable[[str], Checkpoint]) -> History:
        """The history is that of the last stage."""
        first = model.first_stage()
        if self.recipe.centre:
            with torch.no_grad():
                mean = sum(self.source.features(bag).mean(0) for bag in self.train) / torch.tensor(len(self.train))
            centre_inputs(nn.ModuleList(filter(None, (first, model))), mean)
        if first:
            self.fit(first.to(self.source.device), f"{title}, first stage", checkpoint_of("first"), save_end=True)
            with torch.no_grad():
                as_seen = Predictor(first, self.recipe).dealt
                model.continue_from(first, (as_seen(self.source.features(bag)) for bag in self.train))
        return self.fit(model, title, checkpoint_of("last"), teacher=first)

    def fit(
        self,
        model: MILModel,
        title: str,
        checkpoint: Checkpoint,
        teacher: MILModel | None = None,
        save_end: bool = False,
    ) -> History:
        """Leaves the model at its best epoch, in evaluation mode."""
        recipe, labels = self.recipe, np.array([bag.label for bag in self.val])
        state = FitState(model, self.source.encoder, teacher, recipe, self.source.device)
        if saved := checkpoint.load():
            state.restore(saved)
            log.info("%s: going on after epoch %d.", title, state.epochs_done)
        history = state.history

        with progress(title, recipe.epochs, "epochs") as advance, reusing_memory():
            advance(state.epochs_done)
            while not state.is_finished:
                history.train_loss.append(self._train_epoch(model, state.optimiser, state.epochs_done))
                probabilities, loss = self.validate(model)
                history.val_loss.append(loss)
                require(
                    math.isfinite(history.train_loss[-1] + loss),
                    f"The loss is not finite in epoch {state.epochs_done}. Lower --lr, or check the features for NaN.",
                )
                history.val_auc.append(auc(labels, probabilities, np.ones((1, len(labels)))).item())
                state.end_epoch()
                advance(1)
                if checkpoint.is_due or (save_end and state.is_finished):
                    checkpoint.save(state.saved())
        state.go_back_to_best()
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
