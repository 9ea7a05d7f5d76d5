"""TransMIL (Shao et al. 2021): two layers of self-attention among the tiles, with a convolution between them."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from wsimil.models.base import AttentionMIL, BagOutput, Explanation
from wsimil.models.heads import HeadType, LinearHead
from wsimil.models.layers import WIDTH, stem
from wsimil.models.nystrom import NystromAttention
from wsimil.models.pooling import equal_attention


class PPEG(nn.Module):
    """G + conv7(G) + conv5(G) + conv3(G), on the tokens (B, S², 512) laid out row by row. Coordinates play no part."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, side, groups=WIDTH) for side in (7, 5, 3))

    def forward(self, tokens: Tensor) -> Tensor:
        grid = tokens.contiguous().unflatten(1, (math.isqrt(tokens.shape[1]), -1)).permute(0, 3, 1, 2)
        # The three are added into one kernel, for one pass over the grid.
        kernels: list[Tensor] = [
            pad(each.get_parameter("weight"), [inset] * 4) for inset, each in enumerate(self.convolutions)
        ]
        biases: list[Tensor] = [each.get_parameter("bias") for each in self.convolutions]
        convolved = conv2d(grid, torch.stack(kernels).sum(0), torch.stack(biases).sum(0), padding=3, groups=WIDTH)
        return tokens + convolved.flatten(2).mT


class TransMIL(AttentionMIL):
    """The linear head reads a class token. An additive head needs none, and takes the mean over the tiles' tokens."""

    tiles_are_independent = False

    def __init__(self, features: int, classes: int, *, head: HeadType = LinearHead) -> None:
        super().__init__(stem(features, dropout=False), head(WIDTH, classes))
        self.class_token = nn.Parameter(torch.randn(1, 1, WIDTH)) if head is LinearHead else None
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.first, self.ppeg, self.second = NystromAttention(), PPEG(), NystromAttention()

    def score(self, embeddings: Tensor) -> Tensor:
        return equal_attention(embeddings)

    def aggregate(self, embeddings: Tensor) -> BagOutput:
        return super().aggregate(self._transform(embeddings)[0])

    def explain(self, embeddings: Tensor) -> Explanation:
        read, first_input, second_input = self._transform(embeddings)
        logits, attention, values = super().aggregate(read)
        if self.class_token is None:
            return Explanation(logits, None, self.head.shares(attention, values))
        relevance = torch.zeros_like(first_input[..., 0])  # (B, 1 + S²)
        relevance[:, 0] = 1
        relevance = self.first.roll_back(first_input, self.second.roll_back(second_input, relevance))
        count = embeddings.shape[-2]
        # Times the number of tiles, so that a large slide's scores are no smaller than a small one's.
        return Explanation(logits, count * relevance[:, 1 : 1 + count].view(*embeddings.shape[:-1], 1), None)

    def _transform(self, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens that the head reads, and the input of each attention layer."""
        count, extra = embeddings.shape[-2], int(self.class_token is not None)
        tiles = embeddings.reshape(-1, count, WIDTH)
        parts = [tiles, tiles[:, : (math.isqrt(count - 1) + 1) ** 2 - count]]  # filled up to a square
        if self.class_token is not None:
            parts.insert(0, self.class_token.expand(len(tiles), -1, -1))
        tokens = torch.cat(parts, 1)  # (B, 1 + S², 512)

        first_input = self.norms[0](tokens)
        tokens = tokens + self.first(first_input)
        tokens = torch.cat([tokens[:, :extra], self.ppeg(tokens[:, extra:])], 1)
        second_input = self.norms[1](tokens)
        tokens = tokens + self.second(second_input)
        read = self.norms[2](tokens[:, : extra or count])
        return read.view(*embeddings.shape[:-2], -1, WIDTH), first_input, second_input
