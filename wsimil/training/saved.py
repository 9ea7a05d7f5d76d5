"""A trained model, back from its file."""

from pathlib import Path

import torch

from wsimil.models.base import MILModel
from wsimil.models.registry import build_model
from wsimil.settings import Recipe
from wsimil.store.models import read_model_header, read_model_weights
from wsimil.store.work import PathLike


def load_model(path: PathLike) -> MILModel:
    """The model in a fold's model.h5, on the CPU and in evaluation mode."""
    origin, _ = read_model_header(Path(path))
    model = build_model(Recipe(**origin.recipe), origin.feature_set["width"], len(origin.classes))
    model.load_state_dict({name: torch.as_tensor(values) for name, values in read_model_weights(Path(path)).items()})
    return model.eval()
