"""The one fit loop."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from wsimil.cohort.members import Member
from wsimil.errors import require
from wsimil.metrics.arrays import softmax
from wsimil.metrics.classification import auc
from wsimil.models.base import AttentionMIL
from wsimil.models.layers import centre_inputs
from wsimil.progress import Advance
from wsimil.settings import Recipe

LoadBag = Callable[[str], Tensor]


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


def fit(
    model: AttentionMIL, load: LoadBag, train: Sequence[Member], val: Sequence[Member], recipe: Recipe, advance: Advance
) -> History:
    """Train one whole bag a step, and leave the model at its best epoch. Chance comes from torch's generator."""
    device = next(model.parameters()).device
    if recipe.centre:
        centre_inputs(model, sum(load(member.slide_id).mean(0) for member in train) / torch.tensor(len(train)))
    optimiser = torch.optim.Adam(model.parameters(), recipe.lr, weight_decay=recipe.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
    labels = torch.tensor([member.label for member in train], device=device)
    val_labels = torch.tensor([member.label for member in val])
    history, best_weights = History(), model.state_dict()

    for epoch in range(recipe.epochs):
        model.train()
        total = torch.zeros((), device=device)  # summed on the device, so that a GPU is not waited for at each step
        for index in torch.randperm(len(train)).tolist():
            loss = model.loss(model(load(train[index].slide_id)), labels[index])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.detach()
        schedule.step()

        logits = slide_logits(model, load, val)
        history.train_loss.append(total.item() / len(train))
        history.val_loss.append(torch.nn.functional.cross_entropy(logits.double(), val_labels).item())
        require(
            math.isfinite(history.train_loss[-1] + history.val_loss[-1]),
            f"The loss is not finite in epoch {epoch + 1}. Lower --lr, or check the features for NaN.",
        )
        history.val_auc.append(auc(val_labels.numpy(), softmax(logits.numpy()), np.ones((1, len(val)))).item())
        advance(1)
        if history.best_epoch == epoch:
            best_weights = copy.deepcopy(model.state_dict())
        elif epoch - history.best_epoch >= recipe.patience:
            break

    model.load_state_dict(best_weights)
    model.eval()
    return history


@torch.no_grad()
def slide_logits(model: AttentionMIL, load: LoadBag, members: Sequence[Member]) -> Tensor:
    """(slides, C), on the CPU."""
    model.eval()
    # As numbers: a small tensor kept per slide pins the heap between the large ones, and memory grows with the cohort.
    return torch.tensor([model(load(member.slide_id)).logits.tolist() for member in members])
