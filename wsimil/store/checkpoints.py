"""checkpoint_<stage>.h5: a fit between two epochs. It is removed when its fold is finished."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wsimil.store import hdf5

Arrays = dict[str, np.ndarray]


def write_checkpoint(path: Path, origin_fingerprint: str, groups: Mapping[str, Arrays]) -> None:
    with hdf5.create(path, "checkpoint") as file:
        file.attrs["origin_fingerprint"] = origin_fingerprint
        for name, arrays in groups.items():
            file.create_group(name).update(arrays)


def read_checkpoint(path: Path, origin_fingerprint: str) -> dict[str, Arrays] | None:
    """None if it is of another fit."""
    with hdf5.read(path, "checkpoint") as file:
        if file.attrs["origin_fingerprint"] != origin_fingerprint:
            return None
        return {name: {key: values[...] for key, values in group.items()} for name, group in file.items()}
