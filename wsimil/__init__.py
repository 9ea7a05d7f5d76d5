"""Whole-slide pathology from slides to multiple-instance models, and whether their heatmaps tell the truth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsimil.errors import WsimilError

if TYPE_CHECKING:
    from wsimil.evaluation.stage import evaluate
    from wsimil.features.stage import extract
    from wsimil.slides.stage import tile
    from wsimil.training.saved import load_model
    from wsimil.training.stage import train

__all__ = ["WsimilError", "evaluate", "extract", "load_model", "tile", "train"]

_HOMES = {
    "tile": "slides.stage",
    "extract": "features.stage",
    "train": "training.stage",
    "evaluate": "evaluation.stage",
    "load_model": "training.saved",
}


def __getattr__(name: str) -> Any:
    # A stage is imported on first use, because torch takes seconds to load and only two stages need it.
    if name not in _HOMES:
        raise AttributeError(f"module 'wsimil' has no attribute {name!r}")
    return getattr(import_module(f"wsimil.{_HOMES[name]}"), name)
