"""Gated attention MIL (Ilse et al. 2018) at the sizes of the CIA-MIL paper. With `cia`, it is CIA-MIL."""

from torch import Tensor

from wsimil.models.base import AttentionMIL
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.layers import GatedAttention, linear, stem


class ABMIL(AttentionMIL):
    def __init__(
        self, features: int, classes: int, *, activation: str = "tanh", cia: CounterfactualLoss | None = None
    ) -> None:
        super().__init__(cia)
        self.stem = stem(features, 512)
        self.attention = GatedAttention(512, 128, activation)
        self.head = linear(512, classes)

    def embed(self, bag: Tensor) -> Tensor:
        return self.stem(bag)  # (N, 512)

    def score(self, embeddings: Tensor) -> Tensor:
        return self.attention(embeddings)  # (N,)

    def predict(self, pooled: Tensor) -> Tensor:
        return self.head(pooled)  # (..., C)
