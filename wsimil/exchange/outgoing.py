"""One slide's tiles on their way to another tool."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsimil.errors import WsimilError, require
from wsimil.store.tiles import Geometry


@dataclass(frozen=True)
class Outgoing:
    slide_id: str
    source: Path
    encoder: str  # empty where there are no features
    features: np.ndarray | None
    coords: np.ndarray | None
    geometry: Geometry
    mark: dict[str, str]  # see marks.py

    @property
    def count(self) -> int:
        return len(np.asarray(self.features if self.coords is None else self.coords))

    def coords_for(self, tool: str) -> np.ndarray:
        """For a tool that cannot do without them."""
        if self.coords is None or not self.geometry.patch_size_level0:
            raise WsimilError(f"{self.source} has no coordinates or tile size, which {tool} needs. Import them too.")
        return self.coords

    def require_placed(self, tool: str, has_scale: bool) -> None:
        """For a tool that needs the coordinates and a scale."""
        self.coords_for(tool)
        require(has_scale, f"{self.source} has no scale, which {tool} needs. Import it again with --slides.")
