"""Random weights, which take as long as real ones and need neither an account nor a network."""

from pathlib import Path

import timm
import torch

from wsimil.features.encoders import ENCODERS


def random_weights(encoder: str, seed: int) -> Path:
    spec, path = ENCODERS[encoder], Path(f"{encoder}.pt").absolute()
    torch.manual_seed(seed)
    state = timm.create_model(spec.architecture, num_classes=0, **spec.arguments).state_dict()
    for name, values in state.items():
        if name.endswith(("bn3.weight", ".gamma")):  # timm starts them near zero, which would hide every block
            values.fill_(0.2)
    torch.save(state, path)
    return path
