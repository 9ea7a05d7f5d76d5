"""CLAM's HDF5 files: h5_files/<id>.h5 has features and coordinates, patches/<id>.h5 coordinates and their size."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from wsimil.errors import WsimilError, listing, require
from wsimil.store.tiles import Geometry


def read_clam_features(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """With the coordinates, where the file has them."""
    with _open(path, "features") as file:
        return file["features"][()], file["coords"][()] if "coords" in file else None


def read_clam_patches(path: Path) -> tuple[np.ndarray, Geometry]:
    with _open(path, "coords") as file:
        stated = file["coords"].attrs
        require(
            {"patch_size", "patch_level", "downsample"} <= stated.keys(),
            f"{path} does not state its tiles' size. Give --patches the folder that create_patches_fp.py wrote.",
        )
        size, level = int(stated["patch_size"]), int(stated["patch_level"])
        # CLAM steps by the whole part of the downsample. Rounding instead gives what a tile covers: 4 for 3.9998.
        return file["coords"][()], Geometry(size, level, size * round(stated["downsample"][0]))


@contextmanager
def _open(path: Path, needed: str) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            require(
                isinstance(file.get(needed), h5py.Dataset),
                f"{path} has no dataset named {needed}, only {listing(file) or 'nothing'}. Check the folder.",
            )
            yield file
    except PermissionError:
        raise
    except OSError as error:
        raise WsimilError(f"{path} is truncated, damaged or not HDF5. Copy it again.") from error
