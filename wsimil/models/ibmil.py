"""IBMIL (Lin et al. 2023), as CIA-MIL builds it: ABMIL whose head also sees which kind of bag it is given."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from wsimil.models.abmil import ABMIL
from wsimil.models.base import MILModel
from wsimil.models.heads import PoolingHead
from wsimil.models.layers import WIDTH, linear

_CONFOUNDERS = 8
_ROUNDS = 20
_PROJECTION_WIDTH = 128


class ConfounderHead(PoolingHead):
    """ℓ = Lin[z; Σ γ_j c_j], where γ is z's attention to a frozen dictionary of the training bags' clusters."""

    dictionary: Tensor
    is_used: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("dictionary", torch.zeros(_CONFOUNDERS, width))
        self.register_buffer("is_used", torch.ones(_CONFOUNDERS, dtype=torch.bool))
        self.query, self.key = linear(width, _PROJECTION_WIDTH), linear(width, _PROJECTION_WIDTH)
        self.layer = linear(2 * width, classes)

    def predict(self, pooled: Tensor) -> Tensor:
        bag = pooled.squeeze(-2)  # (H,)
        likeness = self.query(bag) @ self.key(self.dictionary).T / _PROJECTION_WIDTH**0.5  # (8,)
        confounder = likeness.masked_fill(~self.is_used, -torch.inf).softmax(-1) @ self.dictionary  # (H,)
        return self.layer(torch.cat([bag, confounder], -1))

    def build_dictionary(self, pooled: Tensor) -> None:
        """k-means on the directions of the training bags, (bags, H). A cluster that ends up empty is not used."""
        directions = normalize(pooled, dim=-1)
        centres = directions[torch.randperm(len(pooled))[:_CONFOUNDERS]]
        for _ in range(_ROUNDS):
            members = one_hot(torch.cdist(directions, centres).argmin(-1)).T.to(pooled.dtype)  # (clusters, bags)
            means = normalize(members[members.any(-1)], p=1, dim=-1)
            centres = means @ directions
        self.dictionary[: len(means)] = means @ pooled
        self.is_used.copy_(torch.arange(_CONFOUNDERS) < len(means))


class IBMIL(ABMIL):
    head: ConfounderHead

    def __init__(self, features: int, classes: int, *, activation: str = "tanh") -> None:
        super().__init__(features, classes, activation=activation, head=ConfounderHead)
        self._sizes, self._activation = (features, classes), activation

    def first_stage(self) -> MILModel:
        return ABMIL(*self._sizes, activation=self._activation)

    @torch.no_grad()
    def continue_from(self, first: MILModel, training_bags: Iterable[Tensor]) -> None:
        for part in ("stem", "attention"):
            self.get_submodule(part).load_state_dict(first.get_submodule(part).state_dict())
        pooled = (output.attention.softmax(-1) @ output.values for output in map(first.eval(), training_bags))
        # Straight into one array: a small tensor kept per bag would pin the heap between the large ones.
        rows = np.fromiter((row for each in pooled for row in each.view(-1, WIDTH).cpu().numpy()), (float, WIDTH))
        self.head.build_dictionary(torch.from_numpy(rows).to(self.head.dictionary))
