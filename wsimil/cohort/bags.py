"""A folder of features as bags, kept in memory as far as a budget allows."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from wsimil.errors import WsimilError, differences
from wsimil.store.features import FeaturesHeader, read_feature_coords, read_features, read_features_header
from wsimil.store.work import slide_files


class Bags:
    def __init__(self, folder: Path, budget_bytes: int) -> None:
        self._paths = slide_files(folder)
        self.headers = {slide_id: read_features_header(path) for slide_id, path in self._paths.items()}
        self._cache: dict[str, np.ndarray] = {}
        self._bytes_left = budget_bytes

        first, *others = self.headers
        self.feature_set = _feature_set(self.headers[first])
        for slide_id in others:
            if changes := differences(_feature_set(self.headers[slide_id]), self.feature_set):
                raise WsimilError(
                    f"{self._paths[slide_id]} cannot be trained on beside {self._paths[first].name}: it has {changes}. "
                    "Remove the odd files, or run `wsimil extract --overwrite`."
                )

    def features(self, slide_id: str) -> np.ndarray:
        """(tiles, width), in the stored dtype. Do not change it."""
        if slide_id in self._cache:
            return self._cache[slide_id]
        bag = read_features(self._paths[slide_id])
        # Nothing is evicted: every epoch visits every bag, so a bag dropped for a newer one would be missed as surely.
        if bag.nbytes <= self._bytes_left:
            self._cache[slide_id] = bag
            self._bytes_left -= bag.nbytes
        return bag

    def coords(self, slide_id: str) -> np.ndarray:
        return read_feature_coords(self._paths[slide_id])


def _feature_set(header: FeaturesHeader) -> dict[str, Any]:
    """What all the bags of a model must share. Width alone says little: UNI and ResNet50 both give 1024."""
    made_by = {"encoder": header.origin.encoder, "weights_hash": header.origin.weights_hash, "width": header.width}
    return made_by | asdict(header.geometry.tiling)
