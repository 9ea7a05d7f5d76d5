"""CLAM (Lu et al. 2021): gated attention whose most and least attended tiles also train a tile classifier."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, softplus

from wsimil.models.base import AttentionMIL, BagOutput
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.heads import LinearHead
from wsimil.models.layers import WIDTH, GatedAttention, linear, stem

_EXTREME_TILES = 8
_BAG_WEIGHT = 0.7


class PerClassHead(LinearHead):
    """Class c's logit comes from branch c alone."""

    def predict(self, pooled: Tensor) -> Tensor:
        return (pooled * self.layer.weight).sum(-1) + self.layer.bias

    def terms(self, weights: Tensor, values: Tensor) -> Tensor:
        return weights.mT * self.layer(values)


class CLAM(AttentionMIL):
    """With `subtyping`, the classes exclude each other: a bag's top tiles are negatives for every other class."""

    def __init__(
        self,
        features: int,
        classes: int,
        *,
        multi_branch: bool = False,
        subtyping: bool = False,
        cia: CounterfactualLoss | None = None,
    ) -> None:
        super().__init__(stem(features), (PerClassHead if multi_branch else LinearHead)(WIDTH, classes), cia)
        self.attention = GatedAttention(256, classes if multi_branch else 1, bias=True)
        self.instance_heads = linear(WIDTH, 2 * classes)  # two outputs for each class: against, for
        self.subtyping = subtyping

    def score(self, embeddings: Tensor) -> Tensor:
        return self.attention(embeddings)  # (1 or C, N)

    def loss_of(self, output: BagOutput, label: Tensor) -> Tensor:
        return _BAG_WEIGHT * super().loss_of(output, label) + (1 - _BAG_WEIGHT) * self._instance_loss(output, label)

    def _instance_loss(self, output: BagOutput, label: Tensor) -> Tensor:
        count = min(_EXTREME_TILES, output.attention.shape[-1] // 2)  # so that no tile is in both sets
        if count == 0:
            return output.logits.new_zeros(())
        extremes = torch.cat([output.attention.topk(count, largest=largest).indices for largest in (True, False)], -1)
        chosen = output.values.take_along_dim(extremes.flatten(-2)[..., None], -2)  # each branch's in turn
        against, in_favour = self.instance_heads(chosen).unflatten(-1, (-1, 2)).unbind(-1)
        places = torch.arange(chosen.shape[-2], device=chosen.device).view(-1, 2 * count).expand_as(extremes)
        top, bottom = (in_favour - against).mT.take_along_dim(places, -1).chunk(2, -1)  # (C, count) each
        # The smooth SVM loss log Σ_j exp(t_j − t_b + 1[j≠b]) is softplus(1 ∓ margin) for two outputs.
        as_own = torch.cat([softplus(1 - top), softplus(1 + bottom)], -1).mean(-1)  # (C,)
        is_own = one_hot(label, as_own.shape[-1]).bool()
        if self.subtyping:
            return as_own.where(is_own, softplus(1 + top).mean(-1)).mean()
        return (as_own * is_own).sum(-1).mean()
