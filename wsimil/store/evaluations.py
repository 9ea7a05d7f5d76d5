"""evaluation.h5: one model's removal curves and per-slide metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from wsimil.store import hdf5


@dataclass(frozen=True)
class SlideResults:
    """Arrays with a row per slide, or per patient's bag, under names such as `attention/aupc`."""

    slide_ids: Sequence[str]
    arrays: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Evaluation:
    model_fingerprint: str
    sections: dict[str, SlideResults]


def write_evaluation(
    path: Path, model_fingerprint: str, origin: Mapping[str, str], sections: Mapping[str, SlideResults]
) -> None:
    with hdf5.create(path, "evaluation") as file:
        file.attrs.update(origin, model_fingerprint=model_fingerprint)
        for name, results in sections.items():
            group = file.create_group(name)
            group["slide_id"] = np.array(results.slide_ids, h5py.string_dtype())
            group.update(results.arrays)


def read_evaluation(path: Path) -> Evaluation:
    with hdf5.read(path, "evaluation") as file:
        return Evaluation(file.attrs["model_fingerprint"], {name: _results(group) for name, group in file.items()})


def read_evaluation_origin(path: Path) -> dict[str, str]:
    with hdf5.read(path, "evaluation") as file:
        return dict(file.attrs)


def _results(section: h5py.Group) -> SlideResults:
    scores = {score: group for score, group in section.items() if isinstance(group, h5py.Group)}
    arrays = {f"{score}/{name}": values[:] for score, group in scores.items() for name, values in group.items()}
    return SlideResults(section["slide_id"].asstr()[:].tolist(), arrays)
