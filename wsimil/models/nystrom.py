"""Nyström self-attention (Xiong et al. 2021), on (B, T, 512), whose cost grows in proportion to the T tokens."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, scaled_dot_product_attention

from wsimil.models.layers import WIDTH, Tilewise, linear
from wsimil.models.products import matmul

HEADS = 8
LANDMARKS = 256
_HEAD_WIDTH = WIDTH // HEADS
_INVERSE_ROUNDS = 6
_TAPS = 33


class NystromAttention(nn.Module):
    """With no more tokens than landmarks, it is the exact attention that it otherwise approximates."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = Tilewise(linear(WIDTH, 3 * WIDTH, bias=False))
        self.taps = nn.Parameter(torch.empty(HEADS, 1, _TAPS, 1).uniform_(-(_TAPS**-0.5), _TAPS**-0.5))
        self.output = Tilewise(linear(WIDTH, WIDTH), nn.Dropout(0.1))

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = self._project(tokens)  # (B, heads, T padded, 64) each
        if tokens.shape[1] <= LANDMARKS:
            attended = scaled_dot_product_attention(q, k, v)
        else:
            q_landmarks, k_landmarks, inverse = _landmarks(q, k)
            # F (Z (B V)), where F and B are themselves attention, so that neither is ever held in memory.
            summary = inverse @ scaled_dot_product_attention(q_landmarks, k, v)  # (B, heads, 256, 64)
            attended = scaled_dot_product_attention(q, k_landmarks, summary)
        merged = attended.transpose(1, 2).flatten(2) + self._along_tokens(v.transpose(1, 2).flatten(2))
        return self.output(merged[:, -tokens.shape[1] :])

    def roll_back(self, tokens: Tensor, relevance: Tensor) -> Tensor:
        """One layer of attention rollout: `relevance` (B, T) times (the heads' mean attention + I), row-normalised."""
        q, k, _ = self._project(tokens)
        count = tokens.shape[1]
        row_sums, passed_back = torch.ones_like(relevance), torch.zeros_like(relevance)
        for left, right in _factors(q, k, count):
            row_sums += (left @ right.sum(-1, keepdim=True)).squeeze(-1) / HEADS
        scaled = relevance / row_sums
        for left, right in _factors(q, k, count):
            passed_back += (scaled.unsqueeze(1) @ left @ right).squeeze(1) / HEADS
        return passed_back + scaled

    def _project(self, tokens: Tensor) -> tuple[Tensor, ...]:
        if tokens.shape[1] > LANDMARKS:
            tokens = pad(tokens, (0, 0, -tokens.shape[1] % LANDMARKS, 0))  # zeros in front, and not masked
        return self.qkv(tokens).unflatten(-1, (3, HEADS, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4).unbind()

    def _along_tokens(self, values: Tensor) -> Tensor:
        # As a depthwise convolution, channels-last, with each head's kernel repeated for its 64 channels.
        image = values.contiguous().unsqueeze(2).permute(0, 3, 1, 2)  # (B, 512, T, 1)
        kernels = self.taps.repeat_interleave(_HEAD_WIDTH, 0)
        return conv2d(image, kernels, padding=(_TAPS // 2, 0), groups=WIDTH).squeeze(-1).mT


def _attention(q: Tensor, k: Tensor) -> Tensor:
    return (q / _HEAD_WIDTH**0.5 @ k.mT).softmax(-1)


def _landmarks(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Q̃, K̃, and Z, the pseudo-inverse of their attention A."""
    q_landmarks, k_landmarks = (each.unflatten(-2, (LANDMARKS, -1)).mean(-2) for each in (q, k))
    a = _attention(q_landmarks, k_landmarks)  # (B, heads, 256, 256)
    # Scaled per matrix, so that the bags of a batch have no say in each other. A's rows sum to 1, and so ‖A‖∞ is 1.
    z = a.mT / a.sum(-2, keepdim=True).amax(-1, keepdim=True)
    identity = torch.eye(LANDMARKS, dtype=a.dtype, device=a.device)
    for _ in range(_INVERSE_ROUNDS):
        az = matmul(a, z)
        z = matmul(z, 13 * identity - matmul(az, 15 * identity - matmul(az, 7 * identity - az))) / 4
    return q_landmarks, k_landmarks, z


def _factors(q: Tensor, k: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Head by head, two thin matrices whose product is the attention among the last `count` tokens."""
    for own_q, own_k in zip(q.unbind(1), k.unbind(1), strict=True):
        if count <= LANDMARKS:
            yield _attention(own_q, own_k), torch.eye(count, dtype=q.dtype, device=q.device)
        else:
            q_landmarks, k_landmarks, inverse = _landmarks(own_q, own_k)
            yield _attention(own_q[:, -count:], k_landmarks) @ inverse, _attention(q_landmarks, own_k)[..., -count:]
