"""Whole-slide pathology from slides to multiple-instance models, and whether their heatmaps tell the truth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsimil.errors import WsimilError
from wsimil.importing import without_collections

if TYPE_CHECKING:
    from wsimil.checks.doctor import doctor
    from wsimil.checks.status import status
    from wsimil.evaluation.comparison import compare
    from wsimil.exchange.export import export
    from wsimil.exchange.stage import import_features
    from wsimil.features.stage import extract
    from wsimil.prediction.stage import predict
    from wsimil.reports.stage import evaluate
    from wsimil.slides.stage import tile
    from wsimil.studies.stage import study
    from wsimil.training.saved import load_model
    from wsimil.training.stage import train
    from wsimil.viewer.server import view
    from wsimil.visuals.heatmaps import heatmap

__all__ = [
    "WsimilError",
    "compare",
    "doctor",
    "evaluate",
    "export",
    "extract",
    "heatmap",
    "import_features",
    "load_model",
    "predict",
    "status",
    "study",
    "tile",
    "train",
    "view",
]

_HOMES = {
    "tile": "slides.stage",
    "extract": "features.stage",
    "import_features": "exchange.stage",
    "export": "exchange.export",
    "status": "checks.status",
    "doctor": "checks.doctor",
    "train": "training.stage",
    "evaluate": "reports.stage",
    "heatmap": "visuals.heatmaps",
    "view": "viewer.server",
    "predict": "prediction.stage",
    "compare": "evaluation.comparison",
    "study": "studies.stage",
    "load_model": "training.saved",
}


def __getattr__(name: str) -> Any:
    # A stage is imported on first use, because torch takes seconds to load and not every stage needs it.
    if name not in _HOMES:
        raise AttributeError(f"module 'wsimil' has no attribute {name!r}")
    with without_collections():
        return getattr(import_module(f"wsimil.{_HOMES[name]}"), name)
