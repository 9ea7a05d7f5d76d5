"""predictions.h5: what one model makes of its test slides, tile by tile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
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
    path: Path,
    model_fingerprint: str,
    blank_logits: np.ndarray,
    tile_counts: Sequence[int],
    slides: Iterable[tuple[SlidePrediction, TileScores]],
) -> None:
    """Each slide goes straight into datasets that all share.

    A group per slide would leave small, lasting allocations among torch's large ones, and the fragmented heap
    would grow by megabytes a slide.
    """
    offsets = np.cumsum([0, *tile_counts])
    with hdf5.create(path, "predictions") as file:
        file.attrs["model_fingerprint"] = model_fingerprint
        file.update(blank_logits=blank_logits, tile_offsets=offsets)
        datasets: dict[str, h5py.Dataset] = {}

        def put(name: str, values: np.ndarray, start: int, total: int) -> None:
            if name not in datasets:
                datasets[name] = file.create_dataset(name, (total, *values.shape[1:]), values.dtype)
            datasets[name][start : start + len(values)] = values

        for row, (slide, tiles) in enumerate(slides):
            for name, value in vars(slide).items():
                dtype = h5py.string_dtype() if isinstance(value, str) else None
                put(name, np.array([value], dtype), row, len(tile_counts))
            for name, values in vars(tiles).items():
                put(f"tiles/{name}", values, offsets[row], offsets[-1])


def read_predictions(path: Path) -> Predictions:
    with hdf5.read(path, "predictions") as file:
        columns = [(file[f.name].asstr() if f.type is str else file[f.name])[:] for f in fields(SlidePrediction)]
        slides = [SlidePrediction(*row) for row in zip(*columns, strict=True)]
        return Predictions(file.attrs["model_fingerprint"], file["blank_logits"][:], slides)


def read_tile_scores(path: Path, slide_ids: Iterable[str]) -> Iterator[TileScores]:
    """One slide at a time, to keep memory flat."""
    with hdf5.read(path, "predictions") as file:
        spans = dict(zip(file["slide_id"].asstr()[:], pairwise(file["tile_offsets"][:]), strict=True))
        datasets = [file["tiles"][field.name] for field in fields(TileScores)]
        for slide_id in slide_ids:
            yield TileScores(*(dataset[slice(*spans[slide_id])] for dataset in datasets))
