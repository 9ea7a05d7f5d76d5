"""Parts that models share."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from wsimil.models.products import affine

WIDTH = 512
CHUNK_TILES = 2048


def in_chunks(function: Callable[[Tensor], Tensor], tiles: Tensor) -> Tensor:
    """For a function of each tile alone. On a CPU a chunk's intermediate values stay in cache, and their memory is
    used again, where a whole bag's would be fetched from the system, page by page, at every step.
    """
    if tiles.is_cuda or tiles.shape[:-1].numel() <= CHUNK_TILES:
        return function(tiles)
    return torch.cat([function(part) for part in tiles.flatten(0, -2).split(CHUNK_TILES)]).unflatten(
        0, tiles.shape[:-1]
    )


class Tilewise(nn.Sequential):
    """Layers that treat each tile alone."""

    def forward(self, input: Tensor) -> Tensor:
        return in_chunks(super().forward, input)


class TileLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return affine(input, self.weight, self.offset())

    def offset(self) -> Tensor | None:
        return self.bias


class QuarterDropout(nn.Module):
    """Dropout(0.25), so many times over, from one random byte per number.

    On a CPU, torch's own spends most of its time drawing.
    """

    def __init__(self, times: Literal[1, 2] = 1) -> None:
        super().__init__()
        self.kept = 0.75**times  # a whole number of 256ths

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or x.is_cuda:
            return nn.functional.dropout(x, 1 - self.kept, self.training)
        words = torch.empty((x.numel() + 7) // 8, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        keep = words.view(torch.uint8)[: x.numel()].view(x.shape).ge_(round(256 * (1 - self.kept)))
        return x * keep.to(x.dtype).div_(self.kept)


class Centre(nn.Module):
    """x − centre, for a model that pools the features themselves."""

    centre: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))

    def forward(self, x: Tensor) -> Tensor:
        return x - self.centre


class CentredLinear(TileLinear):
    """W(x − centre) + b. The centre is zero until `centre_inputs` sets it, and is never trained."""

    centre: Tensor

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        self.register_buffer("centre", torch.zeros(inputs))

    def offset(self) -> Tensor:
        shift = self.weight @ self.centre  # taken off the bias, which spares a pass over the bag
        return -shift if self.bias is None else self.bias - shift


def centre_inputs(model: nn.Module, mean_features: Tensor) -> None:
    """Call before training, with the mean of the training tiles.

    An encoder's features share a mean that can dwarf their differences. Left in, it holds the loss on a plateau
    for dozens of epochs, where early stopping may end a model that has learnt nothing.
    """
    for layer in model.modules():
        if isinstance(layer, Centre | CentredLinear):
            layer.centre.copy_(mean_features)


def linear(inputs: int, outputs: int, bias: bool = True, kind: type[nn.Linear] = TileLinear) -> nn.Linear:
    """Xavier-normal weights and a zero bias."""
    layer = kind(inputs, outputs, bias)
    nn.init.xavier_normal_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def scorer(inputs: int, branches: int = 1, bias: bool = False) -> nn.Linear:
    """Attention's last layer. It starts at zero, so that every tile is seen: from random weights, attention now and
    then starts out away from the lesions, gets no gradient from them, and never finds them.
    """
    layer = linear(inputs, branches, bias)
    nn.init.zeros_(layer.weight)
    return layer


def stem(inputs: int, *, bias: bool = True, dropout: bool = True) -> Tilewise:
    """h = Dropout(ReLU(W(x − centre) + b)), of size WIDTH."""
    last = QuarterDropout() if dropout else nn.Identity()
    return Tilewise(linear(inputs, WIDTH, bias, CentredLinear), nn.ReLU(), last)


class GatedAttention(nn.Module):
    """u_k = w_kᵀ(Dropout(g(V h)) ⊙ Dropout(σ(U h))), for each branch k."""

    def __init__(
        self, width: int, branches: int = 1, *, activation: str = "tanh", bias: bool = False, dropout: bool = True
    ) -> None:
        super().__init__()
        # V above U in one matrix, for one product in place of two; each is initialised for its own size.
        self.gates = linear(WIDTH, 2 * width, bias)
        for half in self.gates.weight.data.chunk(2):
            nn.init.xavier_normal_(half)
        self.activation = {"tanh": nn.Tanh, "relu": nn.ReLU}[activation]()
        self.dropout = QuarterDropout(2) if dropout else nn.Identity()
        self.output = scorer(width, branches, bias)

    def forward(self, embeddings: Tensor) -> Tensor:
        return in_chunks(self._score, embeddings).mT  # (K, N)

    def _score(self, embeddings: Tensor) -> Tensor:
        content, gate = self.gates(embeddings).chunk(2, dim=-1)  # (N, width) each
        return self.output(self.dropout(self.activation(content) * gate.sigmoid()))  # both gates' dropout in one
