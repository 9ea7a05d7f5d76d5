"""Reading tumour outlines from ASAP's XML, the format of Camelyon16 and 17."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree

from wsimil.errors import WsimilError, counted, require
from wsimil.names import folded

log = logging.getLogger(__name__)

ROLES = ("tumor", "exclude", "ignore")

_GROUP_ROLES = {
    **dict.fromkeys(("_0", "_1", "tumor", "tumour", "metastases", "metastasis"), "tumor"),
    **dict.fromkeys(("_2", "exclusion", "normal", "negative"), "exclude"),
}
_UNGROUPED = "none"
_NOT_AREAS = ("dot", "pointset", "measurement")
_MAX_BYTES = 100_000_000


def read_tumour(path: Path, group_roles: Mapping[str, str]) -> shapely.Geometry:
    """The tumour outlines less the exclusions, in level-0 pixels. `group_roles` adds to the usual group names."""
    roles = _GROUP_ROLES | {folded(group): role for group, role in group_roles.items()}
    by_group = _outlines_by_group(path)
    if _UNGROUPED in by_group and _UNGROUPED not in roles:
        alone = len(by_group) == 1
        roles[_UNGROUPED] = "tumor" if alone else "ignore"
        outcome = "taken as tumour" if alone else "left out, since others have one"
        log.warning("%s: %s without a group, %s.", path, counted(len(by_group[_UNGROUPED]), "outline"), outcome)

    by_role: dict[str, list[shapely.Geometry]] = defaultdict(list)
    for group, outlines in by_group.items():
        require(
            group in roles,
            f"{path} has outlines in the unknown group {group}. Pass --group '{group}=tumor', =exclude or =ignore.",
        )
        by_role[roles[group]] += outlines
    return shapely.difference(shapely.union_all(by_role["tumor"]), shapely.union_all(by_role["exclude"]))


def _outlines_by_group(path: Path) -> dict[str, list[shapely.Geometry]]:
    by_group, skipped = defaultdict(list), 0
    for annotation in _root(path).iter("Annotation"):
        points = _points(annotation, path)
        if len(points) < 3 or folded(annotation.get("Type", "")) in _NOT_AREAS:
            skipped += 1
            continue
        # Hand-drawn outlines cross themselves. This repair keeps all that they enclose: both lobes of an 8.
        outline = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
        by_group[folded(annotation.get("PartOfGroup", "")) or _UNGROUPED].append(outline)
    if skipped:
        log.warning("%s: %s skipped, as points or lines with no area.", path, counted(skipped, "annotation"))
    return by_group


def _root(path: Path) -> Element:
    require(path.stat().st_size <= _MAX_BYTES, f"{path} is over the limit of 100 MB. Simplify its outlines.")
    try:
        root = ElementTree.parse(path).getroot()
    except DefusedXmlException as error:
        raise WsimilError(f"{path} declares XML entities, which are not read. Save it again from ASAP.") from error
    except (ParseError, LookupError, ValueError) as error:
        raise WsimilError(f"{path} is not well-formed XML ({error}). Save it again from ASAP.") from error
    require(root.tag == "ASAP_Annotations", f"{path} is not ASAP XML: its root is <{root.tag}>. Convert it to ASAP's.")
    return root


def _points(annotation: Element, path: Path) -> np.ndarray:
    problem = f"{path}: the annotation {annotation.get('Name')} has a vertex without numbers for X and Y. Redraw it."
    try:
        rows = [
            [float(text.replace(",", ".")) for text in (node.get("Order", "0"), node.get("X", ""), node.get("Y", ""))]
            for node in annotation.iter("Coordinate")
        ]
    except ValueError as error:
        raise WsimilError(problem) from error
    vertices = np.reshape(rows, (-1, 3))
    require(bool(np.isfinite(vertices).all()), problem)
    return vertices[np.argsort(vertices[:, 0], kind="stable"), 1:]
