"""ACMIL (Zhang et al. 2024): five attention branches that are pushed apart, and off their favourite tiles."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from wsimil.models.base import AttentionMIL, BagOutput, Explanation
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.heads import LinearHead
from wsimil.models.layers import WIDTH, GatedAttention, linear, stem

_BRANCHES = 5
_TOP_TILES = 10
_MASKED_TENTHS = 6


class ACMIL(AttentionMIL):
    def __init__(self, features: int, classes: int, *, cia: CounterfactualLoss | None = None) -> None:
        super().__init__(stem(features, bias=False, dropout=False), LinearHead(WIDTH, classes), cia)
        self.attention = GatedAttention(128, _BRANCHES, bias=True, dropout=False)
        nn.init.xavier_normal_(self.attention.output.weight)  # branches that start alike are hard to push apart
        self.branch_heads = nn.ModuleList(linear(WIDTH, classes) for _ in range(_BRANCHES))

    def score(self, embeddings: Tensor) -> Tensor:
        attention = self.attention(embeddings)  # (K, N)
        if not self.training:
            return attention
        top = attention.topk(min(_TOP_TILES, attention.shape[-1])).indices  # (K, n)
        chosen = torch.rand(top.shape, device=top.device).argsort()[..., : top.shape[-1] * _MASKED_TENTHS // 10]
        return attention.scatter(-1, top.gather(-1, chosen), -torch.inf)

    def loss_of(self, output: BagOutput, label: Tensor) -> Tensor:
        weights = output.attention.softmax(-1)  # (K, N)
        branches = zip(self.branch_heads, (weights @ output.values).unbind(-2), strict=True)
        branch_loss = torch.stack([cross_entropy(head(pooled), label) for head, pooled in branches]).mean()
        directions = normalize(weights, dim=-1)
        likeness = (directions @ directions.mT).triu(1).sum((-2, -1)).mean() / (_BRANCHES * (_BRANCHES - 1) / 2)
        return super().loss_of(output, label) + branch_loss + likeness

    def explain(self, embeddings: Tensor) -> Explanation:
        """The score is the logarithm of the branches' summed weights. They sum to K on every slide, so across
        slides the mean of the raw scores takes its place.
        """
        logits, attention, values = self.aggregate(embeddings)
        within, across = attention.log_softmax(-1).logsumexp(-2), attention.mean(-2)
        return Explanation(logits, within.unsqueeze(-1), self.head.shares(attention, values), across.unsqueeze(-1))
