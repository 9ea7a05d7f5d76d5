"""CLAM: patches/<id>.h5 has coordinates and their size, h5_files/<id>.h5 features beside coordinates, and
pt_files/<id>.pt features alone. No file states a scale.
"""

import io
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from wsimil.exchange.outgoing import Outgoing
from wsimil.store.atomic import write_bytes
from wsimil.store.foreign import Attributes, write_foreign
from wsimil.store.tiles import Geometry
from wsimil.tables.cells import csv_text

_TWICE_A_USUAL_TILE = 448


def stated_geometry(stated: Attributes) -> Geometry | None:
    if not {"patch_size", "patch_level", "downsample"} <= stated.keys():
        return None
    size, level = int(stated["patch_size"]), int(stated["patch_level"])
    # CLAM steps by the whole part of the downsample. Rounding instead gives what a tile covers: 4 for 3.9998.
    return Geometry(size, level, size * round(stated["downsample"][0]))


def with_nominal_scale(geometry: Geometry) -> Geometry:
    """From the slide's pixel size. 512 px at 40x covers what 256 px at 20x does, and so gets the same name."""
    size = geometry.patch_size or geometry.patch_size_level0
    while size >= _TWICE_A_USUAL_TILE and size % 2 == 0:
        size //= 2
    mpp = geometry.level0_mpp * geometry.patch_size_level0 / size
    return replace(geometry, tile_size=size, requested_mpp=2.0 ** round(math.log2(mpp)))


def grid_step(coords: np.ndarray) -> int:
    """The commonest gap between neighbours in a row or column; 0 if no tile has such a neighbour."""
    gaps = []
    for along, across in (coords.T, coords.T[::-1]):
        order = np.lexsort((along, across))
        gaps.append(np.diff(along[order])[np.diff(across[order]) == 0])
    steps, counts = np.unique(np.concatenate(gaps), return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) else 0


def paths(folder: Path, bag: Outgoing) -> dict[str, Path]:
    if bag.coords is not None and len(bag.coords) == 0:
        return {}
    by_kind = {}
    if bag.coords is not None and bag.geometry.patch_size_level0:
        by_kind["patches"] = folder / "patches" / f"{bag.slide_id}.h5"
    if bag.features is not None:
        by_kind["h5_files"] = folder / "h5_files" / f"{bag.slide_id}.h5"
        # Last, since only its .h5 shows that an export wrote it.
        by_kind["pt_files"] = folder / "pt_files" / f"{bag.slide_id}.pt"
    return by_kind


def write(kind: str, path: Path, bag: Outgoing) -> None:
    geometry = bag.geometry
    if kind == "patches":
        size = geometry.patch_size or geometry.patch_size_level0
        downsample = np.full(2, geometry.patch_size_level0 / size)
        level_size = ((geometry.level0_width, geometry.level0_height) / downsample).astype(np.int64)
        stated = {"patch_size": size, "patch_level": geometry.patch_level, "downsample": downsample}
        stated |= {"level_dim": level_size, "downsampled_level_dim": level_size, "name": bag.slide_id}
        write_foreign(path, bag.mark, coords=(bag.coords_for("CLAM"), stated))
    elif kind == "h5_files":
        datasets = {"features": np.asarray(bag.features, np.float32), "coords": bag.coords}
        write_foreign(path, bag.mark, **{name: (values, {}) for name, values in datasets.items() if values is not None})
    else:
        import torch  # takes seconds to load, and coordinates do not need it

        content = io.BytesIO()
        torch.save(torch.from_numpy(np.asarray(bag.features, np.float32)), content)
        write_bytes(path, content.getvalue())


def slide_list(file_names: Mapping[str, str]) -> str:
    """What CLAM's extraction takes as --csv_path."""
    return csv_text(("slide_id", "process", "status"), [(name, 0, "processed") for name in file_names.values()])
