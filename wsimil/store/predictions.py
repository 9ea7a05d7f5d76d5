"""predictions.h5: what one model makes of its test slides, tile by tile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from wsimil.store import hdf5
from wsimil.store.tiles import Geometry


@dataclass(frozen=True)
class SlidePrediction:
    """The slides of a patient's bag are neighbours in the file, and each has the whole bag's prediction."""

    slide_id: str
    bag_id: str
    case_id: str
    label: int
    predicted: int
    logits: np.ndarray  # (C,)
    probabilities: np.ndarray  # (C,)
    patch_size_level0: int  # 0 where the tiles' places or size are not known
    level0_mpp: float  # 0 where it is not known
    input_fingerprint: str  # of the features, or of the tiles that a fine-tuned encoder read
    bounds_x: int  # where the scanned area starts, which is QuPath's origin
    bounds_y: int
    tile_count: int
    slide_fingerprint: str  # empty for an import

    @staticmethod
    def placed(geometry: Geometry, tiles: int, input_fingerprint: str, slide_fingerprint: str) -> dict[str, Any]:
        """The fields that say where the bag came from."""
        kept = {name: getattr(geometry, name) for name in ("patch_size_level0", "level0_mpp", "bounds_x", "bounds_y")}
        return kept | {
            "tile_count": tiles,
            "input_fingerprint": input_fingerprint,
            "slide_fingerprint": slide_fingerprint,
        }

    @property
    def likeliest(self) -> int:
        """Unlike `predicted`, whatever the threshold."""
        return int(self.probabilities.argmax())

    @property
    def bounds_corner(self) -> tuple[int, int]:
        return int(self.bounds_x), int(self.bounds_y)


@dataclass(frozen=True)
class TileScores:
    """None stands for what the model does not have, or what was not asked for."""

    coords: np.ndarray  # (N, 2); −1 where they are not known
    attention: np.ndarray | None = None  # (N, 1), or (N, C) where each class has its own
    attention_across_slides: np.ndarray | None = None  # where `attention` ranks within a slide only
    share: np.ndarray | None = None  # (N, C): they sum to the bag's logits
    contribution: np.ndarray | None = None  # (N, C)
    tile_logits: np.ndarray | None = None  # (N, C), where any part of the bag has their attention-weighted mean
    features: np.ndarray | None = None  # (N, D), from a fine-tuned encoder


@dataclass(frozen=True)
class Predictions:
    model_fingerprint: str
    blank_logits: np.ndarray  # (C,), for a bag of one all-zero tile
    slides: list[SlidePrediction]
    tile_datasets: list[str]

    @cached_property
    def bags(self) -> list[list[SlidePrediction]]:
        return [list(slides) for _, slides in groupby(self.slides, lambda slide: slide.bag_id)]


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
                if values is not None:
                    put(f"tiles/{name}", values, offsets[row], offsets[-1])


def read_predictions(path: Path) -> Predictions:
    with hdf5.read(path, "predictions") as file:
        columns = [(file[f.name].asstr() if f.type is str else file[f.name])[:] for f in fields(SlidePrediction)]
        slides = [SlidePrediction(*row) for row in zip(*columns, strict=True)]
        return Predictions(file.attrs["model_fingerprint"], file["blank_logits"][:], slides, list(file["tiles"]))


def read_tile_scores(
    path: Path, groups: Iterable[Sequence[SlidePrediction]], with_features: bool = False
) -> Iterator[TileScores]:
    """For each group, a slide or a bag's slides. One at a time, to keep memory flat."""
    with hdf5.read(path, "predictions") as file:
        spans = dict(zip(file["slide_id"].asstr()[:], pairwise(file["tile_offsets"][:]), strict=True))
        datasets = {name: values for name, values in file["tiles"].items() if with_features or name != "features"}
        for slides in groups:
            rows = slice(spans[slides[0].slide_id][0], spans[slides[-1].slide_id][1])
            yield TileScores(**{name: dataset[rows] for name, dataset in datasets.items()})
