"""predictions.h5: what one model makes of its test slides, tile by tile."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import h5py
import numpy as np

from wsimil.store import hdf5


@dataclass(frozen=True)
class SlidePrediction:
    slide_id: str
    case_id: str
    label: int
    predicted: int
    logits: np.ndarray  # (C,)
    probabilities: np.ndarray  # (C,)
    patch_size_level0: int


@dataclass(frozen=True)
class TileScores:
    coords: np.ndarray  # (N, 2)
    attention: np.ndarray  # (N,), before the softmax
    tile_logits: np.ndarray  # (N, C): the head applied to each tile
    contribution: np.ndarray  # (N, C)


@dataclass(frozen=True)
class Predictions:
    model_fingerprint: str
    blank_logits: np.ndarray  # (C,), for a bag of all-zero features
    slides: list[SlidePrediction]


def write_predictions(
    path: Path, model_fingerprint: str, blank_logits: np.ndarray, slides: Iterable[tuple[SlidePrediction, TileScores]]
) -> None:
    with hdf5.create(path, "predictions") as file:
        file.attrs["model_fingerprint"] = model_fingerprint
        file["blank_logits"] = blank_logits
        rows = []
        for slide, tiles in slides:
            file.create_group(f"tiles/{slide.slide_id}").update(vars(tiles))
            rows.append(slide)
        for field in fields(SlidePrediction):
            dtype = h5py.string_dtype() if field.type is str else None
            file.create_dataset(field.name, data=[getattr(row, field.name) for row in rows], dtype=dtype)


def read_predictions(path: Path) -> Predictions:
    with hdf5.read(path, "predictions") as file:
        columns = [(file[f.name].asstr() if f.type is str else file[f.name])[:] for f in fields(SlidePrediction)]
        slides = [SlidePrediction(*row) for row in zip(*columns, strict=True)]
        return Predictions(file.attrs["model_fingerprint"], file["blank_logits"][:], slides)


def read_tile_scores(path: Path, slide_ids: Iterable[str]) -> Iterator[TileScores]:
    """One slide at a time, to keep memory flat."""
    with hdf5.read(path, "predictions") as file:
        for slide_id in slide_ids:
            yield TileScores(*(file["tiles"][slide_id][field.name][:] for field in fields(TileScores)))
