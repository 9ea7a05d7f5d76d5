"""TRIDENT: a folder per tiling, with patches/<id>_patches.h5 and features_<encoder>/<id>.h5."""

from pathlib import Path

import numpy as np

from wsimil.exchange.outgoing import Outgoing
from wsimil.settings import MPP_AT_1X
from wsimil.store.foreign import Attributes, write_foreign
from wsimil.store.tiles import Geometry

FEATURES_PREFIX = "features_"
PATCHES_SUFFIX = "_patches"


def stated_geometry(stated: Attributes) -> Geometry | None:
    if not {"patch_size", "patch_size_level0", "target_magnification"} <= stated.keys():
        return None
    return Geometry(
        patch_size_level0=round(stated["patch_size_level0"]),
        requested_mpp=round(MPP_AT_1X / float(stated["target_magnification"]), 9),
        tile_size=int(stated["patch_size"]),  # at the target magnification, where CLAM's is at a level
        overlap=int(stated.get("overlap", 0)),
        level0_width=int(stated.get("level0_width", 0)),
        level0_height=int(stated.get("level0_height", 0)),
    )


def paths(folder: Path, bag: Outgoing) -> dict[str, Path]:
    geometry = bag.geometry
    bag.require_placed("TRIDENT", has_scale=bool(geometry.requested_mpp))
    tiling = folder / f"{MPP_AT_1X / geometry.requested_mpp:g}x_{geometry.tile_size}px_{geometry.overlap}px_overlap"
    by_kind = {"patches": tiling / "patches" / f"{bag.slide_id}{PATCHES_SUFFIX}.h5"}
    if bag.features is not None:
        by_kind["features"] = tiling / f"{FEATURES_PREFIX}{bag.encoder}" / f"{bag.slide_id}.h5"
    return by_kind


def write(kind: str, path: Path, bag: Outgoing) -> None:
    geometry, magnification = bag.geometry, MPP_AT_1X / bag.geometry.requested_mpp
    stated = {
        "patch_size": geometry.tile_size,
        "patch_size_level0": geometry.patch_size_level0,
        # Its reader goes by the ratio of the two.
        "level0_magnification": _whole_if_near(magnification * geometry.patch_size_level0 / geometry.tile_size),
        "target_magnification": _whole_if_near(magnification),
        "overlap": geometry.overlap,
        "name": bag.slide_id,
        "level0_width": geometry.level0_width,
        "level0_height": geometry.level0_height,
    }
    datasets: dict[str, tuple[np.ndarray, Attributes]] = {"coords": (bag.coords_for("TRIDENT"), stated)}
    if kind == "features":
        datasets["features"] = np.asarray(bag.features), {"name": bag.slide_id, "encoder": bag.encoder}
    write_foreign(path, bag.mark, **datasets)


def _whole_if_near(number: float) -> float:
    return round(number) if abs(number - round(number)) < 1e-6 else number
