"""The shape of an attention model: embed the tiles, score them, pool, predict."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from wsimil.models.cia import CounterfactualLoss


class BagOutput(NamedTuple):
    logits: Tensor  # (C,)
    attention: Tensor  # (N,), before the softmax
    embeddings: Tensor  # (N, H)


class AttentionMIL(nn.Module, ABC):
    """Takes one bag, (N, D). With `cia`, training also rewards attention for what it adds to the prediction."""

    def __init__(self, cia: CounterfactualLoss | None = None) -> None:
        super().__init__()
        self.cia = cia

    @abstractmethod
    def embed(self, bag: Tensor) -> Tensor:
        """(N, D) to (N, H)."""

    @abstractmethod
    def score(self, embeddings: Tensor) -> Tensor:
        """(N, H) to (N,)."""

    @abstractmethod
    def predict(self, pooled: Tensor) -> Tensor:
        """(..., H) to (..., C)."""

    def forward(self, bag: Tensor) -> BagOutput:
        embeddings = self.embed(bag)
        attention = self.score(embeddings)
        return BagOutput(self.predict(attention.softmax(0) @ embeddings), attention, embeddings)

    def loss(self, output: BagOutput, label: Tensor) -> Tensor:
        """`label` is the class's number, as a scalar."""
        loss = cross_entropy(output.logits, label)
        return loss + self.cia(output.logits, output.embeddings, self.predict, label) if self.cia else loss
