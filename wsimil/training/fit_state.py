"""All that a fit carries from one epoch to the next."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wsimil.models.base import MILModel
from wsimil.settings import Recipe
from wsimil.training.checkpoint import State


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


class FitState:
    def __init__(
        self, model: MILModel, encoder: nn.Module, teacher: nn.Module | None, recipe: Recipe, device: torch.device
    ) -> None:
        self._model, self._recipe, self._device = model, recipe, device
        self._trained, self._teacher = nn.ModuleList([model, encoder]), teacher or nn.Identity()
        slower = {"params": encoder.parameters(), "lr": recipe.lr * recipe.encoder_lr_factor}
        groups: list[dict[str, Any]] = [{"params": model.parameters()}, slower]
        self.optimiser = torch.optim.Adam(groups, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
        self._schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, recipe.epochs)
        self.history, self._best_weights = History(), self._trained.state_dict()

    @property
    def epochs_done(self) -> int:
        return len(self.history.train_loss)

    @property
    def is_finished(self) -> bool:
        done = self.epochs_done
        return done >= self._recipe.epochs or (done > 0 and done - 1 - self.history.best_epoch >= self._recipe.patience)

    def end_epoch(self) -> None:
        self._schedule.step()
        if self.history.best_epoch == self.epochs_done - 1:
            self._best_weights = copy.deepcopy(self._trained.state_dict())

    def go_back_to_best(self) -> None:
        self._trained.load_state_dict(self._best_weights)
        self._model.eval()

    def saved(self) -> State:
        by_weight = self.optimiser.state_dict()["state"]
        on_gpu = {"cuda": torch.cuda.get_rng_state(self._device)} if self._device.type == "cuda" else {}
        return {
            "weights": self._trained.state_dict(),
            "best_weights": self._best_weights,
            "teacher": self._teacher.state_dict(),
            "optimiser": {f"{n}.{name}": values for n, own in by_weight.items() for name, values in own.items()},
            "history": {name: torch.tensor(values, dtype=torch.float64) for name, values in vars(self.history).items()},
            "generators": {"cpu": torch.get_rng_state()} | on_gpu,
        }

    def restore(self, state: State) -> None:
        self.history = History(**{name: values.tolist() for name, values in state["history"].items()})
        # The schedules follow from the epoch. These steps have no gradients, and what else they move is loaded below.
        for _ in range(self.epochs_done):
            self.optimiser.zero_grad()
            self.optimiser.step()
            self._schedule.step()
        self._model.after_step(self.epochs_done / self._recipe.epochs)

        self._trained.load_state_dict(state["weights"])
        self._teacher.load_state_dict(state["teacher"])
        self._best_weights = state["best_weights"]
        self._restore_optimiser(state["optimiser"])
        torch.set_rng_state(state["generators"]["cpu"])
        if self._device.type == "cuda" and "cuda" in state["generators"]:
            torch.cuda.set_rng_state(state["generators"]["cuda"], self._device)

    def _restore_optimiser(self, flat: Mapping[str, Tensor]) -> None:
        all_weights = [weights for group in self.optimiser.param_groups for weights in group["params"]]
        for key, values in flat.items():
            number, _, name = key.partition(".")
            weights = all_weights[int(number)]
            # Fused Adam needs its moments in the weights' own layout, which may be channels-last.
            restored = values.to(weights.device) if name == "step" else torch.empty_like(weights).copy_(values)
            self.optimiser.state[weights][name] = restored
