"""MHIM-MIL (Tang et al. 2023): a teacher hides the easy tiles, so that the student learns from the hard ones."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from wsimil.errors import WsimilError
from wsimil.models.base import AttentionMIL, BagOutput, MILModel
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.heads import LinearHead
from wsimil.models.layers import WIDTH, Tilewise, linear, scorer, stem

_TEACHER_TEMPERATURE = 0.1
_MOMENTUM = 0.9999


@dataclass(frozen=True)
class Masking:
    """The shares of a bag that are hidden, and what goes with them."""

    random: float  # β_r
    lowest: float  # β_l
    highest: float  # β_h, at the start
    chance: float  # ρ: the highest are this share of a wider set
    consistency_weight: float  # α
    last_momentum: float  # μ, at the end


MASKINGS = {
    "camelyon16": Masking(0.5, 0, 0.01, 0.5, 0.1, _MOMENTUM),
    "tcga": Masking(0.7, 0.2, 0.02, 1, 0.5, 1),
}


class UngatedMIL(AttentionMIL):
    """The network of both teacher and student."""

    def __init__(self, features: int, classes: int, *, cia: CounterfactualLoss | None = None) -> None:
        super().__init__(stem(features), LinearHead(WIDTH, classes), cia)
        self.attention = Tilewise(linear(WIDTH, 128, False), nn.ReLU(), scorer(128))

    def score(self, embeddings: Tensor) -> Tensor:
        return self.attention(embeddings).mT  # (1, N)


class MHIM(UngatedMIL):
    """The student. It predicts from whole bags, without the teacher."""

    def __init__(
        self, features: int, classes: int, *, masking: str = "camelyon16", cia: CounterfactualLoss | None = None
    ) -> None:
        super().__init__(features, classes, cia=cia)
        self.masking, self._sizes = MASKINGS[masking], (features, classes)
        self._teachers: list[MILModel] = []  # in a list, out of sight of the optimiser and the state dict
        self._left = 1.0  # of the cosine schedule

    def first_stage(self) -> MILModel:
        return UngatedMIL(*self._sizes)

    def continue_from(self, first: MILModel, training_bags: Iterable[Tensor]) -> None:
        self.stem.load_state_dict(first.get_submodule("stem").state_dict())
        self._teachers = [first.train()]  # its dropout stays on

    def loss(self, bag: Tensor, label: Tensor) -> Tensor:
        if bag.ndim == 3:  # each bag keeps another number of tiles
            return torch.stack([self.loss(*each) for each in zip(bag, label, strict=True)]).mean()
        if not self._teachers:
            raise WsimilError("MHIM has no teacher. Train its first_stage(), and give that to continue_from().")
        with torch.no_grad():
            teacher = self._teachers[0](bag)
        student = self(bag[self.kept_tiles(teacher.attention[0])])
        consistency = cross_entropy(_pooled(student), (_pooled(teacher) / _TEACHER_TEMPERATURE).softmax(-1))
        return self.loss_of(student, label) + self.masking.consistency_weight * consistency

    def kept_tiles(self, attention: Tensor) -> Tensor:
        """Which of the tiles, with the teacher's scores (N,), the student sees. At least one is kept."""
        count, masking = len(attention), self.masking
        order = attention.argsort(descending=True)
        high = order[: _share(count, masking.highest * self._left / masking.chance)]
        shuffled = torch.randperm(count, device=attention.device)
        kept = torch.ones_like(attention, dtype=torch.bool)
        kept[shuffled[: _share(count, masking.random)]] = False
        kept[order[count - _share(count, masking.lowest) :]] = False
        kept[high[torch.randperm(len(high), device=attention.device)[: _share(len(high), masking.chance)]]] = False
        kept[shuffled[-1]] |= ~kept.any()
        return kept

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        self._left = (1 + math.cos(math.pi * progress)) / 2
        momentum = self.masking.last_momentum + (_MOMENTUM - self.masking.last_momentum) * self._left
        for taught, own in zip(self._teachers[0].parameters(), self.parameters(), strict=True):
            taught.lerp_(own, 1 - momentum)


def _pooled(output: BagOutput) -> Tensor:
    return output.attention[0].softmax(-1) @ output.values  # (H,)


def _share(count: int, share: float) -> int:
    return math.ceil(round(count * share, 9))  # 0.7 × 10 must not round up to 8
