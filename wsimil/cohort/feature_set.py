"""A folder of features, kept in memory as far as a budget allows."""

from pathlib import Path
from typing import Any

import numpy as np

from wsimil.errors import WsimilError, differences
from wsimil.store.features import IMPORTED, FeaturesHeader, read_feature_coords, read_features, read_features_header
from wsimil.store.tiles import Geometry
from wsimil.store.work import slide_files

_SCALE = ("size", "mpp", "overlap")


class FeatureSet:
    def __init__(self, folder: Path, budget_bytes: int) -> None:
        self._paths = slide_files(folder)
        self.headers = {slide_id: read_features_header(path) for slide_id, path in self._paths.items()}
        self._cache: dict[str, np.ndarray] = {}
        self.bytes_left = budget_bytes

        with_tiles = [slide_id for slide_id, header in self.headers.items() if header.count] or list(self.headers)
        first, *others = sorted(with_tiles, key=lambda slide_id: not self.headers[slide_id].geometry.tile_size)
        self.description = _description(self.headers[first])
        for slide_id in others:
            if changes := mismatch(_description(self.headers[slide_id]), self.description):
                raise WsimilError(
                    f"{self._paths[slide_id]} cannot be trained on beside {self._paths[first].name}: it has {changes}. "
                    "Remove the odd files, or extract or import them again with --overwrite."
                )

    def features(self, slide_id: str, rows: np.ndarray | None = None) -> np.ndarray:
        """(tiles, width), in the stored dtype: all rows, or these rising ones. Do not change it."""
        if slide_id not in self._cache:
            size = self.headers[slide_id].nbytes
            # Nothing is evicted: every epoch visits every slide, so one dropped for another would be missed as surely.
            if size > self.bytes_left:
                return self.read(slide_id, rows)
            self._cache[slide_id] = self.read(slide_id)
            self.bytes_left -= size
        return self._cache[slide_id] if rows is None else self._cache[slide_id][rows]

    def read(self, slide_id: str, rows: np.ndarray | None = None) -> np.ndarray:
        """As `features`, past the cache."""
        return read_features(self._paths[slide_id], rows)

    def coords(self, slide_id: str) -> np.ndarray | None:
        return read_feature_coords(self._paths[slide_id])


def describe_features(encoder: str, weights_hash: str, width: int, geometry: Geometry) -> dict[str, Any]:
    """What all the bags of a model must share. Width alone says little: UNI and ResNet50 both give 1024."""
    scale = dict(zip(_SCALE, (geometry.tile_size, geometry.requested_mpp, geometry.overlap), strict=True))
    return {"encoder": encoder, "weights_hash": weights_hash, "width": width} | scale


def mismatch(own: dict[str, Any], wanted: dict[str, Any]) -> str:
    """How two descriptions differ. An import may not know its scale, and its encoder's name is only the user's."""
    unknown: tuple[str, ...] = () if own["size"] and wanted["size"] else _SCALE
    if own["weights_hash"].startswith(IMPORTED):
        unknown += ("encoder",)
    return differences(own, {key: value for key, value in wanted.items() if key not in unknown})


def _description(header: FeaturesHeader) -> dict[str, Any]:
    return describe_features(header.origin.encoder, header.origin.weights_hash, header.width, header.geometry)
