"""Additive MIL's own network (Javed et al. 2022). It pools the features themselves, with no stem."""

from torch import Tensor, nn

from wsimil.models.base import AttentionMIL
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.heads import AdditiveHead, HeadType
from wsimil.models.layers import Centre, Tilewise, linear, scorer

_WIDTH = 256


class TileNorm(nn.BatchNorm1d):
    """Batch norm over all the tiles of a step. A lone tile has no spread, so it takes the running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        tiles = input.flatten(0, -2)
        if len(tiles) == 1:
            normalised = nn.functional.batch_norm(tiles, self.running_mean, self.running_var, self.weight, self.bias)
        else:
            normalised = super().forward(tiles)
        return normalised.view_as(input)


class AddMIL(AttentionMIL):
    def __init__(
        self, features: int, classes: int, *, cia: CounterfactualLoss | None = None, head: HeadType = AdditiveHead
    ) -> None:
        super().__init__(Centre(features), head(features, classes), cia)
        self.attention = nn.Sequential(
            Tilewise(linear(features, _WIDTH)),
            TileNorm(_WIDTH),
            Tilewise(nn.LeakyReLU(0.2), linear(_WIDTH, _WIDTH)),
            TileNorm(_WIDTH),
            Tilewise(nn.LeakyReLU(0.2), scorer(_WIDTH, bias=True)),
        )

    def score(self, embeddings: Tensor) -> Tensor:
        return self.attention(embeddings).mT  # (1, N)
