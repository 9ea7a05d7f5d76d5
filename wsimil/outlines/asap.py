"""ASAP's XML, the format of Camelyon16 and 17."""

from xml.etree.ElementTree import Element

import numpy as np

from wsimil.names import folded
from wsimil.outlines.drawing import Drawing

_NOT_AREAS = ("dot", "pointset", "measurement")


def read_asap(root: Element, drawing: Drawing) -> None:
    for annotation in root.iter("Annotation"):
        rows = [(node.get("X", ""), node.get("Y", ""), node.get("Order", 0)) for node in annotation.iter("Coordinate")]
        vertices = drawing.numbers(rows, annotation.get("Name", ""), 3)
        points = vertices[np.argsort(vertices[:, 2], kind="stable"), :2]
        is_area = folded(annotation.get("Type", "")) not in _NOT_AREAS
        drawing.add(drawing.area_within(points) if is_area else None, annotation.get("PartOfGroup", ""))
