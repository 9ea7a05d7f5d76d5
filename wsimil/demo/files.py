"""Saving drawings as a scanner and an annotator would."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import tifffile

from wsimil.store.atomic import replacing, write_bytes


def write_pyramid(path: Path, rgb: np.ndarray, mpp: float) -> None:
    """A tiled JPEG TIFF, each level a quarter of the one before."""
    with replacing(path) as temporary, tifffile.TiffWriter(temporary) as tiff:
        for level in range(3):
            image = cv2.resize(rgb, None, fx=0.25**level, fy=0.25**level, interpolation=cv2.INTER_AREA)
            pixels_per_cm = 1e4 / mpp / 4**level
            tiff.write(
                image,
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 85},
                photometric="rgb",  # of the array; tifffile stores it as YCbCr
                subsampling=(2, 2),
                subfiletype=tifffile.FILETYPE.REDUCEDIMAGE if level else None,
                resolution=(pixels_per_cm, pixels_per_cm),
                resolutionunit=tifffile.RESUNIT.CENTIMETER,
                description="A synthetic slide, drawn by wsimil demo",
                metadata=None,
            )


def write_asap(path: Path, lesions: Iterable[np.ndarray]) -> None:
    root = ElementTree.Element("ASAP_Annotations")
    parent = ElementTree.SubElement(root, "Annotations")
    for number, lesion in enumerate(lesions):
        attributes = {"Name": f"Lesion {number}", "Type": "Polygon", "PartOfGroup": "Tumor", "Color": "#F4FA58"}
        vertices = ElementTree.SubElement(ElementTree.SubElement(parent, "Annotation", attributes), "Coordinates")
        for order, (x, y) in enumerate(lesion.round(1).tolist()):
            ElementTree.SubElement(vertices, "Coordinate", {"Order": str(order), "X": str(x), "Y": str(y)})
    groups = ElementTree.SubElement(root, "AnnotationGroups")
    ElementTree.SubElement(groups, "Group", {"Name": "Tumor", "PartOfGroup": "None", "Color": "#F4FA58"})
    ElementTree.indent(root)
    write_bytes(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))
