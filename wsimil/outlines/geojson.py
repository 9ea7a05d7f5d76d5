"""GeoJSON, as QuPath and TRIDENT write it: a feature collection, a bare list, or one feature."""

from collections.abc import Iterator
from typing import Any

import shapely

from wsimil.errors import WsimilError
from wsimil.names import folded
from wsimil.outlines.drawing import Drawing

_QUPATH_PROPERTIES = {"objectType", "object_type", "classification", "isLocked"}
_NOT_AREAS = ("point", "multipoint", "linestring", "multilinestring")
_BY_PROGRAM = ("detection", "cell", "tile")


def read_geojson(content: Any, drawing: Drawing) -> None:
    try:
        features = content.get("features", [content]) if isinstance(content, dict) else content
        described = [(feature, feature.get("properties") or {}) for feature in features]
        drawing.from_bounds = any(_QUPATH_PROPERTIES & properties.keys() for _, properties in described)
        # Cells that QuPath detected inside an outline are not outlines themselves.
        by_hand = [each for each in described if each[1].get("objectType") not in _BY_PROGRAM]
        for number, (feature, properties) in enumerate(by_hand or described, 1):
            geometry = feature.get("geometry", feature)
            shapes = [shape for rings in _polygons(geometry) if (shape := _shape(rings, f"number {number}", drawing))]
            drawing.add(shapely.union_all(shapes) if shapes else None, _group(properties))
    except (KeyError, TypeError, AttributeError) as error:
        raise WsimilError(
            f"{drawing.source} is JSON, but not GeoJSON features. In QuPath, export the objects as GeoJSON."
        ) from error


def _group(properties: dict[str, Any]) -> str:
    named = properties.get("classification") or {}
    if isinstance(named, dict):
        named = named.get("name") or ": ".join(named.get("names", ()))
    return str(named or properties.get("name") or "")


def _polygons(geometry: dict[str, Any] | None) -> Iterator[list[Any]]:
    """Each as its outline, then its holes."""
    for part in geometry.get("geometries", [geometry]) if geometry else ():
        kind = folded(part["type"])
        if kind not in _NOT_AREAS:
            yield from filter(None, {"polygon": [part["coordinates"]], "multipolygon": part["coordinates"]}[kind])


def _shape(rings: list[Any], name: str, drawing: Drawing) -> shapely.Geometry | None:
    outline, *holes = (drawing.area_within(drawing.numbers(ring, name)) for ring in rings)
    return shapely.difference(outline, shapely.union_all(holes)) if holes else outline
