"""The rule for tiles that cannot be decoded: a few are dropped, and more fail the slide."""

import logging
from pathlib import Path

import numpy as np

from wsimil import limits
from wsimil.errors import WsimilError, counted

log = logging.getLogger(__name__)


class Damage:
    """One slide's damaged tiles."""

    def __init__(self, path: Path, coords: np.ndarray) -> None:
        self._path, self._coords = path, coords
        self.causes: dict[int, str] = {}  # by row

    def add(self, causes: dict[int, str]) -> None:
        self.causes |= causes
        if len(self.causes) > limits.DAMAGED_SHARE * len(self._coords):
            raise WsimilError(
                f"{self._path} is damaged in over {limits.DAMAGED_SHARE:.0%} of its {len(self._coords):,} tiles, "
                f"{self._first()}. Copy it again."
            )

    def report(self) -> None:
        if self.causes:
            dropped = counted(len(self.causes), "damaged tile")
            log.warning("%s: %s of %d dropped, %s.", self._path, dropped, len(self._coords), self._first())

    def _first(self) -> str:
        row = min(self.causes)
        return f"first at x={self._coords[row, 0]}, y={self._coords[row, 1]} ({self.causes[row]})"
