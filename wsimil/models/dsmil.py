"""DSMIL (Li et al. 2021), as CIA-MIL builds it: each class attends to the tiles that are like its critical tile."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from wsimil.models.base import AttentionMIL, BagOutput
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.heads import AffineHead
from wsimil.models.layers import WIDTH, linear, stem

_QUERY_WIDTH = 128


class ConcatenatingHead(AffineHead):
    """One linear layer, on the C branches side by side."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.layer = linear(classes * width, classes)

    def predict(self, pooled: Tensor) -> Tensor:
        return self.layer(pooled.flatten(-2))

    def terms(self, weights: Tensor, values: Tensor) -> Tensor:
        branches = weights.shape[-2]
        parts = zip(weights.mT.split(1, -1), self.layer.weight.chunk(branches, -1), strict=True)
        terms = values.new_zeros(())
        for weight, matrix in parts:  # (N, 1) and (C, H)
            terms = terms + weight * (values @ matrix.T + self.layer.bias / branches)
        return terms


class DSMIL(AttentionMIL):
    tiles_are_independent = False  # removing a critical tile changes every score

    def __init__(self, features: int, classes: int, *, cia: CounterfactualLoss | None = None) -> None:
        super().__init__(stem(features), ConcatenatingHead(WIDTH, classes), cia)
        self.instance_head = linear(WIDTH, classes)
        self.query = linear(WIDTH, _QUERY_WIDTH)

    def score(self, embeddings: Tensor) -> Tensor:
        critical = self.instance_head(embeddings).argmax(-2)  # (C,)
        queries = self.query(embeddings.take_along_dim(critical.unsqueeze(-1), -2)) / _QUERY_WIDTH**0.5  # (C, 128)
        # q(h_i)·q(h_m), multiplied from the other end, so that no other tile's query is ever computed.
        return (queries @ self.query.weight) @ embeddings.mT + (queries @ self.query.bias).unsqueeze(-1)  # (C, N)

    def loss_of(self, output: BagOutput, label: Tensor) -> Tensor:
        return (super().loss_of(output, label) + cross_entropy(self.instance_head(output.values).amax(-2), label)) / 2
