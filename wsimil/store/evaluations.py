"""evaluation.h5: one model's removal curves and per-slide metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from wsimil.store import hdf5


@dataclass(frozen=True)
class SlideResults:
    """Arrays with a row per slide, under names such as `attention/aupc`."""

    slide_ids: Sequence[str]
    arrays: Mapping[str, np.ndarray]


def write_evaluation(path: Path, origin: Mapping[str, str], sections: Mapping[str, SlideResults]) -> None:
    with hdf5.create(path, "evaluation") as file:
        file.attrs.update(origin)
        for name, results in sections.items():
            group = file.create_group(name)
            group["slide_id"] = np.array(results.slide_ids, h5py.string_dtype())
            group.update(results.arrays)


def read_section_names(path: Path) -> list[str]:
    with hdf5.read(path, "evaluation") as file:
        return list(file)
