"""model.h5: one trained model, with all that is needed to use it and to tell whether it is stale."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsimil.store import hdf5
from wsimil.store.features import FeaturesHeader
from wsimil.store.fingerprint import fingerprint
from wsimil.store.tiles import TilesHeader


@dataclass(frozen=True)
class ModelOrigin:
    """What a model is trained from. The same origin gives the same model."""

    recipe: dict[str, Any]
    feature_set: dict[str, Any]
    classes: list[str]
    positive: int
    labels_fingerprint: str
    split_fingerprint: str
    features_fingerprint: str


@dataclass(frozen=True)
class ModelOutcome:
    threshold: float  # on the positive class's probability; NaN with more than two classes
    best_epoch: int
    positive_is_guess: bool
    device: str
    fingerprint: str
    counts: dict[str, Any]  # for each side of the split: its patients, and its slides of each class
    inputs: dict[str, Any]  # how most of its bags were made, and how their patients were found
    slide_fingerprints: dict[str, str]  # by which `predict` knows a slide under another name


def features_fingerprint(headers: Mapping[str, FeaturesHeader | TilesHeader], slide_ids: Iterable[str]) -> str:
    """Of these slides' features, or of their tiles where the encoder is trained too."""
    return fingerprint(*(headers[slide_id].fingerprint for slide_id in sorted(slide_ids)))


def write_model(
    path: Path,
    origin: ModelOrigin,
    outcome: ModelOutcome,
    weights: Mapping[str, np.ndarray],
    encoder_weights: Mapping[str, np.ndarray],
    history: Mapping[str, Sequence[float]],
) -> None:
    with hdf5.create(path, "model") as file:
        hdf5.write_record(file, origin)
        hdf5.write_record(file, outcome)
        file.create_group("weights").update(weights)
        if encoder_weights:
            file.create_group("encoder").update(encoder_weights)
        file.create_group("history").update(history)


def read_model_header(path: Path) -> tuple[ModelOrigin, ModelOutcome]:
    with hdf5.read(path, "model") as file:
        return hdf5.read_record(file, ModelOrigin), hdf5.read_record(file, ModelOutcome)


def read_model_weights(path: Path, group: str = "weights") -> dict[str, np.ndarray]:
    with hdf5.read(path, "model") as file:
        return {name: values[...] for name, values in file[group].items()}


def read_model_history(path: Path) -> dict[str, np.ndarray]:
    return read_model_weights(path, "history")
