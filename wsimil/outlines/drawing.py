"""One file's outlines, whichever program drew them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely

from wsimil import limits
from wsimil.errors import WsimilError, require
from wsimil.names import folded

UNGROUPED = "none"

# Repairing an outline costs as much as it has crossings, and a scribble has millions.
_MOST_LAPS = 100


@dataclass(frozen=True)
class Outline:
    names: tuple[str, ...]  # what its group may be called, folded; the first that is known counts
    shape: shapely.Geometry


@dataclass
class Drawing:
    source: str  # for messages
    outlines: list[Outline] = field(default_factory=list)
    skipped: int = 0  # points and lines
    from_bounds: bool = False  # whether (0, 0) is the corner of the scanned area, and not of the canvas
    vertices: int = 0

    def add(self, shape: shapely.Geometry | None, *names: str) -> None:
        if shape is None:
            self.skipped += 1
        else:
            self.outlines.append(Outline(tuple(filter(None, map(folded, names))) or (UNGROUPED,), shape))
        self.require_within(len(self.outlines), limits.ANNOTATION_OUTLINES, "outlines")

    def numbers(self, rows: Iterable[Sequence[str | float]], name: str, columns: int = 2) -> np.ndarray:
        """An outline's vertices as an array. Text may have a decimal comma."""
        problem = f"{self.source}: the outline {name} has a vertex without fit numbers for X and Y. Redraw it."
        try:
            values = [[float(str(cell).replace(",", ".")) for cell in row[:columns]] for row in rows]
            points = np.array(values).reshape(len(values), columns)
        except (ValueError, TypeError, KeyError) as error:
            raise WsimilError(problem) from error
        require(bool((np.abs(points) <= 10 * limits.SLIDE_SIDE).all()), problem)
        self.vertices += len(points)
        self.require_within(self.vertices, limits.ANNOTATION_VERTICES, "vertices")
        return points

    def area_within(self, points: np.ndarray) -> shapely.Geometry | None:
        """None for under three points."""
        if len(points) < 3:
            return None
        polygon = shapely.Polygon(points)
        require(
            polygon.length <= _MOST_LAPS * polygon.envelope.length,
            f"{self.source} has a scribble, over the limit of {_MOST_LAPS} times as long as the way around it. "
            "Redraw it as an outline.",
        )
        # Hand-drawn outlines cross themselves. This repair keeps all that they enclose: both lobes of an 8.
        return shapely.make_valid(polygon, method="structure", keep_collapsed=False)

    def require_within(self, count: int, limit: int, what: str) -> None:
        require(count <= limit, f"{self.source} has over the limit of {limit:,} {what}. Simplify its outlines.")
