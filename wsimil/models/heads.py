"""From attention weights and tiles to logits, and from logits back to each tile's share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wsimil.models.layers import Tilewise, linear

_PREDICTOR_WIDTH = 256


class Shares(NamedTuple):
    """The logits, split over the tiles. The weights stay apart, as logarithms, because most of them underflow."""

    tile_logits: Tensor  # (N, C)
    log_weights: Tensor  # (N,)
    log_total: Tensor  # (1,): what the softmax divided by; with several branches, the geometric mean

    def signed(self) -> Tensor:
        """(N, C). Their sum over the tiles is the bag's logits."""
        return self.log_weights.exp().unsqueeze(-1) * self.tile_logits


class Head(nn.Module, ABC):
    def values(self, embeddings: Tensor) -> Tensor:
        """What is pooled, (N, H)."""
        return embeddings

    @abstractmethod
    def forward(self, weights: Tensor, values: Tensor) -> Tensor:
        """(K, N) and (N, H) to (C,)."""

    def shares(self, attention: Tensor, values: Tensor) -> Shares | None:
        """None unless the logits are a sum over the tiles."""
        return None


HeadType = Callable[[int, int], Head]  # from the embeddings' width and the number of classes


class PoolingHead(Head):
    """Sees only each branch's weighted mean of the values."""

    @abstractmethod
    def predict(self, pooled: Tensor) -> Tensor:
        """(K, H) to (C,)."""

    def forward(self, weights: Tensor, values: Tensor) -> Tensor:
        return self.predict(weights @ values)


class AffineHead(PoolingHead):
    """The weights sum to 1, so such a head can as well be applied to each tile, before the pooling."""

    @abstractmethod
    def terms(self, weights: Tensor, values: Tensor) -> Tensor:
        """Each tile's part of the logits, biases included, (N, C). It is linear in that tile's weights."""

    def shares(self, attention: Tensor, values: Tensor) -> Shares:
        log_totals = attention.double().logsumexp(-1, keepdim=True)  # (K, 1)
        log_weights = attention - log_totals
        largest = log_weights.amax(-2, keepdim=True)  # (1, N)
        tile_logits = self.terms((log_weights - largest).exp().to(values.dtype), values)
        return Shares(tile_logits, largest.squeeze(-2), log_totals.mean(-2))


class LinearHead(AffineHead):
    """One linear layer, on the mean of the branches."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.layer = linear(width, classes)

    def predict(self, pooled: Tensor) -> Tensor:
        return self.layer(pooled.mean(-2))

    def terms(self, weights: Tensor, values: Tensor) -> Tensor:
        return weights.mean(-2).unsqueeze(-1) * self.layer(values)


def predictor(width: int, classes: int, bias: bool) -> Tilewise:
    """Additive MIL's ψ."""
    return Tilewise(
        linear(width, _PREDICTOR_WIDTH, bias),
        nn.ReLU(),
        linear(_PREDICTOR_WIDTH, _PREDICTOR_WIDTH, bias),
        nn.ReLU(),
        linear(_PREDICTOR_WIDTH, classes, bias),
    )


class AdditiveHead(AffineHead):
    """ℓ = b + Σ ψ(a_i h_i). With no biases in ψ, that is b + Σ a_i ψ(h_i), which the number of tiles does not move."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.predictor = predictor(width, classes, bias=False)
        self.bias = nn.Parameter(torch.zeros(classes))

    def values(self, embeddings: Tensor) -> Tensor:
        return self.predictor(embeddings)  # (N, C)

    def predict(self, pooled: Tensor) -> Tensor:
        return pooled.squeeze(-2) + self.bias

    def terms(self, weights: Tensor, values: Tensor) -> Tensor:
        return weights.mT * (values + self.bias)


class SampledAdditiveHead(Head):
    """ℓ = Σ ψ(a_i h_i) with ψ's biases, as in the paper. That holds about N·ψ(0), so it is for bags of one size."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.predictor = predictor(width, classes, bias=True)

    def forward(self, weights: Tensor, values: Tensor) -> Tensor:
        return self._terms(weights, values).sum(-2)

    def shares(self, attention: Tensor, values: Tensor) -> Shares:
        zeros = torch.zeros_like(attention.squeeze(-2))  # the weights are inside ψ
        return Shares(self._terms(attention.softmax(-1), values), zeros, zeros[..., :1])

    def _terms(self, weights: Tensor, values: Tensor) -> Tensor:
        return self.predictor(weights.mT * values)  # (N, C)


class PredictorHead(PoolingHead):
    """ℓ = ψ(Σ a_i h_i): the additive heads' twin, which pools first."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.predictor = predictor(width, classes, bias=True)

    def predict(self, pooled: Tensor) -> Tensor:
        return self.predictor(pooled.squeeze(-2))
