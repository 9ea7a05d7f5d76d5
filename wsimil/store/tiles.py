"""tiles/<slide_id>.h5: a slide's tile grid and tissue outline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wsimil.settings import DEFAULT_MPP_TOLERANCE, Tiling
from wsimil.store import hdf5
from wsimil.store.fingerprint import fingerprint


@dataclass(frozen=True)
class Geometry:
    """The attributes of `coords`. The first two have CLAM's names and meaning. What an import does not know is 0."""

    patch_size: int = 0  # pixels read at `patch_level`
    patch_level: int = 0
    patch_size_level0: int = 0
    mpp: float = 0.0  # the true scale of a tile of `tile_size` pixels
    requested_mpp: float = 0.0
    tile_size: int = 0
    overlap: int = 0
    level0_mpp: float = 0.0
    level0_width: int = 0
    level0_height: int = 0
    bounds_x: int = 0  # where the scanned area starts, which is QuPath's origin
    bounds_y: int = 0

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.tile_size, self.requested_mpp, self.overlap)


@dataclass(frozen=True)
class TilesOrigin:
    """What made the file."""

    slide_path: str
    slide_path_from_work: str
    slide_fingerprint: str
    mpp_source: str
    segmentation: dict[str, Any]
    mpp_tolerance: float = DEFAULT_MPP_TOLERANCE
    shares: dict[str, float] = field(default_factory=dict)  # what the contact sheet judges a slide by

    @property
    def settings(self) -> dict[str, Any]:
        """Beyond the tiling, what a new slide must be tiled with to be like this one."""
        return {"segmentation": self.segmentation, "mpp_tolerance": self.mpp_tolerance}


@dataclass(frozen=True)
class TilesHeader:
    geometry: Geometry
    origin: TilesOrigin
    count: int
    fingerprint: str


def write_tiles(
    path: Path, coords: np.ndarray, geometry: Geometry, origin: TilesOrigin, tissue: Sequence[Sequence[np.ndarray]]
) -> None:
    """`tissue` lists each piece's rings in level-0 pixels: its outline, then its holes."""
    rings = [ring for piece in tissue for ring in piece]
    with hdf5.create(path, "tiles") as file:
        hdf5.write_record(file, origin)
        file.attrs["fingerprint"] = fingerprint(origin.slide_fingerprint, repr(geometry), coords)
        hdf5.write_record(file.create_dataset("coords", data=coords, dtype=np.int64), geometry)
        file["tissue/points"] = np.concatenate([np.empty((0, 2)), *rings]).astype(np.float32)
        file["tissue/ring_offsets"] = np.cumsum([0, *map(len, rings)])
        file["tissue/piece_offsets"] = np.cumsum([0, *map(len, tissue)])


def read_tiles_header(path: Path) -> TilesHeader:
    with hdf5.read(path, "tiles") as file:
        coords = file["coords"]
        geometry, origin = hdf5.read_record(coords, Geometry), hdf5.read_record(file, TilesOrigin)
        return TilesHeader(geometry, origin, len(coords), file.attrs["fingerprint"])


def read_coords(path: Path) -> np.ndarray:
    with hdf5.read(path, "tiles") as file:
        return file["coords"][:]
