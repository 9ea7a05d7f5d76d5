"""The baselines without attention: mean and max pooling."""

from torch import Tensor

from wsimil.models.base import AttentionMIL, BagOutput, Explanation, MILModel
from wsimil.models.heads import HeadType, LinearHead
from wsimil.models.layers import WIDTH, Tilewise, linear, stem


class MeanMIL(AttentionMIL):
    """Attention that is the same for every tile, and so no score."""

    def __init__(self, features: int, classes: int, *, head: HeadType = LinearHead) -> None:
        super().__init__(stem(features), head(WIDTH, classes))

    def score(self, embeddings: Tensor) -> Tensor:
        return equal_attention(embeddings)

    def explain(self, embeddings: Tensor) -> Explanation:
        return super().explain(embeddings)._replace(attention=None)


class MaxMIL(MILModel):
    """Each class's logit is its highest among the tiles. The tiles' logits stand in for attention."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.classifier = Tilewise(stem(features), linear(WIDTH, classes))

    def embed(self, bag: Tensor) -> Tensor:
        return self.classifier(bag)  # (N, C)

    def aggregate(self, embeddings: Tensor) -> BagOutput:
        return BagOutput(embeddings.amax(-2), embeddings.mT, embeddings)

    def explain(self, embeddings: Tensor) -> Explanation:
        return Explanation(self.aggregate(embeddings).logits, embeddings, None)


def equal_attention(embeddings: Tensor) -> Tensor:
    return embeddings.new_zeros(embeddings.shape[:-1]).unsqueeze(-2)  # (1, N)
