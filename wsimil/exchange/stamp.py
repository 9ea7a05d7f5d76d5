"""STAMP: <extractor>/<id>.h5, with float16 features and coordinates in micrometres."""

import re
from pathlib import Path

import numpy as np

from wsimil.errors import require
from wsimil.exchange.clam import grid_step
from wsimil.exchange.outgoing import Outgoing
from wsimil.store.foreign import Attributes, write_foreign
from wsimil.store.tiles import Geometry

FEATURE_NAMES = ("feats", "patch_embeddings")
FOLDER_NAME = re.compile(r"(.+)-[0-9a-f]{8}")  # the extractor, and a hash of STAMP's code

# The first versions stated nothing, and counted in pixels of such a tile.
_FIRST_TILE_UM, _FIRST_TILE_SIZE = 256, 224


def stated_geometry(stated: Attributes) -> Geometry:
    size = int(stated.get("tile_size_px", _FIRST_TILE_SIZE))
    return Geometry(tile_size=size, requested_mpp=round((_tile_um(stated) or _FIRST_TILE_UM) / size, 6))


def in_micrometres(path: Path, coords: np.ndarray, stated: Attributes) -> np.ndarray:
    if _tile_um(stated):
        return coords.astype(float)
    step = grid_step(np.rint(coords).astype(np.int64))
    require(step % _FIRST_TILE_SIZE == 0, f"{path} states no unit for its coordinates. Extract it with a newer STAMP.")
    return coords.astype(float) * _FIRST_TILE_UM / _FIRST_TILE_SIZE


def paths(folder: Path, bag: Outgoing) -> dict[str, Path]:
    require(bag.features is not None, f"{bag.slide_id} has no features, which STAMP needs. Run `wsimil extract`.")
    bag.require_placed("STAMP", has_scale=bool(bag.geometry.level0_mpp and bag.geometry.tile_size))
    return {"features": folder / bag.encoder / f"{bag.slide_id}.h5"} if bag.count else {}


def write(kind: str, path: Path, bag: Outgoing) -> None:
    with np.errstate(over="ignore"):
        features = np.asarray(bag.features, np.float16)
    require(bool(np.isfinite(features).all()), f"{bag.source} has features too large for STAMP's float16.")
    geometry = bag.geometry
    # No stamp_version: STAMP refuses one above its own.
    stated = {"extractor": bag.encoder, "unit": "um", "feat_type": "tile", "tile_size_px": geometry.tile_size}
    stated["tile_size_um"] = geometry.patch_size_level0 * geometry.level0_mpp
    coords = (bag.coords_for("STAMP") * geometry.level0_mpp).astype(np.float32)
    write_foreign(path, stated | bag.mark, feats=(features, {}), coords=(coords, {}))


def _tile_um(stated: Attributes) -> float:
    return float(stated.get("tile_size_um", stated.get("tile_size", 0) if stated.get("unit") == "um" else 0))
