"""One slide's tiles on their way between two tools."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    mark: dict[str, Any]  # attributes that other tools pass over, by which wsimil knows the file again

    def placed(self, tool: str, needed: object = True) -> np.ndarray:
        """The coordinates, for a tool that cannot do without them or without what is `needed`."""
        if self.coords is None or not self.geometry.patch_size_level0:
            raise WsimilError(f"{self.source} has no coordinates or tile size, which {tool} needs. Import them too.")
        require(bool(needed), f"{self.source} has no scale, which {tool} needs. Import it again with --slides.")
        return self.coords


def whole_if_near(number: float) -> float:
    return round(number) if abs(number - round(number)) < 1e-6 else number
