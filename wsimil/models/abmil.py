"""Gated attention MIL (Ilse et al. 2018) at the sizes of the CIA-MIL paper. With `cia`, it is CIA-MIL."""

from torch import Tensor

from wsimil.models.base import AttentionMIL
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.heads import HeadType, LinearHead
from wsimil.models.layers import WIDTH, GatedAttention, stem


class ABMIL(AttentionMIL):
    def __init__(
        self,
        features: int,
        classes: int,
        *,
        activation: str = "tanh",
        cia: CounterfactualLoss | None = None,
        head: HeadType = LinearHead,
    ) -> None:
        super().__init__(stem(features), head(WIDTH, classes), cia)
        self.attention = GatedAttention(128, activation=activation)

    def score(self, embeddings: Tensor) -> Tensor:
        return self.attention(embeddings)  # (1, N)
