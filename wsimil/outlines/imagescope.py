"""Aperio ImageScope's XML: layers of regions."""

from xml.etree.ElementTree import Element

import numpy as np
import shapely

from wsimil.names import folded
from wsimil.outlines.drawing import Drawing

# ImageScope's own numbers. Other programs that write this format number otherwise, and name the shape.
_SHAPES = {"1": "rectangle", "2": "ellipse", "3": "arrow", "4": "ruler", "5": "points"}
_NOT_AREAS = ("arrow", "ruler", "points", "line", "polyline")
_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 256, endpoint=False)).view(float).reshape(-1, 2)


def read_imagescope(root: Element, drawing: Drawing) -> None:
    for layer in root.iter("Annotation"):
        regions = [(region, _shape(region, drawing)) for region in layer.iter("Region")]
        drawn = [(region, shape) for region, shape in regions if region.get("NegativeROA") != "1"]
        # The negative pen cuts out of its own layer. In a layer with nothing else, it can only mean the others.
        negative = [shape for region, shape in regions if region.get("NegativeROA") == "1" and shape is not None]
        cut_out = shapely.union_all(negative)
        for region, shape in drawn:
            left = shape and shapely.difference(shape, cut_out) if negative else shape
            drawing.add(left, region.get("Text", ""), layer.get("Name", ""))
        if negative and all(shape is None for _, shape in drawn):
            drawing.add(cut_out, "exclusion")


def _shape(region: Element, drawing: Drawing) -> shapely.Geometry | None:
    rows = [(node.get("X", ""), node.get("Y", "")) for node in region.iter("Vertex")]
    points = drawing.numbers(rows, region.get("Id", ""))
    kind = folded(region.get("GeoShape", "")) or _SHAPES.get(region.get("Type", ""))
    if kind in _NOT_AREAS or len(points) < 2:
        return None
    low, high = points.min(0), points.max(0)
    if kind == "ellipse" and len(points) <= 4:  # two corners of its box, or its four tips
        points = (low + high) / 2 + (high - low) / 2 * _CIRCLE
    elif kind == "rectangle" and len(points) == 2:
        points = np.array([low, (high[0], low[1]), high, (low[0], high[1])])
    return drawing.area_within(points)
