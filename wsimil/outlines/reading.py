"""From a file to the one region that its outlines enclose."""

import io
import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import shapely
from defusedxml import DefusedXmlException, ElementTree
from shapely.affinity import translate

from wsimil import limits
from wsimil.errors import WsimilError, counted, listing, require, require_choice
from wsimil.names import folded
from wsimil.outlines.asap import read_asap
from wsimil.outlines.drawing import UNGROUPED, Drawing
from wsimil.outlines.files import DrawnFile
from wsimil.outlines.geojson import read_geojson
from wsimil.outlines.imagescope import read_imagescope
from wsimil.tables.cells import decoded

log = logging.getLogger(__name__)

_XML_READERS = {"ASAP_Annotations": read_asap, "Annotations": read_imagescope}


@dataclass(frozen=True)
class Roles:
    """What each group of outlines does: it is `wanted`, or is cut out of those (exclude), or neither (ignore)."""

    wanted: str
    by_group: Mapping[str, str | None]  # None where only the user can say
    otherwise: str | None = None

    def with_given(self, groups: Mapping[str, str] | None) -> Roles:
        given = {folded(group): folded(role).replace("tumour", "tumor") for group, role in (groups or {}).items()}
        for group, role in given.items():
            require_choice(f"--group {group}:", role, (self.wanted, "exclude", "ignore"))
        return Roles(self.wanted, {**self.by_group, **given}, self.otherwise)


TUMOUR_ROLES = Roles(
    "tumor",
    dict.fromkeys(("_0", "_1", "tumor", "tumour", "metastases", "metastasis"), "tumor")
    | dict.fromkeys(("_2", "exclusion", "normal", "negative"), "exclude"),
)
# In Camelyon's files `normal` is a hole. In others it is tissue like any other.
TISSUE_ROLES = Roles(
    "include",
    {"normal": None, "negative": None, UNGROUPED: "include"} | dict.fromkeys(("_2", "exclusion", "ignore*"), "exclude"),
    "include",
)


def read_region(file: DrawnFile, roles: Roles, bounds_corner: tuple[int, int] = (0, 0)) -> shapely.Geometry:
    """The wanted outlines less the exclusions, in level-0 pixels of the canvas."""
    drawing = read_drawing(file)
    if drawing.skipped:
        log.warning("%s: %s skipped, as points or lines with no area.", file, counted(drawing.skipped, "annotation"))
    by_group = defaultdict(list)
    for outline in drawing.outlines:
        group = next((name for name in outline.names if name in roles.by_group), outline.names[-1])
        by_group[group].append(outline.shape)

    role_of = {group: roles.by_group.get(group, roles.otherwise) for group in by_group}
    if role_of.get(UNGROUPED, "") is None:
        alone = len(by_group) == 1
        role_of[UNGROUPED] = roles.wanted if alone else "ignore"
        outcome = "taken as tumour" if alone else "left out, since others have one"
        log.warning("%s: %s without a group, %s.", file, counted(len(by_group[UNGROUPED]), "outline"), outcome)
    if unknown := [group for group, role in role_of.items() if role is None]:
        raise WsimilError(
            f"{file} has outlines in the unknown group {listing(unknown)}. "
            f"Pass --group '{unknown[0]}={roles.wanted}', =exclude or =ignore{', for each' * (len(unknown) > 1)}."
        )
    wanted, excluded = (
        shapely.union_all([shape for group, shapes in by_group.items() if role_of[group] == role for shape in shapes])
        for role in (roles.wanted, "exclude")
    )
    region = shapely.difference(wanted, excluded)
    return translate(region, *bounds_corner) if drawing.from_bounds else region


def read_drawing(file: DrawnFile) -> Drawing:
    drawing, text = Drawing(str(file)), decoded(file.read(), file).strip("\0 \t\r\n")
    require(bool(text), f"{file} is an empty file. Save or download it again.")
    is_xml = file.name.lower().endswith(".xml")
    _require_small(text, is_xml, drawing)
    if is_xml:
        root = _xml_root(text, drawing)
        require(
            root.tag in _XML_READERS,
            f"{file} is neither ASAP's nor ImageScope's XML: its root is <{root.tag}>. Convert it to GeoJSON.",
        )
        _XML_READERS[root.tag](root, drawing)
    else:
        read_geojson(_json_content(text, drawing), drawing)
    return drawing


def _require_small(text: str, is_xml: bool, drawing: Drawing) -> None:
    """Counted in the text, since parsing millions of nodes would take minutes and gigabytes."""
    nodes = text.count("<") if is_xml else max(text.count("[") + text.count("{"), text.count(",") // 3)
    drawing.require_within(text.count("<Coordinate ") + text.count("<Vertex "), limits.ANNOTATION_VERTICES, "vertices")
    outlines = text.count("<Annotation ") + text.count("<Region ") if is_xml else text.count('"coordinates"')
    drawing.require_within(outlines, limits.ANNOTATION_OUTLINES, "outlines")
    if nodes > limits.ANNOTATION_VERTICES + 10 * limits.ANNOTATION_OUTLINES:
        drawing.require_within(nodes, limits.ANNOTATION_VERTICES, "vertices")


def _json_content(text: str, drawing: Drawing) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise WsimilError(f"{drawing.source} is nested too deeply for GeoJSON. Export it again.") from error
    except ValueError as error:
        raise WsimilError(f"{drawing.source} is not well-formed JSON ({error}). Export it again.") from error


def _xml_root(text: str, drawing: Drawing) -> Element:
    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.StringIO(text), ("start", "end")):  # noqa: B007
            depth += 1 if event == "start" else -1
            if depth > limits.ANNOTATION_DEPTH:
                drawing.require_within(depth, limits.ANNOTATION_DEPTH, "levels of nesting")
    except DefusedXmlException as error:
        raise WsimilError(f"{drawing.source} declares XML entities, which are not read. Save it again.") from error
    except (ParseError, ValueError) as error:
        raise WsimilError(f"{drawing.source} is not well-formed XML ({error}). Save it again.") from error
    return element
