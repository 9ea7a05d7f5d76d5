"""The shape of a model: embed the tiles, score them, pool, predict.

Shapes in this package are for one bag of N tiles, with K attention branches and C classes. Bags of equal size may
be stacked, which puts one more dimension in front of each.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from wsimil.models.cia import CounterfactualLoss
from wsimil.models.heads import Head, Shares


class BagOutput(NamedTuple):
    logits: Tensor  # (C,)
    attention: Tensor  # (K, N), before the softmax
    values: Tensor  # (N, H): what the attention pools


class Explanation(NamedTuple):
    """What a model says of each tile. None stands for a score that it does not have."""

    logits: Tensor  # (C,)
    attention: Tensor | None  # (N, 1), or (N, C) where each class has its own
    shares: Shares | None
    attention_across_slides: Tensor | None = None  # where `attention` ranks tiles within their slide only


class MILModel(nn.Module, ABC):
    """Takes a bag of features, (N, D). The fit loop knows a model by these methods alone."""

    @abstractmethod
    def embed(self, bag: Tensor) -> Tensor:
        """(N, D) to (N, H), each tile by itself."""

    @abstractmethod
    def aggregate(self, embeddings: Tensor) -> BagOutput:
        """All that follows `embed`."""

    @abstractmethod
    def explain(self, embeddings: Tensor) -> Explanation:
        """As `aggregate`, with the tile scores. For evaluation mode."""

    def forward(self, bag: Tensor) -> BagOutput:
        return self.aggregate(self.embed(bag))

    def loss(self, bag: Tensor, label: Tensor) -> Tensor:
        """`label` is the class's number, as a scalar."""
        return self.loss_of(self(bag), label)

    def loss_of(self, output: BagOutput, label: Tensor) -> Tensor:
        return cross_entropy(output.logits, label)

    def first_stage(self) -> MILModel | None:
        """A fresh model that has to be trained, and given to `continue_from`, before this one can be."""
        return None

    def continue_from(self, first: MILModel, training_bags: Iterable[Tensor]) -> None:
        """Take what is needed from the trained first stage."""

    def after_step(self, progress: float) -> None:
        """Follows each update of the weights. `progress` runs from 0 to 1 over the planned epochs."""


class AttentionMIL(MILModel):
    """Pools by a softmax over tiles. With `cia`, training also rewards attention for what it adds to the prediction."""

    # Whether a tile's score and value stay the same whatever else is in the bag, in evaluation mode.
    tiles_are_independent = True

    def __init__(self, stem: nn.Module, head: Head, cia: CounterfactualLoss | None = None) -> None:
        super().__init__()
        self.stem, self.head, self.cia = stem, head, cia

    @abstractmethod
    def score(self, embeddings: Tensor) -> Tensor:
        """(N, H) to (K, N)."""

    def embed(self, bag: Tensor) -> Tensor:
        return self.stem(bag)

    def aggregate(self, embeddings: Tensor) -> BagOutput:
        return self.pool(self.score(embeddings), embeddings)

    def pool(self, attention: Tensor, embeddings: Tensor) -> BagOutput:
        values = self.head.values(embeddings)
        return BagOutput(self.head(attention.softmax(-1), values), attention, values)

    def explain(self, embeddings: Tensor) -> Explanation:
        logits, attention, values = self.aggregate(embeddings)
        return Explanation(logits, attention.mT, self.head.shares(attention, values))

    def loss_of(self, output: BagOutput, label: Tensor) -> Tensor:
        loss = cross_entropy(output.logits, label)
        if self.cia is None:
            return loss
        return loss + self.cia(output.logits, output.attention, lambda a: self.head(a, output.values), label)
