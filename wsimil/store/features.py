"""features/<encoder>/<slide_id>.h5: one feature vector per tile, beside the tiles' coordinates."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsimil.store import hdf5
from wsimil.store.fingerprint import Fingerprint
from wsimil.store.tiles import Geometry


@dataclass(frozen=True)
class FeaturesOrigin:
    """What made the file."""

    encoder: str
    weights_hash: str
    slide_fingerprint: str
    tiles_fingerprint: str
    reader: str
    precision: str
    device: str
    batch_size: int
    workers: int
    icc_profile_applied: bool = False


@dataclass(frozen=True)
class FeaturesHeader:
    geometry: Geometry
    origin: FeaturesOrigin
    count: int
    width: int
    fingerprint: str


def write_features(
    path: Path,
    batches: Iterable[np.ndarray],
    width: int,
    dtype: str,
    coords: np.ndarray,
    geometry: Geometry,
    origin: FeaturesOrigin,
) -> None:
    """Write the batches as they come, so that a slide's features are never all in memory."""
    content = Fingerprint().add(coords)
    with hdf5.create(path, "features") as file:
        hdf5.write_record(file, origin)
        hdf5.write_record(file.create_dataset("coords", data=coords, dtype=np.int64), geometry)
        features = file.create_dataset("features", (len(coords), width), dtype)
        row = 0
        for batch in batches:
            features[row : row + len(batch)] = batch
            content.add(batch)
            row += len(batch)
        file.attrs["fingerprint"] = str(content)


def read_features_header(path: Path) -> FeaturesHeader:
    with hdf5.read(path, "features") as file:
        geometry, origin = hdf5.read_record(file["coords"], Geometry), hdf5.read_record(file, FeaturesOrigin)
        count, width = file["features"].shape
        return FeaturesHeader(geometry, origin, count, width, file.attrs["fingerprint"])


def read_features(path: Path) -> np.ndarray:
    with hdf5.read(path, "features") as file:
        return file["features"][:]


def read_feature_coords(path: Path) -> np.ndarray:
    with hdf5.read(path, "features") as file:
        return file["coords"][:]
