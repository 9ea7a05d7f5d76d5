"""A trained model, back from its file."""

from pathlib import Path

import torch

from wsimil import limits
from wsimil.errors import require
from wsimil.models.base import MILModel
from wsimil.models.registry import build_model
from wsimil.settings import Recipe
from wsimil.store.models import read_model_header, read_model_weights
from wsimil.store.work import PathLike


def load_model(path: PathLike) -> MILModel:
    """The model in a fold's model.h5, on the CPU and in evaluation mode."""
    origin, _ = read_model_header(Path(path))
    width, weights = origin.feature_set["width"], read_model_weights(Path(path))
    require(
        width <= limits.FEATURE_WIDTH and len(origin.classes) <= limits.CLASSES,
        f"{path} is over the limit of {limits.FEATURE_WIDTH:,} features or {limits.CLASSES:,} classes. Train it again.",
    )
    model = build_model(Recipe(**origin.recipe), width, len(origin.classes))
    model.load_state_dict({name: torch.as_tensor(values) for name, values in weights.items()})
    return model.eval()
