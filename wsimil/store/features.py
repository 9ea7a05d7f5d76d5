"""features/<encoder>/<slide_id>.h5: one feature vector per tile, beside the tiles' coordinates."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wsimil.store import hdf5
from wsimil.store.atomic import write_bytes
from wsimil.store.fingerprint import Fingerprint
from wsimil.store.tiles import Geometry

# In place of the hash of weights that wsimil never saw. The name that the files give their encoder may follow.
IMPORTED = "imported"
_CALIBRATION = ".int8.json"


@dataclass(frozen=True)
class FeaturesOrigin:
    """What made the file. For an import, the two fingerprints are of the features and of the files they came from."""

    encoder: str
    weights_hash: str
    slide_fingerprint: str
    tiles_fingerprint: str
    reader: str
    precision: str = ""
    device: str = ""
    batch_size: int = 0
    workers: int = 0
    icc_profile_applied: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # what else a new slide's features must be made with

    @property
    def is_imported(self) -> bool:
        return self.weights_hash.startswith(IMPORTED)


@dataclass(frozen=True)
class FeaturesHeader:
    geometry: Geometry
    origin: FeaturesOrigin
    count: int
    width: int
    nbytes: int
    fingerprint: str
    damaged_tiles: int


def write_features(
    path: Path,
    batches: Iterable[np.ndarray],
    width: int,
    dtype: str,
    count: int,
    coords: np.ndarray | None,
    geometry: Geometry,
    origin: FeaturesOrigin,
) -> None:
    """Write the batches as they come, so that a slide's features are never all in memory.

    A row of NaN stands for a damaged tile. It is left out with its coordinates, and counted.
    """
    content, is_sound = Fingerprint().add(repr(geometry)), np.ones(count, bool)
    with hdf5.create(path, "features") as file:
        hdf5.write_record(file, origin)
        features = file.create_dataset("features", (count, width), dtype)
        row = 0
        for batch in batches:
            features[row : row + len(batch)] = batch
            is_sound[row : row + len(batch)] = ~np.isnan(batch[:, 0])
            content.add(batch)
            row += len(batch)
        if not is_sound.all():
            kept = features[()][is_sound]
            del features, file["features"]  # which frees its place in the file
            file["features"] = kept
        if coords is not None:
            hdf5.write_record(file.create_dataset("coords", data=coords[is_sound], dtype=np.int64), geometry)
            content.add(coords)
        else:
            hdf5.write_record(file["features"], geometry)
        file.attrs.update(fingerprint=str(content), damaged_tiles=count - is_sound.sum())


def read_features_header(path: Path) -> FeaturesHeader:
    with hdf5.read(path, "features") as file:
        geometry = hdf5.read_record(file["coords"] if "coords" in file else file["features"], Geometry)
        origin, features = hdf5.read_record(file, FeaturesOrigin), file["features"]
        count, width = features.shape
        identity, damaged = file.attrs["fingerprint"], int(file.attrs["damaged_tiles"])
        return FeaturesHeader(geometry, origin, count, width, features.nbytes, identity, damaged)


def read_features(path: Path, rows: np.ndarray | None = None) -> np.ndarray:
    """All rows, or these, which must rise."""
    with hdf5.read(path, "features") as file:
        return file["features"][slice(None) if rows is None else rows]


def read_feature_coords(path: Path) -> np.ndarray | None:
    with hdf5.read(path, "features") as file:
        return file["coords"][:] if "coords" in file else None


def write_calibration(folder: Path, purpose: str, ranges: Mapping[str, list[float]]) -> None:
    """For jobs that start before any slide is finished. Each slide's file holds a copy."""
    write_bytes(folder / _CALIBRATION, json.dumps({purpose: ranges}).encode())


def read_calibration(folder: Path, purpose: str) -> dict[str, list[float]] | None:
    with suppress(FileNotFoundError, ValueError):
        return json.loads((folder / _CALIBRATION).read_bytes()).get(purpose)
    return None
