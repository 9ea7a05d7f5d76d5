"""CIA-MIL's loss: the prediction should owe itself to the attention."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from wsimil.errors import require_choice


@dataclass(frozen=True)
class CounterfactualLoss:
    """λ·CE(ℓ − ℓ̄, y), where ℓ̄ is the prediction with the attention replaced. Add it to any attention model's loss."""

    kind: str = "random"
    weight: float = 0.2

    def __post_init__(self) -> None:
        require_choice("--cia", self.kind, ("random", "uniform"))

    def __call__(self, logits: Tensor, attention: Tensor, predict: Callable[[Tensor], Tensor], label: Tensor) -> Tensor:
        """`attention` has the tiles last and gives only its shape; `predict` turns such weights into logits."""
        draw = torch.rand_like if self.kind == "random" else torch.zeros_like
        # Nothing is detached: the embedding and the head learn through both branches.
        effect = logits - predict(draw(attention).softmax(-1))  # (C,)
        return self.weight * cross_entropy(effect, label)
